//! The verdict on one queue, for `queue lag`.

use super::rules::{Health, Verdict};
use crate::error::Result;
use crate::model::{Reason, Subject};
use crate::queue::{self, Chosen, Lag};

/// How far behind the queue is, and what the watchdog would say of that.
pub fn lag(chosen: &Chosen<'_>) -> Result<(Lag, Verdict)> {
    let lag = queue::lag(
        chosen.workspace,
        &chosen.read()?.situation(&chosen.queue),
        None,
    )?;
    let mut verdict = Verdict::of_queue(Subject::Queue(chosen.name.clone()), &lag);
    if chosen.workspace.policy().breach.is_some() {
        verdict.status = Health::Alert;
        verdict.reasons.push(Reason::Unsealed);
    }
    Ok((lag, verdict))
}
