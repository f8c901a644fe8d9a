//! One call of `run` or `rollback`: which channels it serves, what follows each attempt, and its exit code.

use std::path::PathBuf;

use super::rollback::{self, PlannedRollback, RollbackPlan};
use super::{Announce, FollowUp, RunOutcome, RunRequest, Runner, Source, pulling, retrying};
use crate::config::{Config, DEFAULT_CHANNEL};
use crate::deploy::conclusion::{REFUSED, UNRECORDED};
use crate::deploy::receipt::WorkRequest;
use crate::error::Result;
use crate::ledger::policy::Purpose;
use crate::model::{Cause, ChannelName, Override, Receipt, Rollback, Status};
use crate::workspace::{Workspace, program};

const COULD_NOT: u8 = 3;

/// What a call has to report as it goes.
pub enum Progress<'a> {
    /// A rollback has been admitted, and is about to run.
    RollingBack(&'a PlannedRollback),
    /// A run that was asked for has ended.
    Ended(ChannelOutcome),
    /// The rollback that `auto_rollback` called for has ended.
    RolledBack(ChannelOutcome),
}

/// The outcome of one channel's run.
pub struct ChannelOutcome {
    /// The channel, if the call makes several runs.
    pub one_of_several: Option<ChannelName>,
    pub outcome: Result<RunOutcome>,
    /// The log path of the detached retry, or the error that kept it from starting.
    pub retry_log: Option<Result<PathBuf>>,
    pub exit: u8,
}

impl ChannelOutcome {
    fn new(one_of_several: Option<ChannelName>, outcome: Result<RunOutcome>) -> Self {
        let exit = match &outcome {
            Ok(RunOutcome::NothingToDo(_)) => 0,
            Ok(RunOutcome::Withdrawn { exit, .. }) => *exit,
            Ok(RunOutcome::Ran(finished))
                if finished.recorded.is_err() && finished.receipt.work_is_done() =>
            {
                UNRECORDED
            }
            Ok(RunOutcome::Ran(finished)) => finished.exit,
            Err(error) if error.refusal.is_some() => REFUSED,
            Err(_) => COULD_NOT,
        };
        Self {
            one_of_several,
            outcome,
            retry_log: None,
            exit,
        }
    }

    /// The attempt's result, if there was an attempt.
    fn receipt(&self) -> Option<&Receipt> {
        match &self.outcome {
            Ok(RunOutcome::Ran(finished)) => Some(&finished.receipt),
            Ok(RunOutcome::NothingToDo(_) | RunOutcome::Withdrawn { .. }) | Err(_) => None,
        }
    }

    fn is_cancelled(&self) -> bool {
        matches!(self.outcome, Ok(RunOutcome::Withdrawn { .. }))
            || self
                .receipt()
                .is_some_and(|receipt| receipt.status == Status::Cancelled)
    }

    /// The call's exit code after this run, given the code `earlier` so far: the first failure's code, or else a
    /// refusal's.
    fn exit_after(&self, earlier: u8) -> u8 {
        if self.exit != 0 && [0, REFUSED].contains(&earlier) {
            self.exit
        } else {
            earlier
        }
    }
}

/// Runs each channel that the request means, and returns the call's exit code.
pub fn run(
    mut workspace: Workspace,
    request: &RunRequest,
    announce: Announce,
    mut report: impl FnMut(Progress<'_>),
) -> Result<u8> {
    // The path is found now, because the deploy may replace the binary.
    let program = program()?;
    if let Some((by, channel)) = request.armed_by.zip(request.work.channel.as_ref()) {
        retrying::wait(&workspace, channel, request.work.subject.as_ref(), by)?;
        workspace = workspace.reopen()?;
        workspace.note(&format!("retry of {channel} at {}", workspace.now()));
    }
    let mut request = request.clone();
    if let Source::Pull = request.source {
        let (branch, tip) = Source::pull(&workspace)?;
        workspace = workspace.reopen_at(tip)?;
        request.source = Source::Pulled { branch, tip };
    }
    let config = workspace.config(Purpose::Effect)?;
    let requests = requests_of(&config, &request);
    let is_for_several = request.work.channel.is_none() && requests[0].work.channel.is_some();

    let mut runner = Runner::new(&workspace, announce);
    let mut idle = Vec::new().into_iter();
    let mut exit = 0;
    let mut is_all_idle = true;
    for (number, request) in requests.iter().enumerate() {
        if is_for_several
            && idle.len() == 0
            && matches!(request.source, Source::Worktree | Source::Pulled { .. })
        {
            idle = runner.idle(&requests[number..]).into_iter();
        }
        let outcome = match idle.next() {
            Some(why) => Ok(RunOutcome::NothingToDo(why)),
            None => runner.run(request, || ()),
        };
        is_all_idle &= matches!(outcome, Ok(RunOutcome::NothingToDo(_)));
        let one_of_several = if is_for_several {
            request.work.channel.clone()
        } else {
            None
        };
        let mut ended = ChannelOutcome::new(one_of_several, outcome);
        if request.waiting_ok && ended.outcome.as_ref().is_err_and(|error| error.is_wait) {
            ended.exit = 0;
        }
        let rollbacks = match ended.receipt() {
            Some(failure)
                if is_unproven(failure) && config.channel(&failure.channel).auto_rollback =>
            {
                automatic_rollback(&workspace, request, failure)
            }
            _ => Ok(Vec::new()),
        };
        let will_roll_back = rollbacks.as_ref().is_ok_and(|it| !it.is_empty());
        if let Ok(RunOutcome::Ran(finished)) = &ended.outcome
            && let Ok((_, FollowUp::Armed { by, .. })) = finished.recorded
            && !will_roll_back
        {
            ended.retry_log = Some(retrying::detach(
                &workspace,
                &program,
                request,
                &finished.receipt,
                by,
            ));
        }
        let mut is_cancelled = ended.is_cancelled();
        exit = ended.exit_after(exit);
        report(Progress::Ended(ended));
        let rollbacks = rollbacks.unwrap_or_else(|error| {
            workspace.warn(error.within("cannot roll back"));
            Vec::new()
        });
        for planned in rollbacks {
            let on_start = || report(Progress::RollingBack(&planned));
            let ended = ChannelOutcome::new(None, runner.run(&planned.request, on_start));
            is_cancelled |= ended.is_cancelled();
            report(Progress::RolledBack(ended));
        }
        if is_cancelled {
            break;
        }
    }
    if is_all_idle && let Err(error) = pulling::catch_up(&workspace, &config, &requests) {
        workspace.warn(error.within("the branch was not fast-forwarded"));
    }
    Ok(exit)
}

fn is_unproven(receipt: &Receipt) -> bool {
    receipt.status == Status::Failure && receipt.observed.cause == Some(Cause::ProbeFailed)
}

/// A request for each channel that the call serves.
fn requests_of(config: &Config, request: &RunRequest) -> Vec<RunRequest> {
    let for_channel = |name: ChannelName| {
        let mut request = request.clone();
        // A job runs where HEAD is.
        if config.channel(&name).is_job() && matches!(request.source, Source::Pulled { .. }) {
            request.source = Source::Worktree;
        }
        request.work.channel = Some(name);
        request
    };
    match several_channels(config, request) {
        several if several.is_empty() => vec![request.clone()],
        several => several.into_iter().map(for_channel).collect(),
    }
}

/// Rolls back what the request is about, and returns the call's exit code.
pub fn roll_back(
    workspace: &Workspace,
    request: &RunRequest,
    announce: Announce,
    mut report: impl FnMut(Progress<'_>),
) -> Result<u8> {
    let RollbackPlan {
        runs: all,
        nothing_to_do,
    } = rollback::plan(workspace, request)?;
    if let Some(why) = nothing_to_do {
        report(Progress::Ended(ChannelOutcome::new(
            None,
            Ok(RunOutcome::NothingToDo(why)),
        )));
    }
    let mut runner = Runner::new(workspace, announce);
    let mut exit = 0;
    for planned in &all {
        let on_start = || report(Progress::RollingBack(planned));
        let ended = ChannelOutcome::new(
            (all.len() > 1).then(|| planned.channel.clone()),
            runner.run(&planned.request, on_start),
        );
        let is_cancelled = ended.is_cancelled();
        exit = ended.exit_after(exit);
        report(Progress::Ended(ended));
        if is_cancelled {
            break;
        }
    }
    Ok(exit)
}

/// The runs that undo the attempt of `request` which ended in `failure`.
fn automatic_rollback(
    workspace: &Workspace,
    request: &RunRequest,
    failure: &Receipt,
) -> Result<Vec<PlannedRollback>> {
    let RunRequest {
        work,
        output_on_failure,
        divert_output,
        offline,
        timeout,
        command,
        overrides,
        ..
    } = request.clone();
    let request = RunRequest {
        work: WorkRequest {
            channel: Some(failure.channel.clone()),
            targets: work.targets,
            probes: work.probes,
            ..WorkRequest::default()
        },
        source: Source::Worktree,
        rollback: Some(Rollback::Auto),
        // A run that overrode a freeze may also be rolled back during that freeze.
        overrides: overrides
            .into_iter()
            .filter(|it| *it == Override::Frozen)
            .collect(),
        message: Some(format!("run {} failed its checks", failure.run)),
        output_on_failure,
        divert_output,
        offline,
        timeout,
        command,
        ..RunRequest::default()
    };
    Ok(rollback::plan(workspace, &request)?.runs)
}

/// The channels that a call with no channel serves, upstream ones first: under `--if-changed` each that has a
/// command, and under `--if-due`, where there is no default one, each that also has a time when it is due.
/// There are none if the request is about one channel.
fn several_channels(config: &Config, request: &RunRequest) -> Vec<ChannelName> {
    let channels = &config.channels;
    let work = &request.work;
    let is_bare = work.channel.is_none()
        && request.command.is_empty()
        && work.targets.is_empty()
        && work.probes.is_empty();
    let is_for_all =
        request.if_changed || request.if_due && !channels.contains_key(DEFAULT_CHANNEL);
    if !is_bare || !is_for_all || channels.len() < 2 {
        return Vec::new();
    }
    let runnable = channels.iter().filter(|(_, channel)| {
        let is_left_out =
            request.if_due && channel.cadence.is_none() || request.if_changed && channel.is_job();
        !channel.command.is_empty() && !is_left_out
    });
    let mut names = Vec::from_iter(runnable.map(|(name, _)| name.clone()));
    names.sort_by_key(|name| config.upstream_of(name).count());
    names
}
