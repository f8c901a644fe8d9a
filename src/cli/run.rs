//! `kittyclaw run`

use std::ffi::OsString;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::receipt::WorkFlags;
use super::ui::Refused;
use super::{Exit, Ui};
use crate::error::{Error, Result};
use crate::model::{Receipt, RecordId};
use crate::ops::Workspace;
use crate::ops::run::{self, Finished, FollowUp, RunOutcome, RunRequest, Served};
use crate::sys::text::shell_word;
use crate::time::Span;
use crate::views::terminal::Text;

/// Run a deploy under the retry cap, and record how it ended
///
/// Exits with the command's own code, or 1 if that is 74 or 75; 124 timed out; 126 or 127 could not start; 2 a probe, step or
/// dependency check failed; 3 usage or config; 75 refused, and nothing ran; 74 the work succeeded
/// but its receipt could not be written.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw run --if-due --quiet\n  \
    kittyclaw run --channel daily --retry --probe https://example.com/ -- ./deploy.sh")]
pub struct RunArgs {
    #[command(flatten)]
    work: WorkFlags,
    /// Do nothing if the current slot, or max_age, has its success; with no default channel, run each that is due
    #[arg(long)]
    if_due: bool,
    /// After a failure, leave a process behind to try again
    #[arg(long)]
    retry: bool,
    /// Print the command's output only if it fails, and otherwise nothing
    #[arg(long)]
    output_on_failure: bool,
    /// Go on even if the remote cannot be reached, in a clone that would otherwise refuse
    #[arg(long, conflicts_with = "if_due")]
    offline: bool,
    /// If another run of the channel is going, wait this long for it to end, then decide again
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
    /// Stop the command after this long [default: the channel's, else 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// This is the detached retry that the record with this id armed
    #[arg(long, hide = true, requires = "channel")]
    armed_by: Option<RecordId>,
    /// The command; no shell reads it [default: the channel's, from the worktree root]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl RunArgs {
    pub fn run(self, workspace: Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            work,
            if_due,
            retry,
            output_on_failure,
            offline,
            wait,
            timeout,
            armed_by,
            command,
        } = self;
        let request = RunRequest {
            work: work.into(),
            if_due,
            retry,
            output_on_failure,
            offline,
            wait,
            timeout,
            armed_by,
            command,
        };
        let mut results = Vec::new();
        let exit = run::run(workspace, &request, |served| {
            let result = json_of(&served.outcome);
            match &served.one_of_several {
                Some(channel) => results
                    .push(json!({ "channel": channel, "exitCode": served.exit, "result": result })),
                None => result
                    .iter()
                    .for_each(|result| ui.confirm(result, Text::default)),
            }
            tell(served, ui, output_on_failure);
        })?;
        if !results.is_empty() {
            ui.confirm(&results, Text::default);
        }
        Ok(Exit(exit))
    }
}

/// What `--json` says of one attempt. An error has no JSON.
fn json_of(outcome: &Result<RunOutcome>) -> Option<Box<RawValue>> {
    match outcome {
        Ok(RunOutcome::NothingToDo(why)) => {
            to_raw_value(&json!({ "ran": false, "message": why })).ok()
        }
        Ok(RunOutcome::Ran(finished)) => to_raw_value(&finished.recorded.as_ref().ok()?.0).ok(),
        Err(error) => to_raw_value(&Refused::of(error)?).ok(),
    }
}

/// Tells people what became of one channel. With `only_trouble`, success and idleness go unsaid.
fn tell(served: Served, ui: Ui, only_trouble: bool) {
    let routine = Ui {
        quiet: ui.quiet || only_trouble,
        ..ui
    };
    let Finished {
        receipt, recorded, ..
    } = match served.outcome {
        Ok(RunOutcome::Ran(finished)) => *finished,
        Ok(RunOutcome::NothingToDo(why)) => return routine.note(why),
        // Cron calls again and again while a channel waits, and would mail each refusal.
        Err(error) if error.refusal.is_some() && (ui.quiet || ui.json) => return,
        Err(error) => return ui.error(&error),
    };
    let Receipt {
        channel,
        run,
        status,
        ..
    } = &receipt;
    let flag = format!("--channel {}", shell_word(channel));
    let (stored, follow_up) = match recorded {
        Ok(recorded) => recorded,
        Err(error) => {
            let what = if receipt.work_is_done() {
                "the work succeeded, so do not rerun it"
            } else {
                "the work did not succeed"
            };
            let record = format!(
                "kittyclaw receipt write {flag} --run {} --status {status}",
                shell_word(run)
            );
            let unwritten = Error::new(format!("{what}; but its receipt could not be written"));
            return ui.error(
                &unwritten
                    .details([error.message])
                    .hint(format!("mend that, then run `{record}`")),
            );
        }
    };

    let (attempt, took) = (
        receipt.attempt.unwrap_or(1),
        Span::millis(receipt.timing.duration_ms.unwrap_or(0)),
    );
    let why = receipt
        .notes
        .message
        .as_ref()
        .map(|message| format!(": {message}"))
        .unwrap_or_default();
    let summary = format!("{channel}: {status} after {took} (run {run}, attempt {attempt}){why}");
    if receipt.is_success() {
        routine.note(summary)
    } else {
        ui.warn(summary)
    }

    match (follow_up, served.retry_log) {
        (FollowUp::Blocked(why), _) => ui.warn_of(
            &Error::new(format!("{channel} is now blocked: {why}")).hint(format!(
                "mend the cause, then run `kittyclaw retry reset {flag}`"
            )),
        ),
        (FollowUp::Armed { due, .. }, Some(Ok(log))) => ui.note(format!(
            "retrying in {}; its output goes to {}",
            due - stored.record.at,
            log.display()
        )),
        (_, Some(Err(error))) => ui.warn_of(&error),
        (FollowUp::Nothing | FollowUp::Armed { .. }, _) => {}
    }
}
