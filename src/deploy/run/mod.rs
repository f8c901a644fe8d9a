//! Running a deploy under the retry cap: admitted, recorded as started, performed, recorded as ended.

mod call;
mod finish;
mod job;
mod perform;
mod retrying;
pub mod rollback;
mod source;
pub(crate) mod start;

use std::ffi::OsString;

pub use call::{Progress, Served, roll_back, run};
pub(crate) use finish::record_result;
pub use finish::{Finished, FollowUp};
pub(crate) use job::Job;
pub use source::Source;

use super::receipt::WorkRequest;
use super::retry;
use crate::deploy::rules::{Admission, Started};
use crate::error::{Refusal, Result};
use crate::ledger::policy::{self, Purpose};
use crate::ledger::{Consistency, Fallback, Stored};
use crate::model::{Override, RecordId, Rollback};
use crate::process::child::Supervisor;
use crate::sys::lock::Lock;
use crate::time::{Clock, Span};
use crate::workspace::Workspace;

/// The polling interval of `--wait`.
const LOOK_EVERY: Span = Span::seconds(1);

/// A deploy to run.
#[derive(Debug, Clone, Default)]
pub struct RunRequest {
    pub work: WorkRequest,
    /// Whether to do nothing if the current slot, or `max_age`, has its success.
    pub if_due: bool,
    /// Whether to do nothing if the channel's paths are the same as in the live commit.
    pub if_changed: bool,
    pub source: Source,
    pub rollback: Option<Rollback>,
    /// The refusals to override.
    pub overrides: Vec<Override>,
    /// The reason, for the receipt.
    pub message: Option<String>,
    /// Whether a failure arms a retry.
    pub retry: bool,
    /// Whether the command's output is shown only if the attempt fails.
    pub output_on_failure: bool,
    /// Whether to go on even if the remote cannot be reached and the clone knows nothing of it.
    pub offline: bool,
    /// How long to wait for another run of the channel to end.
    pub wait: Option<Span>,
    /// Whether a temporary refusal, which waiting would end, gives exit code 0.
    pub waiting_ok: bool,
    pub timeout: Option<Span>,
    /// For a detached retry, the record that armed it.
    pub armed_by: Option<RecordId>,
    /// The command to run; empty for the channel's own command.
    pub command: Vec<OsString>,
}

/// What became of a run that was not refused.
pub enum RunOutcome {
    /// The work was already done. The string is the explanation.
    NothingToDo(String),
    Ran(Box<Finished>),
}

/// Sends the announcements that a successful deploy has queued. Sending is the watchdog's job, so the caller passes it
/// in.
pub type Announce = fn(&Workspace);

/// A runner of consecutive deploys. From the first start on, it catches the signals that cancel them.
struct Runner<'a> {
    workspace: &'a Workspace,
    announce: Announce,
    supervisor: Option<Supervisor>,
}

impl<'a> Runner<'a> {
    /// A runner that has started nothing yet.
    fn new(workspace: &'a Workspace, announce: Announce) -> Self {
        Self {
            workspace,
            announce,
            supervisor: None,
        }
    }

    /// Runs one attempt, if it is admitted. `on_start` is called once its claim holds, before any of its work.
    fn run(&mut self, request: &RunRequest, on_start: impl FnOnce()) -> Result<RunOutcome> {
        let give_up = self.workspace.now() + request.wait.unwrap_or_default();
        let (mut has_waited, mut reopened) = (false, None);
        loop {
            // The run that was waited for, or an earlier channel's run, may have pulled a different config.
            if reopened
                .as_ref()
                .unwrap_or(self.workspace)
                .has_config_changed()
            {
                reopened = Some(self.workspace.reopen()?);
            }
            let workspace = reopened.as_ref().unwrap_or(self.workspace);
            let config = workspace.config(Purpose::Effect)?;
            // If the run breaches the seal, report the breach instead of the job's own error.
            let mut job = Job::new(workspace, &config, request).or_else(|error| {
                workspace.read(Consistency::Shared)?;
                let breach = workspace
                    .policy()
                    .breach_on(&config.channel_or_default(request.work.channel.as_ref()));
                Err(breach.map_or(error, policy::unsealed))
            })?;
            let mut lock = None;
            match self.begin(workspace, &mut job, request, &mut lock) {
                Ok((Admission::NothingToDo(why), _)) => return Ok(RunOutcome::NothingToDo(why)),
                Ok((Admission::Start(started), stored)) => {
                    on_start();
                    started
                        .warnings
                        .iter()
                        .for_each(|warning| workspace.warn(warning.clone()));
                    let stored = stored.expect("a start has a record");
                    let lock = lock.expect("an attempt starts only under the channel's lock");
                    return Ok(RunOutcome::Ran(Box::new(self.see_through(
                        workspace,
                        &job,
                        (&started, &stored),
                        &lock,
                    ))));
                }
                Ok((Admission::Refused(error, _), _)) => {
                    drop(lock);
                    let is_cancelled = self
                        .supervisor
                        .as_mut()
                        .is_some_and(|it| it.cancellation().is_some());
                    if error.refusal != Some(Refusal::Running)
                        || workspace.now() >= give_up
                        || is_cancelled
                    {
                        return Err(error);
                    }
                    if !std::mem::replace(&mut has_waited, true) {
                        workspace.note(&format!("waiting: {error}"));
                    }
                    workspace
                        .clock
                        .sleep_until(give_up.min(workspace.clock.now() + LOOK_EVERY));
                }
                Err(error) => return Err(error.within("nothing was run")),
            }
        }
    }

    /// Claims the channel. `lock` is set once this process
    /// holds the channel in this clone.
    fn begin(
        &mut self,
        workspace: &Workspace,
        job: &mut Job,
        request: &RunRequest,
        lock: &mut Option<Lock>,
    ) -> Result<(Admission, Option<Stored>)> {
        let name = &job.receipt.channel.clone();
        let consistency = match () {
            () if job.channel.is_job() => Consistency::Exclusive(Fallback::Always),
            () if request.if_due || request.if_changed || request.armed_by.is_some() => {
                Consistency::Exclusive(Fallback::Stop)
            }
            () if request.offline => Consistency::Exclusive(Fallback::Always),
            () => workspace.by_hand(),
        };
        let mut known_here = None;
        workspace.transact(consistency, |transaction, policy| {
            if lock.is_none() {
                *lock = retry::hold_channel(workspace, name)?;
                known_here = None;
            }
            // Read once, since the first decision to start replaces the note of the last claim.
            let here = known_here.get_or_insert_with(|| {
                let mut local = retry::local_runs(workspace, name, &job.channel, lock.is_some());
                local.is_locked |= lock.is_none();
                local
            });
            let open = transaction
                .known_state()
                .channel(name)
                .open_attempt()
                .and_then(|(_, run)| run.claim.clone());
            let admission = start::decide(workspace, transaction, policy, job, here)?;
            if admission.1.is_some() && !workspace.commits().is_waiting() {
                retry::note_own_claim(workspace, &job.receipt, open.as_ref());
                if self.supervisor.is_none() {
                    self.supervisor = Some(Supervisor::new()?);
                }
            }
            Ok(admission)
        })
    }

    fn see_through(
        &mut self,
        workspace: &Workspace,
        job: &Job,
        started: (&Started, &Stored),
        lock: &Lock,
    ) -> Finished {
        let supervisor = self
            .supervisor
            .as_mut()
            .expect("signals are caught before a start");
        let (conclusion, steps_read) = perform::perform(workspace, job, started, supervisor, lock);
        // The result cannot be recorded if the attempt's steps could not be read.
        let recorded = steps_read.and_then(|()| {
            workspace.transact(Consistency::Shared, |transaction, _| {
                record_result(workspace, transaction, job, &conclusion.receipt)
            })
        });
        if recorded.is_ok() && conclusion.receipt.is_success() {
            (self.announce)(workspace);
        }
        Finished {
            receipt: conclusion.receipt,
            exit: conclusion.exit,
            recorded,
        }
    }
}
