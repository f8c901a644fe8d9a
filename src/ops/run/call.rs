//! One call of `run`: which channels it serves, what follows each attempt, and its exit code.

use std::path::PathBuf;

use super::{FollowUp, RunOutcome, RunRequest, Runner, retrying};
use crate::config::{Config, DEFAULT_CHANNEL};
use crate::error::Result;
use crate::model::{ChannelName, Status};
use crate::ops::{Workspace, program};
use crate::policy::Purpose;
use crate::process::conclusion::{REFUSED, UNRECORDED};

const COULD_NOT: u8 = 3;

/// What became of one channel.
pub struct Served {
    /// The channel, if the call is for several.
    pub one_of_several: Option<ChannelName>,
    pub outcome: Result<RunOutcome>,
    /// The log of the retry that was left behind, or why none could be.
    pub retry_log: Option<Result<PathBuf>>,
    pub exit: u8,
}

/// Runs each channel that the request means, and tells `report` of each as it ends. Returns the exit
/// code of the first that failed, or else a refusal's.
pub fn run(
    mut workspace: Workspace,
    request: &RunRequest,
    mut report: impl FnMut(Served),
) -> Result<u8> {
    // The path is found now, because the deploy may replace the binary.
    let program = program()?;
    if let Some((by, channel)) = request.armed_by.zip(request.work.channel.as_ref()) {
        retrying::wait(&workspace, channel, request.work.subject.as_ref(), by)?;
        workspace = workspace.reopen()?;
        workspace.note(&format!("retry of {channel} at {}", workspace.now()));
    }
    let channels = match several_channels(&*workspace.config(Purpose::Effect)?, request) {
        several if several.is_empty() => vec![None],
        several => several.into_iter().map(Some).collect(),
    };
    let (mut runner, mut overall) = (Runner::new(&workspace), 0);
    for one_of_several in channels {
        let mut request = request.clone();
        request.work.channel = one_of_several.clone().or(request.work.channel);
        let outcome = runner.run(&request);
        let (mut retry_log, mut is_cancelled) = (None, false);
        if let Ok(RunOutcome::Ran(finished)) = &outcome {
            is_cancelled = finished.receipt.status == Status::Cancelled;
            if let Ok((_, FollowUp::Armed { by, .. })) = finished.recorded {
                retry_log = Some(retrying::detach(
                    &workspace,
                    &program,
                    &request,
                    &finished.receipt,
                    by,
                ));
            }
        }
        let exit = exit_code(&outcome);
        if exit != 0 && [0, REFUSED].contains(&overall) {
            overall = exit;
        }
        report(Served {
            one_of_several,
            outcome,
            retry_log,
            exit,
        });
        if is_cancelled {
            break;
        }
    }
    Ok(overall)
}

/// The channels that a bare `--if-due` serves where there is no default one: each that has a command
/// and a time when it is due. There are none if the request is about one channel.
fn several_channels(config: &Config, request: &RunRequest) -> Vec<ChannelName> {
    let (channels, work) = (&config.channels, &request.work);
    let is_bare = work.channel.is_none()
        && request.command.is_empty()
        && work.targets.is_empty()
        && work.probes.is_empty();
    let has_default = channels.len() < 2 || channels.contains_key(DEFAULT_CHANNEL);
    let runnable = channels
        .iter()
        .filter(|(_, channel)| channel.cadence.is_some() && !channel.command.is_empty());
    runnable
        .filter(|_| request.if_due && is_bare && !has_default)
        .map(|(name, _)| name.clone())
        .collect()
}

fn exit_code(outcome: &Result<RunOutcome>) -> u8 {
    match outcome {
        Ok(RunOutcome::NothingToDo(_)) => 0,
        Ok(RunOutcome::Ran(finished))
            if finished.recorded.is_err() && finished.receipt.work_is_done() =>
        {
            UNRECORDED
        }
        Ok(RunOutcome::Ran(finished)) => finished.exit,
        Err(error) if error.refusal.is_some() => REFUSED,
        Err(_) => COULD_NOT,
    }
}
