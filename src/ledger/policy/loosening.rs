//! Which records loosen a guard, and so need a trusted key under a seal.
//!
//! No match in this module has a wildcard, so a new kind of record does not compile until it is classified here.

use crate::model::{
    Body, ChannelName, IncidentEvent, Receipt, RetryEvent, Rollback, SealedChannel, SealedRules,
    SendEvent, Status,
};

/// What the journal knows of the attempt that a receipt is about.
pub trait Attempts {
    /// Whether two names are the present or former names of one channel.
    fn is_same_channel(&self, one: &ChannelName, other: &ChannelName) -> bool;
    /// Whether `run` or `queue send` has claimed the work that the receipt reports.
    fn is_claimed(&self, receipt: &Receipt) -> bool;

    /// Whether the receipt's run is an attempt that has no result yet.
    fn is_open(&self, receipt: &Receipt) -> bool;
}

/// Whether a record counts under `seal` only if a trusted key has signed it.
pub fn needs_key(body: &Body, seal: &SealedRules, attempts: &impl Attempts) -> bool {
    match body {
        Body::Voided(_) | Body::Repair(_) | Body::Seal(_) => true,
        // A timetable that differs from the sealed timetable could excuse a slot.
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
        // Incident records need no key, since the next check reopens an incident if its cause remains.
        Body::Incident(change) => match change.event {
            IncidentEvent::Opened
            | IncidentEvent::Updated
            | IncidentEvent::Acknowledged
            | IncidentEvent::Recovering
            | IncidentEvent::Relapsed
            | IncidentEvent::Resolved => false,
        },
        Body::Receipt(receipt) if skips_a_guard(receipt) && !attempts.is_claimed(receipt) => true,
        // On a channel with a sealed command, only kittyclaw's own attempt may report a success or the end of an
        // attempt without a key.
        Body::Receipt(receipt) => {
            // The seal's own `was` counts too, so that a clone with an older config rejects the same receipts.
            let has_command = seal.channels.iter().any(|(name, sealed)| {
                let is_meant = attempts.is_same_channel(name, &receipt.channel)
                    || was_named(sealed, &receipt.channel);
                sealed.command.is_some() && is_meant
            });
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
        | Body::Batch(_)
        | Body::Probed(_)
        | Body::Watch(_)
        | Body::Sighting(_)
        | Body::Observation(_)
        | Body::Offer(_) => false,
        // A withdrawal needs no key. Like a result, it is the claimant's report on its own attempt, and there is no
        // separate command for writing a withdrawal.
        Body::Withdrawn(_) => false,
        Body::Confirmed(_) => false,
        Body::Unknown | Body::Newer(_) => false,
    }
}

/// Whether a run bypasses a refusal at a person's request, by an override or by a rollback to a chosen commit.
fn skips_a_guard(receipt: &Receipt) -> bool {
    let is_chosen = match receipt.work.rollback {
        Some(Rollback::Chosen) => true,
        Some(Rollback::Previous | Rollback::Auto) | None => false,
    };
    is_chosen || !receipt.work.overrides.is_empty()
}

fn was_named(sealed: &SealedChannel, name: &str) -> bool {
    let former = sealed
        .settings
        .get("was")
        .and_then(|names| names.as_array());
    former.is_some_and(|names| names.iter().any(|former| former == name))
}
