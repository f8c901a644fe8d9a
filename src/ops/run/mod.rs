//! Running a deploy under the retry cap: admitted, recorded as started, performed, recorded as ended.

mod enclosing;
mod finish;
mod job;
mod perform;
pub(super) mod start;

use std::ffi::OsString;

pub(super) use enclosing::Enclosing;
pub(super) use finish::record_result;
pub use finish::{Finished, Sequel};
pub(super) use job::Job;

use self::start::{Begun, Started};
use super::receipt::WorkRequest;
use super::{Workspace, retry};
use crate::config::DEFAULT_CHANNEL;
use crate::error::{Refusal, Result};
use crate::ledger::{Consistency, Fallback};
use crate::model::{ChannelName, RecordId};
use crate::process::child::Supervisor;
use crate::sys::lock::Lock;
use crate::time::{Clock, Span};

/// How often `--wait` looks again.
const LOOK_EVERY: Span = Span::seconds(1);

/// A deploy to run.
#[derive(Debug, Clone, Default)]
pub struct RunRequest {
    pub work: WorkRequest,
    /// Whether to do nothing if the current slot, or `max_age`, has its success.
    pub if_due: bool,
    /// Whether a failure arms a retry.
    pub retry: bool,
    /// Whether the command's output is shown only if the attempt fails.
    pub output_on_failure: bool,
    /// Whether to go on even if the remote cannot be reached and the clone knows nothing of it.
    pub offline: bool,
    /// How long to wait for another run of the channel to end.
    pub wait: Option<Span>,
    pub timeout: Option<Span>,
    /// For a detached retry, the record that armed it.
    pub armed_by: Option<RecordId>,
    /// Empty for the channel's own command.
    pub command: Vec<OsString>,
}

/// What became of a run that was not refused.
pub enum RunOutcome {
    /// The work had been done, as this sentence explains.
    NothingToDo(String),
    Ran(Box<Finished>),
}

/// Runs one deploy after another. From the first start on, it catches the signals that cancel them.
pub struct Runner<'a> {
    workspace: &'a Workspace,
    supervisor: Option<Supervisor>,
}

impl<'a> Runner<'a> {
    /// A runner that has started nothing yet.
    pub fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            supervisor: None,
        }
    }

    /// The channels that a bare `--if-due` serves where there is no default one: each that has a
    /// command and a time when it is due. `None` if the request is about one channel.
    pub fn several_channels(&self, request: &RunRequest) -> Result<Option<Vec<ChannelName>>> {
        let (channels, work) = (&self.workspace.config()?.channels, &request.work);
        let is_bare = work.channel.is_none()
            && request.command.is_empty()
            && work.targets.is_empty()
            && work.probes.is_empty();
        let has_default = channels.len() < 2 || channels.contains_key(DEFAULT_CHANNEL);
        let runnable = channels
            .iter()
            .filter(|(_, channel)| channel.cadence.is_some() && !channel.command.is_empty());
        let names: Vec<_> = runnable.map(|(name, _)| name.clone()).collect();
        Ok((request.if_due && is_bare && !has_default && !names.is_empty()).then_some(names))
    }

    /// Runs one attempt, if it is admitted.
    pub fn run(&mut self, request: &RunRequest) -> Result<RunOutcome> {
        let give_up = self.workspace.now() + request.wait.unwrap_or_default();
        let (mut has_waited, mut reopened) = (false, None);
        loop {
            // The run that this one has waited for, or an earlier channel's, may have pulled another config.
            if reopened
                .as_ref()
                .unwrap_or(self.workspace)
                .has_config_changed()
            {
                reopened = Some(self.workspace.reopen()?);
            }
            let workspace = reopened.as_ref().unwrap_or(self.workspace);
            let config = workspace.config()?;
            // Where the config has been tampered with, that is the thing to say.
            let job = Job::new(workspace, config, request).or_else(|error| {
                workspace
                    .require_sealed_config(workspace.read(Consistency::Local)?.known_state())
                    .and(Err(error))
            })?;
            let mut lock = None;
            match self.begin(workspace, &job, request, &mut lock) {
                Ok(Begun::NothingToDo(why)) => return Ok(RunOutcome::NothingToDo(why)),
                Ok(Begun::Started(started)) => {
                    if let Some(warning) = config.undeclared(&job.receipt.channel) {
                        workspace.warn(warning);
                    }
                    let lock = lock.expect("an attempt starts only under the channel's lock");
                    return Ok(RunOutcome::Ran(Box::new(
                        self.see_through(workspace, &job, &started, &lock),
                    )));
                }
                Ok(Begun::Refused(error)) => {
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

    /// Claims the channel. `lock` is set once this process holds the channel in this clone.
    fn begin(
        &mut self,
        workspace: &Workspace,
        job: &Job,
        request: &RunRequest,
        lock: &mut Option<Lock>,
    ) -> Result<Begun> {
        let name = &job.receipt.channel;
        let consistency = match () {
            () if request.if_due || request.armed_by.is_some() => {
                Consistency::Exclusive(Fallback::Stop)
            }
            () if request.offline => Consistency::Exclusive(Fallback::Always),
            () => workspace.by_hand(),
        };
        let mut known_here = None;
        workspace.transact(consistency, |transaction| {
            if lock.is_none() {
                *lock = retry::hold_channel(workspace, name)?;
                known_here = None;
            }
            // Read once, since the first decision to start replaces the note of the last claim.
            let here =
                known_here.get_or_insert_with(|| retry::here(workspace, name, lock.is_none()));
            let state = transaction.state()?;
            let breach = workspace.breach(state).or_else(|| {
                job.breach(&workspace.found.config)
                    .filter(|_| state.seals.current.is_some())
            });
            let begun = start::decide(transaction, job, here, breach)?;
            if matches!(begun, Begun::Started(_)) {
                retry::note_own_claim(workspace, &job.receipt);
                if self.supervisor.is_none() {
                    self.supervisor = Some(Supervisor::new()?);
                }
            }
            Ok(begun)
        })
    }

    fn see_through(
        &mut self,
        workspace: &Workspace,
        job: &Job,
        started: &Started,
        lock: &Lock,
    ) -> Finished {
        let supervisor = self
            .supervisor
            .as_mut()
            .expect("signals are caught before a start");
        let (conclusion, steps_read) = perform::perform(workspace, job, started, supervisor, lock);
        // Without its steps the verdict cannot be given.
        let recorded = steps_read.and_then(|()| {
            workspace.transact(Consistency::Shared, |transaction| {
                record_result(transaction, job, &conclusion.receipt)
            })
        });
        Finished {
            receipt: conclusion.receipt,
            exit: conclusion.exit,
            recorded,
        }
    }
}
