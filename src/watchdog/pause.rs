//! Excusing a channel or queue from being judged for a while.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::model::{Body, Pause, Subject};
use crate::time::{Instant, UTC};
use crate::workspace::rules::refusals::forgotten;
use crate::workspace::rules::subjects::subjects_named;
use crate::workspace::{Workspace, is_forgetful};

/// What a pause or a resume applied to.
#[derive(Serialize)]
pub struct PauseOutcome {
    pub subjects: Vec<Subject>,
    pub until: Option<Instant>,
}

/// Pauses what `name` means until the time that `until` makes of now. With `None` it resumes.
pub fn pause(
    workspace: &Workspace,
    name: &str,
    until: impl Fn(Instant) -> Option<Instant>,
) -> Result<PauseOutcome> {
    super::newer::catch_up(workspace)?;
    let mut will_be_lost = false;
    let outcome = workspace.transact(Consistency::Shared, |transaction, policy| {
        let state = transaction.state()?;
        let now = transaction.now;
        let until = until(now);
        if let Some(until) = until.filter(|until| *until <= now) {
            return Err(Error::new(format!(
                "a pause must end in the future, and {} has passed",
                until.in_zone(UTC)
            )));
        }
        let mut subjects = subjects_named(name, policy.rules(), state)?;
        subjects.retain(|subject| until.is_some() || state.pause_at(subject, now).is_some());
        will_be_lost =
            until.is_some() && is_forgetful(workspace, transaction, policy, &name.into());
        for subject in &subjects {
            let ends = transaction
                .known_state()
                .pauses_after(subject, now)
                .map(|pause| pause.id)
                .collect();
            transaction.add(Body::Pause(Pause {
                subject: subject.clone(),
                until,
                ends: Some(ends),
            }))?;
        }
        Ok(PauseOutcome { subjects, until })
    })?;
    if will_be_lost {
        workspace.warn(forgotten("this pause"));
    }
    Ok(outcome)
}
