//! Where and when `run` and `rollback` report on each channel.

use std::io::IsTerminal;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::ui::Refused;
use super::{Exit, Ui};
use crate::deploy::run::{ChannelOutcome, Finished, FollowUp, Progress, RunOutcome};
use crate::deploy::text;
use crate::error::{Error, Result};
use crate::sys::terminal::Text;
use crate::watchdog::rules::Health;

/// Makes a call, and reports its progress. With `only_trouble`, success and idleness go unsaid.
pub fn reporting(
    ui: Ui,
    only_trouble: bool,
    call: impl FnOnce(&mut dyn FnMut(Progress<'_>)) -> Result<u8>,
) -> Result<Exit> {
    let mut results = Vec::new();
    let mut lines = Vec::new();
    let mut show = |progress: Progress<'_>| match progress {
        Progress::RollingBack(planned) if !ui.quiet => {
            ui.note(text::rollback::headline("rolling back", planned));
            ui.aside(&text::rollback::leaving(planned));
        }
        Progress::RollingBack(_) => {}
        // The run has failed, so whoever hears of that must hear how its rollback went.
        Progress::RolledBack(ended) => tell(
            ended,
            Ui {
                json: false,
                quiet: false,
            },
            false,
        ),
        Progress::Ended(ended) => {
            let result = json_of(&ended.outcome);
            match &ended.one_of_several {
                Some(channel) => results
                    .push(json!({ "channel": channel, "exitCode": ended.exit, "result": result })),
                None => result
                    .iter()
                    .for_each(|result| ui.confirm(result, Text::default)),
            }
            tell(ended, ui, only_trouble);
        }
    };
    let exit = call(&mut |progress| {
        if let Progress::Ended(ended) | Progress::RolledBack(ended) = &progress {
            lines.push((health(ended), text::run::summary(ended)));
        }
        show(progress)
    })?;
    super::github::report("run", lines);
    if !results.is_empty() {
        ui.confirm(&results, Text::default);
    }
    Ok(Exit(exit))
}

fn health(ended: &ChannelOutcome) -> Health {
    match &ended.outcome {
        _ if ended.exit != 0 => Health::Alert,
        Err(error) if error.refusal.is_some() => Health::Warn,
        _ => Health::Ok,
    }
}

/// What `--json` says of one attempt. An error has no JSON.
fn json_of(outcome: &Result<RunOutcome>) -> Option<Box<RawValue>> {
    match outcome {
        Ok(RunOutcome::NothingToDo(why) | RunOutcome::Withdrawn { why, .. }) => {
            to_raw_value(&json!({ "ran": false, "message": why })).ok()
        }
        Ok(RunOutcome::Ran(finished)) => to_raw_value(&finished.recorded.as_ref().ok()?.0).ok(),
        Err(error) => to_raw_value(&Refused::of(error)?).ok(),
    }
}

/// Tells people what became of one channel. With `only_trouble`, success and idleness go unsaid.
fn tell(ended: ChannelOutcome, ui: Ui, only_trouble: bool) {
    let routine = Ui {
        quiet: ui.quiet || only_trouble,
        ..ui
    };
    let Finished {
        receipt, recorded, ..
    } = match ended.outcome {
        Ok(RunOutcome::Ran(finished)) => *finished,
        Ok(RunOutcome::NothingToDo(why)) => return routine.note(why),
        Ok(RunOutcome::Withdrawn { why, .. }) => return ui.warn(why),
        // Cron calls again and again while a channel waits, and would mail each refusal.
        Err(error) if error.refusal.is_some() && (ui.quiet || ui.json) => return,
        Err(error) => return refuse(ui, &error),
    };
    let (stored, follow_up) = match recorded {
        Ok(recorded) => recorded,
        Err(error) => return ui.error(&text::run::unwritten(&receipt, error)),
    };
    if receipt.is_success() {
        routine.note(text::run::attempt(&receipt));
    } else {
        ui.warn(text::run::attempt(&receipt));
    }

    match (follow_up, ended.retry_log) {
        (FollowUp::Blocked(why), _) => ui.warn_of(&text::run::blocked(&receipt.channel, why)),
        (FollowUp::Armed { due, .. }, Some(Ok(log))) => {
            ui.note(text::run::retrying(due - stored.record.at, &log))
        }
        (_, Some(Err(error))) => ui.warn_of(&error),
        (FollowUp::Nothing | FollowUp::Armed { .. }, _) => {}
    }
}

/// Reports an error and, to a person at a terminal, the flag that would lift it.
pub fn refuse(ui: Ui, error: &Error) {
    ui.error(error);
    if let Some(refusal) = error.refusal
        && error.may_override
        && !ui.json
        && std::io::stderr().is_terminal()
    {
        ui.aside(&text::run::how_to_override(refusal));
    }
}
