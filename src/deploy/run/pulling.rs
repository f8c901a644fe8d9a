//! Keeping the branch up to date when `run --pull` has nothing to deploy.

use super::source::Route;
use super::{Job, RunRequest, Source, start};
use crate::config::Config;
use crate::deploy::rules::Admission;
use crate::error::{Error, Refusal, Result};
use crate::workspace::Workspace;

/// Fast-forwards the branch after `requests` have all found nothing to do. The checkout may be what is served, so it
/// gets no commit that one of their channels would refuse, and a parked one does not move at all.
pub(super) fn catch_up(
    workspace: &Workspace,
    config: &Config,
    requests: &[RunRequest],
) -> Result<()> {
    let mut last: Option<Job> = None;
    for request in requests
        .iter()
        .filter(|it| matches!(it.source, Source::Pulled { .. }))
    {
        // Each job takes the worktree's lock, so the one before must let go of it.
        drop(last.take());
        let mut plain = RunRequest {
            if_due: false,
            if_changed: false,
            ..request.clone()
        };
        plain.work.run = None;
        let job = Job::new(workspace, config, &plain)?;
        let Route::Forward(branch, tip) = &job.worktree.route else {
            return Ok(());
        };
        if job.worktree.parking.is_some() {
            return workspace.repo.fast_forward(branch, *tip);
        }
        match start::rehearse(workspace, &job)? {
            Admission::Refused(refusal, _) if is_about_commit(&refusal) && refusal.is_wait => {
                workspace.note(&format!("{branch} stays where it is: {refusal}"));
                return Ok(());
            }
            Admission::Refused(refusal, _) if is_about_commit(&refusal) => return Err(refusal),
            _ => last = Some(job),
        }
    }
    match last {
        Some(job) => job
            .worktree
            .enter(workspace, &job.receipt.channel, &job.channel),
        None => Ok(()),
    }
}

/// Whether a refusal is more than a limit on attempts. Those come last in the admission table, so they hide no other.
fn is_about_commit(refusal: &Error) -> bool {
    !matches!(
        refusal.refusal,
        Some(Refusal::Blocked | Refusal::OverBudget | Refusal::BackingOff)
    )
}
