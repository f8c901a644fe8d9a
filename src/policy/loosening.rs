//! Which records loosen a guard, and so need a trusted key under a seal.
//!
//! No match here has a wildcard, so a new kind of record does not compile until it is named.

use crate::model::{
    Body, IncidentEvent, Receipt, RetryEvent, Rollback, SealedRules, SendEvent, Status,
};

/// What the journal knows of the attempt that a receipt is about.
pub trait Attempts {
    /// Whether `run` or `queue send` has claimed the work that the receipt reports.
    fn is_claimed(&self, receipt: &Receipt) -> bool;

    /// Whether the receipt's run is an attempt that has no result yet.
    fn is_open(&self, receipt: &Receipt) -> bool;
}

/// Whether a record counts under `seal` only if a trusted key has signed it.
pub fn needs_key(body: &Body, seal: &SealedRules, attempts: &impl Attempts) -> bool {
    match body {
        Body::Voided(_) | Body::Repair(_) | Body::Seal(_) => true,
        // Any other timetable than the sealed one could excuse a slot.
        Body::Timetable(seen) => seen.channels.iter().any(|it| {
            it.settings
                != seal
                    .channels
                    .get(&it.channel)
                    .map(|sealed| super::coverage::timetable_in(sealed.settings.clone()))
                    .unwrap_or_default()
        }),
        Body::Pause(pause) => pause.until.is_some(),
        Body::Freeze(freeze) => freeze.until.is_none(),
        Body::Retry(retry) => match retry.event {
            RetryEvent::Reset => true,
            RetryEvent::Armed | RetryEvent::Stopped | RetryEvent::Blocked | RetryEvent::Refused => {
                false
            }
        },
        Body::Send(change) => match change.event {
            SendEvent::Released => true,
            SendEvent::Claimed { .. } | SendEvent::Failed { .. } | SendEvent::Unknown { .. } => {
                false
            }
        },
        // The next check opens an incident again if its cause remains.
        Body::Incident(change) => match change.event {
            IncidentEvent::Opened
            | IncidentEvent::Updated
            | IncidentEvent::Acknowledged
            | IncidentEvent::Recovering
            | IncidentEvent::Relapsed
            | IncidentEvent::Resolved => false,
        },
        Body::Receipt(receipt) if skips_a_guard(receipt) && !attempts.is_claimed(receipt) => true,
        // Only kittyclaw's own attempt may say that a channel with a command has succeeded, or that an attempt is over.
        Body::Receipt(receipt) => {
            let has_command = seal
                .channels
                .get(&receipt.channel)
                .is_some_and(|channel| channel.command.is_some());
            let ends_attempt = attempts.is_open(receipt)
                || receipt.status == Status::Cancelled && receipt.attempt.is_some();
            has_command
                && (receipt.is_success() || ends_attempt)
                && receipt.origin.within.is_none()
                && !attempts.is_claimed(receipt)
        }
        Body::Step(_)
        | Body::Consumed(_)
        | Body::Notice(_)
        | Body::Sighting(_)
        | Body::Offer(_) => false,
        // It is the claimant's own word on its attempt, as a result is, and it has no command of its own.
        Body::Withdrawn(_) => false,
        Body::Unknown | Body::Newer(_) => false,
    }
}

/// Whether a run passes a refusal on a person's word.
fn skips_a_guard(receipt: &Receipt) -> bool {
    let is_chosen = match receipt.work.rollback {
        Some(Rollback::Chosen) => true,
        Some(Rollback::Previous | Rollback::Auto) | None => false,
    };
    is_chosen || !receipt.work.overrides.is_empty()
}
