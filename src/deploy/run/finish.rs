//! Recording how an attempt ended, and what follows from that.

use super::Job;
use crate::deploy::conclusion;
use crate::deploy::receipt::complete_success;
use crate::deploy::rules::{Limits, NextStep};
use crate::error::Result;
use crate::ledger::{Stored, Transaction};
use crate::model::{Body, Receipt, RecordId, Retry, RetryEvent};
use crate::sys::text::count;
use crate::time::Instant;
use crate::workspace::commits::Commits;

/// An attempt that has ended.
pub struct Finished {
    pub receipt: Receipt,
    /// The exit code that the attempt's result calls for.
    pub exit: u8,
    /// The receipt as it was written, and what followed from it.
    pub recorded: Result<(Stored, FollowUp)>,
}

/// What follows from an attempt's result.
pub enum FollowUp {
    Nothing,
    /// A retry is due at `due`. `by` is the record that armed it.
    Armed {
        by: RecordId,
        due: Instant,
    },
    /// The retry cap has been reached. The string is the explanation.
    Blocked(String),
}

/// Adds the attempt's result, and then a diagnostic if the retry cap is reached, or else arms a retry if the job wants
/// one.
pub(crate) fn record_result(
    commits: Commits<'_>,
    transaction: &mut Transaction,
    job: &Job,
    receipt: &Receipt,
) -> Result<(Stored, FollowUp)> {
    let mut receipt = receipt.clone();
    complete_success(
        commits,
        transaction,
        &job.channel,
        &mut receipt,
        transaction.now,
    );
    let parts = conclusion::in_parts(&receipt).into_iter();
    let stored = parts
        .map(|part| transaction.add(Body::Receipt(part)))
        .collect::<Result<Vec<_>>>()?
        .swap_remove(0);

    if receipt.work.rollback.is_some() {
        return Ok((stored, FollowUp::Nothing));
    }
    let state = transaction.known_state().channel(&receipt.channel);
    let subject = receipt.work.subject.as_ref();
    let follow_up = match Limits::new(
        &job.channel,
        state,
        subject,
        receipt.work.version.as_deref(),
        &job.targets,
        transaction.now,
    )
    .next_step()
    {
        NextStep::Block(attempts) => {
            let message = format!("{} in a row made no progress", count(attempts, "attempt"));
            transaction.add(Body::Retry(Retry {
                message: Some(message.clone()),
                ..Retry::about(&job.receipt, RetryEvent::Blocked)
            }))?;
            FollowUp::Blocked(message)
        }
        NextStep::RetryAt(due) if job.request.retry && !receipt.is_success() => {
            let armed = Retry {
                available_at: Some(due),
                ..Retry::about(&job.receipt, RetryEvent::Armed)
            };
            FollowUp::Armed {
                by: transaction.add(Body::Retry(armed))?.record.id,
                due,
            }
        }
        NextStep::RetryAt(_) | NextStep::Nothing => FollowUp::Nothing,
    };
    Ok((stored, follow_up))
}
