//! What became of a run.

use std::path::Path;

use crate::config::Channel;
use crate::deploy::run::{ChannelOutcome, RunOutcome};
use crate::error::{Error, Refusal};
use crate::git::Head;
use crate::model::{ChannelName, Receipt};
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::shell_word;
use crate::time::Span;

/// How an attempt ended.
pub fn attempt(receipt: &Receipt) -> String {
    let Receipt {
        channel,
        run,
        status,
        ..
    } = receipt;
    let attempt = receipt.attempt.unwrap_or(1);
    let took = Span::millis(receipt.timing.duration_ms.unwrap_or(0));
    let why = match &receipt.notes.message {
        Some(message) => format!(": {message}"),
        None => String::new(),
    };
    let what = if receipt.work.rollback.is_some() {
        "rollback "
    } else {
        ""
    };
    format!("{channel}: {what}{status} after {took} (run {run}, attempt {attempt}){why}")
}

/// One line on one channel, for a CI job's page.
pub fn summary(ended: &ChannelOutcome) -> String {
    match &ended.outcome {
        Ok(RunOutcome::NothingToDo(why) | RunOutcome::Withdrawn { why, .. }) => why.clone(),
        Ok(RunOutcome::Ran(finished)) if finished.recorded.is_ok() => attempt(&finished.receipt),
        Ok(RunOutcome::Ran(finished)) => format!(
            "{}; its receipt could not be written",
            attempt(&finished.receipt)
        ),
        Err(error) => match error.refusal {
            Some(reason) => format!("refused ({reason}): {}", error.message),
            None => error.message.clone(),
        },
    }
}

/// Says that `receipt` could not be written, and how to write it by hand.
pub fn unwritten(receipt: &Receipt, cause: Error) -> Error {
    let what = if receipt.work_is_done() {
        "the work succeeded, so do not rerun it"
    } else {
        "the work did not succeed"
    };
    let command = format!(
        "kittyclaw receipt write --channel {} --run {} --status {}",
        shell_word(&receipt.channel),
        shell_word(&receipt.run),
        receipt.status
    );
    Error::new(format!("{what}; but its receipt could not be written"))
        .details([cause.message])
        .hint(format!("mend that, then run `{command}`"))
}

pub fn blocked(channel: &ChannelName, why: impl std::fmt::Display) -> Error {
    Error::new(format!("{channel} is now blocked: {why}")).hint(format!(
        "stop, and ask a person to mend the cause; `kittyclaw retry reset --channel {}` is theirs to run",
        shell_word(channel)
    ))
}

pub fn retrying(delay: Span, log: &Path) -> String {
    format!("retrying in {delay}; its output goes to {}", log.display())
}

/// How a parked worktree can get back to its branch.
#[derive(Clone, Copy)]
pub struct WaysBack {
    pub can_pull: bool,
    pub can_switch: bool,
}

/// Says that the worktree is parked at `commit`, and how it gets back to `left`. `parked_by` is the channel that did it.
pub fn parked(
    commit: &str,
    left: &Head,
    parked_by: Option<(&str, &Channel)>,
    ways: WaysBack,
) -> String {
    let arguments = match parked_by {
        Some((name, channel)) if channel.command.is_empty() => {
            format!(" --channel {} -- COMMAND", shell_word(name))
        }
        Some((name, _)) => format!(" --channel {}", shell_word(name)),
        None => String::new(),
    };
    let work = if ways.can_switch {
        "run `git switch -`"
    } else {
        "go to the worktree that is on it"
    };
    let ways = match left {
        Head::Branch(name) if ways.can_pull => format!(
            "once {name} may ship, deploy it with `kittyclaw run --pull{arguments}`; to work on {name}, {work}"
        ),
        Head::Branch(name) => format!(
            "to work on {name}, {work}; once {name} may ship, deploy it with `kittyclaw run{arguments}` (with a remote, `run --pull`)"
        ),
        Head::Detached(_) => format!("to go back to {left}, run `git switch --detach -`"),
    };
    format!("this worktree is parked at {commit:.10}, since it may be what is served; {ways}")
}

/// The flag that lets a person past `refusal`. Agents read hints too, so it is shown only on a terminal.
pub fn how_to_override(refusal: Refusal) -> Text {
    let hint = format!("if that is for you to decide, add `--override {refusal} --message WHY`");
    Text::default().tagged(Tone::Strong, "hint: ", hint)
}
