//! `kittyclaw run|rollback`

use std::ffi::OsString;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::receipt::WorkFlags;
use super::ui::Refused;
use super::{Exit, Ui, values};
use crate::deploy::conclusion::REFUSED;
use crate::deploy::receipt::WorkRequest;
use crate::deploy::run::rollback::{self, PlannedRollback};
use crate::deploy::run::{
    self, Finished, FollowUp, Progress, RunOutcome, RunRequest, Served, Source,
};
use crate::error::{Error, Result};
use crate::model::{ChannelName, Override, Receipt, RecordId, Target};
use crate::sys::terminal::Text;
use crate::sys::text::{count, shell_word};
use crate::time::Span;
use crate::watchdog::deliver::announce_deploys;
use crate::watchdog::rules::Health;
use crate::workspace::Workspace;

/// Run a deploy under the retry cap, and record how it ended
///
/// Exits with the command's own code, or 1 if that is 74 or 75; 124 timed out; 126 or 127 could not start; 2 a probe, step or
/// dependency check failed; 3 usage or config; 75 refused, and nothing ran; 74 the work succeeded
/// but its receipt could not be written.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw run --if-due --quiet\n  kittyclaw run --channel production --from staging\n  \
    kittyclaw run --channel daily --retry --probe https://example.com/ -- ./deploy.sh"
)]
pub struct RunArgs {
    #[command(flatten)]
    work: WorkFlags,
    /// Do nothing if the current slot, or max_age, has its success; with no default channel, run each that is due
    #[arg(long)]
    if_due: bool,
    /// Do nothing if the channel's paths are the same as in the live commit; with no channel, run each that has changed
    #[arg(long)]
    if_changed: bool,
    /// Deploy this commit, from a temporary worktree [default: the worktree as it is]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Deploy the commit that is live on this channel, from a temporary worktree
    #[arg(long, value_name = "CHANNEL", conflicts_with = "commit")]
    from: Option<ChannelName>,
    #[command(flatten)]
    reason: ReasonFlags,
    /// After a failure, leave a process behind to try again
    #[arg(long)]
    retry: bool,
    /// Print the command's output only if it fails, and otherwise nothing
    #[arg(long)]
    output_on_failure: bool,
    /// Go on even if the remote cannot be reached, in a clone that would otherwise refuse
    #[arg(long, conflicts_with_all = ["if_due", "if_changed"])]
    offline: bool,
    /// If another run of the channel is going, wait this long for it to end, then decide again
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
    /// For a scheduled job: exit 0, not 75, when refused only until a run, a backoff, a freeze or a soak ends
    #[arg(long)]
    waiting_ok: bool,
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

// The flags that `run` and `rollback` share.
#[derive(clap::Args)]
struct ReasonFlags {
    /// Why, for the receipt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = values::name::<String>)]
    message: Option<String>,
    /// For a person: let this one run past a refusal, on the record; repeatable
    #[arg(long = "override", value_name = "REFUSAL", requires = "message")]
    overrides: Vec<Override>,
}

/// Deploy the last good commit again, and refuse the bad one from then on
///
/// That is the one before the live commit or, if the latest attempt failed, the live one. The channel's command
/// runs in a temporary worktree. The exit codes are those of `run`.
///
/// `run --if-due` and `--if-changed` then wait for a plain `run`, which takes any other commit to be the fix. So revert
/// or mend the bad change first.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw rollback --dry-run\n  kittyclaw rollback --channel site --message 'checkout is broken'"
)]
pub struct RollbackArgs {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// Only this target; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::target)]
    target: Vec<Target>,
    /// The commit to go back to [default: the last good one]
    #[arg(long, value_name = "REV")]
    to: Option<String>,
    #[command(flatten)]
    reason: ReasonFlags,
    /// Show what would leave, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on even if the remote cannot be reached
    #[arg(long)]
    offline: bool,
    /// The command; no shell reads it [default: the channel's]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl RollbackArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let request = RunRequest {
            work: WorkRequest {
                channel: self.channel,
                targets: self.target,
                ..WorkRequest::default()
            },
            source: self.to.map_or(Source::Worktree, Source::Commit),
            message: self.reason.message,
            overrides: self.reason.overrides,
            offline: self.offline || self.dry_run,
            command: self.command,
            ..RunRequest::default()
        };
        if !self.dry_run {
            return reporting(ui, false, |report| {
                run::roll_back(workspace, &request, announce_deploys, report)
            });
        }
        let all = rollback::plan(workspace, &request)?;
        for planned in &all {
            if let Some(refusal) = planned.refusal(workspace)? {
                ui.note(headline("would roll back", planned));
                ui.aside(&leaving(planned));
                ui.error(&refusal);
                return Ok(Exit(REFUSED));
            }
        }
        let describe = |text: Text, planned| {
            text.line(headline("would roll back", planned))
                .then(leaving(planned))
        };
        ui.show(&all, || all.iter().fold(Text::default(), describe))?;
        Ok(Exit::OK)
    }
}

fn headline(
    verb: &str,
    PlannedRollback {
        channel,
        targets,
        to,
        leaving,
        unknown,
        ..
    }: &PlannedRollback,
) -> String {
    let targets = if targets.is_empty() {
        String::new()
    } else {
        format!(" ({})", targets.join(", "))
    };
    let effect = match (unknown, leaving.len()) {
        (Some(why), _) => format!("; what leaves is unknown, since {why}"),
        (None, 0) => String::new(),
        (None, commits) => format!(", which takes {} away:", count(commits, "commit")),
    };
    format!("{verb} {channel}{targets} to {to:.10}{effect}")
}

fn leaving(planned: &PlannedRollback) -> Text {
    Text::default().lines(planned.leaving.iter().map(|commit| format!("  {commit}")))
}

/// Makes a call, and reports its progress. With `only_trouble`, success and idleness go unsaid.
fn reporting(
    ui: Ui,
    only_trouble: bool,
    call: impl FnOnce(&mut dyn FnMut(Progress<'_>)) -> Result<u8>,
) -> Result<Exit> {
    let (mut results, mut lines) = (Vec::new(), Vec::new());
    let mut show = |progress: Progress<'_>| match progress {
        Progress::RollingBack(planned) if !ui.quiet => {
            ui.note(headline("rolling back", planned));
            ui.aside(&leaving(planned));
        }
        Progress::RollingBack(_) => {}
        // The run has failed, so whoever hears of that must hear how its rollback went.
        Progress::RolledBack(served) => tell(
            served,
            Ui {
                json: false,
                quiet: false,
            },
            false,
        ),
        Progress::Served(served) => {
            let result = json_of(&served.outcome);
            match &served.one_of_several {
                Some(channel) => results
                    .push(json!({ "channel": channel, "exitCode": served.exit, "result": result })),
                None => result
                    .iter()
                    .for_each(|result| ui.confirm(result, Text::default)),
            }
            tell(served, ui, only_trouble);
        }
    };
    let exit = call(&mut |progress| {
        if let Progress::Served(served) | Progress::RolledBack(served) = &progress {
            lines.push(summary(served));
        }
        show(progress)
    })?;
    super::github::report("run", lines);
    if !results.is_empty() {
        ui.confirm(&results, Text::default);
    }
    Ok(Exit(exit))
}

impl RunArgs {
    pub fn run(self, workspace: Workspace, ui: Ui) -> Result<Exit> {
        let request = RunRequest {
            work: self.work.into(),
            if_due: self.if_due,
            if_changed: self.if_changed,
            source: self
                .commit
                .map(Source::Commit)
                .or(self.from.map(Source::LiveOn))
                .unwrap_or_default(),
            rollback: None,
            overrides: self.reason.overrides,
            message: self.reason.message,
            retry: self.retry,
            output_on_failure: self.output_on_failure,
            offline: self.offline,
            wait: self.wait,
            waiting_ok: self.waiting_ok,
            timeout: self.timeout,
            armed_by: self.armed_by,
            command: self.command,
        };
        reporting(ui, self.output_on_failure, |report| {
            run::run(workspace, &request, announce_deploys, report)
        })
    }
}

/// One line on one channel, for a CI job's page.
fn summary(served: &Served) -> (Health, String) {
    let health = if served.exit == 0 {
        Health::Ok
    } else {
        Health::Alert
    };
    match &served.outcome {
        Ok(RunOutcome::NothingToDo(why)) => (health, why.clone()),
        Ok(RunOutcome::Ran(finished)) if finished.recorded.is_ok() => {
            (health, describe(&finished.receipt))
        }
        Ok(RunOutcome::Ran(finished)) => (
            health,
            format!(
                "{}; its receipt could not be written",
                describe(&finished.receipt)
            ),
        ),
        Err(Error {
            refusal: Some(reason),
            message,
            ..
        }) => (
            health.max(Health::Warn),
            format!("refused ({reason}): {message}"),
        ),
        Err(error) => (health, error.message.clone()),
    }
}

/// How an attempt ended.
fn describe(receipt: &Receipt) -> String {
    let Receipt {
        channel,
        run,
        status,
        ..
    } = receipt;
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
    let what = if receipt.work.rollback.is_some() {
        "rollback "
    } else {
        ""
    };
    format!("{channel}: {what}{status} after {took} (run {run}, attempt {attempt}){why}")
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
    let summary = describe(&receipt);
    if receipt.is_success() {
        routine.note(summary)
    } else {
        ui.warn(summary)
    }

    match (follow_up, served.retry_log) {
        (FollowUp::Blocked(why), _) => ui.warn_of(
            &Error::new(format!("{channel} is now blocked: {why}")).hint(format!(
                "stop, and ask a person to mend the cause; `kittyclaw retry reset {flag}` is theirs to run"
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
