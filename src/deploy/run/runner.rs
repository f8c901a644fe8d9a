//! One attempt from its claim to its result, or the wait for its turn.

use super::perform::{Performed, perform};
use super::source::Route;
use super::{Announce, Finished, Job, RunOutcome, RunRequest, record_result, start};
use crate::deploy::retry;
use crate::deploy::rules::{Admission, LocalRuns, Started};
use crate::error::{Refusal, Result};
use crate::ledger::policy::{self, Effective, Purpose};
use crate::ledger::{Consistency, Fallback, Stored, Transaction};
use crate::model::{Body, Cause, Withdrawal};
use crate::process::child::Supervisor;
use crate::sys::lock::Lock;
use crate::sys::process::Ending;
use crate::sys::text::shell_word;
use crate::time::{Clock, Span};
use crate::workspace::commits::Commits;
use crate::workspace::rules::refusals::by_own_clock;
use crate::workspace::rules::timetables::Authority;
use crate::workspace::{Workspace, note_timetables};

/// The polling interval of `--wait`.
const LOOK_EVERY: Span = Span::seconds(1);

/// A runner of consecutive deploys. From the first start on, it catches the signals that cancel them.
pub(super) struct Runner<'a> {
    workspace: &'a Workspace,
    announce: Announce,
    supervisor: Option<Supervisor>,
    /// Whether this call has synced, so that a look at the journal needs no other connection.
    has_synced: bool,
}

/// The decision on one claim.
struct Claim {
    admission: Admission,
    /// The record of the start, if there is one.
    start: Option<Stored>,
    /// The channel's lock, if this process has got it.
    lock: Option<Lock>,
    /// Whether the machine's own clock would have led to another decision than `KITTYCLAW_NOW` did.
    is_swayed_by_clock: bool,
}

impl<'a> Runner<'a> {
    pub fn new(workspace: &'a Workspace, announce: Announce) -> Self {
        Self {
            workspace,
            announce,
            supervisor: None,
            has_synced: false,
        }
    }

    /// The reasons why the first of `requests` have nothing to do, up to one that may have. One look at the journal
    /// serves them all, so a tick of cron that finds nothing makes one connection.
    pub fn idle(&mut self, requests: &[RunRequest]) -> Vec<String> {
        let workspace = self.workspace;
        let Ok(config) = workspace.config(Purpose::Effect) else {
            return Vec::new();
        };
        if workspace.has_config_changed() {
            return Vec::new();
        }
        let consistency = if self.has_synced {
            Consistency::Local
        } else {
            Consistency::Exclusive(Fallback::Stop)
        };
        let look = |transaction: &mut Transaction, policy: &Effective, commits: Commits<'_>| {
            let idle = |request| {
                let mut job = Job::new(workspace, &config, request).ok()?;
                job.respell(transaction).ok()?;
                let local = retry::local_runs(workspace, &job.receipt.channel, &job.channel, false);
                match start::ask(commits, transaction, policy, &job, &local, transaction.now) {
                    Ok(Admission::NothingToDo(why)) => Some(why),
                    _ => None,
                }
            };
            let reasons = Vec::from_iter(requests.iter().map_while(idle));
            if !reasons.is_empty() && transaction.known_state().timetables.has_begun() {
                note_timetables(workspace, transaction, policy, Authority::MayBeOld)?;
            }
            Ok(reasons)
        };
        // After an error each run finds out for itself, and says what it means for its channel.
        let reasons = workspace.transact_on_commits(consistency, look);
        self.has_synced |= reasons.is_ok();
        reasons.unwrap_or_default()
    }

    /// Runs one attempt, if it is admitted. `on_start` is called once its claim holds, before any of its work.
    pub fn run(&mut self, request: &RunRequest, on_start: impl FnOnce()) -> Result<RunOutcome> {
        let give_up = self.workspace.now() + request.wait.unwrap_or_default();
        let mut has_waited = false;
        let mut reopened = None;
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
            let mut job = job_for(workspace, request)?;
            let claim = self
                .claim(workspace, &mut job)
                .map_err(|error| error.within("nothing was run"))?;
            if claim.is_swayed_by_clock {
                tell_of_clock(workspace, claim.start.is_some());
            }
            let refusal = match claim.admission {
                Admission::NothingToDo(why) => return Ok(RunOutcome::NothingToDo(why)),
                Admission::Start(started) => {
                    let stored = claim.start.expect("a start has a record");
                    let lock = claim
                        .lock
                        .expect("an attempt starts only under the channel's lock");
                    if let Some(Ending::Cancelled { signal, .. }) = self.cancellation() {
                        return withdraw(workspace, &job, &stored, signal);
                    }
                    on_start();
                    return self.see_through(workspace, &job, (&started, &stored), &lock);
                }
                Admission::Refused(error, _) => error,
            };
            drop((claim.lock, job));
            if refusal.refusal != Some(Refusal::Running)
                || workspace.now() >= give_up
                || self.cancellation().is_some()
            {
                return Err(refusal);
            }
            if !std::mem::replace(&mut has_waited, true) {
                workspace.note(&format!("waiting: {refusal}"));
            }
            workspace
                .clock
                .sleep_until(give_up.min(workspace.clock.now() + LOOK_EVERY));
        }
    }

    fn cancellation(&mut self) -> Option<Ending> {
        self.supervisor.as_mut()?.cancellation()
    }

    /// Claims the channel for the job.
    fn claim(&mut self, workspace: &Workspace, job: &mut Job) -> Result<Claim> {
        let name = job.receipt.channel.clone();
        let request = &job.request;
        let consistency = if job.channel.is_job() {
            Consistency::Exclusive(Fallback::Always)
        } else if request.if_due || request.if_changed || request.armed_by.is_some() {
            Consistency::Exclusive(Fallback::Stop)
        } else if request.offline {
            Consistency::Exclusive(Fallback::Always)
        } else {
            workspace.consistency_by_hand()
        };
        let mut lock = None;
        let mut known: Option<LocalRuns> = None;
        let claim =
            workspace.transact_on_commits(consistency, |transaction, policy, commits| {
                if lock.is_none() {
                    lock = retry::hold_channel(workspace, &name)?;
                    known = None;
                }
                // This is read once, since the first decision to start adds its own claim to the clone's note.
                let local = known.get_or_insert_with(|| {
                    let mut local =
                        retry::local_runs(workspace, &name, &job.channel, lock.is_some());
                    local.is_locked |= lock.is_none();
                    local
                });
                let open = transaction.known_state().channel(&name).open_attempt();
                let open_claim = open.and_then(|(_, run)| run.claim.clone());
                let at_machine_time = match workspace.clock.machine_time_if_replaced() {
                    Some(now) => Some(start::ask(commits, transaction, policy, job, local, now)?),
                    None => None,
                };
                let (admission, start) = start::decide(commits, transaction, policy, job, local)?;
                if start.is_some() && !commits.is_provisional() {
                    retry::note_own_claim(workspace, &job.receipt, open_claim.as_ref());
                    if self.supervisor.is_none() {
                        self.supervisor = Some(Supervisor::new()?);
                    }
                }
                let is_swayed_by_clock = at_machine_time
                    .is_some_and(|other| matches!(other, Admission::Start(_)) != start.is_some());
                Ok(Claim {
                    admission,
                    start,
                    lock: None,
                    is_swayed_by_clock,
                })
            })?;
        Ok(Claim { lock, ..claim })
    }

    fn see_through(
        &mut self,
        workspace: &Workspace,
        job: &Job,
        (started, stored): (&Started, &Stored),
        lock: &Lock,
    ) -> Result<RunOutcome> {
        for warning in &started.warnings {
            workspace.warn(warning.clone());
        }
        let supervisor = self
            .supervisor
            .as_mut()
            .expect("signals are caught before a start");
        let Performed {
            conclusion,
            steps_read,
            prevented_by,
        } = perform(workspace, job, (started, stored), supervisor, lock);
        // The checkout may be what is served, so an attempt that has moved it cannot be taken back.
        if let Some(signal) = prevented_by
            && job.worktree.route == Route::Stay
        {
            return withdraw(workspace, job, stored, signal);
        }
        // The result cannot be recorded if the attempt's steps could not be read.
        let recorded = steps_read.and_then(|()| {
            workspace.transact_on_commits(Consistency::Shared, |transaction, _, commits| {
                record_result(commits, transaction, job, &conclusion.receipt)
            })
        });
        if recorded.is_ok() && conclusion.receipt.is_success() {
            (self.announce)(workspace);
        }
        if job.request.rollback.is_some()
            && conclusion.receipt.observed.cause == Some(Cause::NotStarted)
            && job.request.command.is_empty()
            && workspace.repo.head().ok().flatten() == job.worktree.route.commit()
        {
            workspace.note(&format!("if that commit is deployed by another command, name it: `kittyclaw rollback --channel {} -- COMMAND`", shell_word(&job.receipt.channel)));
        }
        job.worktree
            .leave(workspace, &job.receipt.channel, &job.channel);
        if conclusion.receipt.is_success()
            && job.request.rollback.is_some()
            && !proves_its_commit(job)
        {
            workspace.note("nothing has proved this rollback, since the channel has no `verify` and no probe for `{commit}`; look at the site");
        }
        Ok(RunOutcome::Ran(Box::new(Finished {
            receipt: conclusion.receipt,
            exit: conclusion.exit,
            recorded,
        })))
    }
}

/// The job that `request` asks for. If the run breaches the seal, the error is that breach instead of the job's own.
fn job_for(workspace: &Workspace, request: &RunRequest) -> Result<Job> {
    let config = workspace.config(Purpose::Effect)?;
    Job::new(workspace, &config, request).or_else(|error| {
        workspace.read(Consistency::Shared)?;
        let breach = workspace
            .policy()
            .breach_on(&config.channel_or_default(request.work.channel.as_ref()));
        Err(breach.map_or(error, policy::unsealed))
    })
}

/// Takes back an attempt whose command never began, so that it costs neither its slot nor a try.
fn withdraw(
    workspace: &Workspace,
    job: &Job,
    start: &Stored,
    signal: nix::sys::signal::Signal,
) -> Result<RunOutcome> {
    workspace.transact(Consistency::Shared, |transaction, _| {
        transaction.add(Body::Withdrawn(Withdrawal {
            claims: vec![start.record.id],
        }))
    })?;
    Ok(RunOutcome::Withdrawn {
        why: format!(
            "{signal} came before the command of {} began, so nothing was run",
            job.receipt.channel
        ),
        exit: 128 + signal as u8,
    })
}

fn tell_of_clock(workspace: &Workspace, has_started: bool) {
    if has_started {
        workspace.warn(by_own_clock("the run would not have started"));
    } else {
        workspace.note(&by_own_clock("the run would have started"));
    }
}

/// Whether the job's checks could tell that a script had ignored its commit, as one does that pulls on another machine.
fn proves_its_commit(job: &Job) -> bool {
    !job.channel.verify.is_empty()
        || job
            .channel
            .probes
            .iter()
            .any(|probe| probe.looks_for_commit())
}
