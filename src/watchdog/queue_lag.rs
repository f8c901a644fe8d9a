//! The verdict on one queue, for `queue lag`.

use super::rules::{Health, Verdict};
use crate::error::Result;
use crate::model::{Reason, Subject};
use crate::queue::{self, Lag, SelectedQueue};

/// How far behind the queue is, and what the watchdog would say of that.
pub fn lag(selected: &SelectedQueue<'_>) -> Result<(Lag, Verdict)> {
    let (loaded, snapshot) = selected.read_with_journal()?;
    let state = loaded.state(&selected.queue);
    let lag = queue::lag(selected.workspace, &snapshot, &selected.name, &state, None)?;
    let mut verdict = Verdict::of_queue(Subject::Queue(selected.name.clone()), &lag);
    if selected.workspace.policy().breach.is_some() {
        verdict.status = Health::Alert;
        verdict.reasons.push(Reason::Unsealed);
    }
    Ok((lag, verdict))
}
