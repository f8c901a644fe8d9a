//! Recording how an attempt ended, and what follows from that.

use super::Job;
use crate::error::Result;
use crate::ledger::{Stored, Transaction};
use crate::model::{Body, Receipt, RecordId, Retry, RetryEvent};
use crate::process::conclusion;
use crate::rules;
use crate::sys::text::count;
use crate::time::Instant;

/// An attempt that has ended.
pub struct Finished {
    pub receipt: Receipt,
    /// The code for `run` to exit with.
    pub exit: u8,
    /// The receipt as it was written, and what followed from it.
    pub recorded: Result<(Stored, Sequel)>,
}

/// What follows from an attempt's result.
pub enum Sequel {
    Nothing,
    /// A retry is due at `due`. `by` is the record that says so.
    Armed {
        by: RecordId,
        due: Instant,
    },
    /// The cap is reached, as this sentence explains.
    Blocked(String),
}

/// Adds the result. Then it adds the diagnostic if the cap is reached, or arms a retry if one is wanted.
pub(in crate::ops) fn record_result(
    transaction: &mut Transaction,
    job: &Job,
    receipt: &Receipt,
) -> Result<(Stored, Sequel)> {
    let parts = conclusion::in_parts(receipt).into_iter();
    let stored = parts
        .map(|part| transaction.add(Body::Receipt(part)))
        .collect::<Result<Vec<_>>>()?
        .swap_remove(0);

    let (policy, subject) = (&job.channel.retry, receipt.work.subject.clone());
    let state = transaction.known_state().channel(&receipt.channel);
    let streak = state.streak(subject.as_ref());
    let due = rules::available_at(policy, state, &streak, transaction.now);
    let retry = |event, available_at, message| {
        Body::Retry(Retry {
            channel: receipt.channel.clone(),
            subject,
            event,
            available_at,
            message,
        })
    };
    let sequel = if rules::is_capped(policy, &streak) {
        let message = format!(
            "{} in a row made no progress",
            count(streak.attempts, "attempt")
        );
        transaction.add(retry(RetryEvent::Blocked, None, Some(message.clone())))?;
        Sequel::Blocked(message)
    } else if let Some(due) = due.filter(|_| job.arm_retry && streak.stopped_at.is_none()) {
        let by = transaction
            .add(retry(RetryEvent::Armed, Some(due), None))?
            .record
            .id;
        Sequel::Armed { by, due }
    } else {
        Sequel::Nothing
    };
    Ok((stored, sequel))
}
