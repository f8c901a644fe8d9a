//! `kittyclaw run`

use std::ffi::OsString;

use super::progress::reporting;
use super::receipt::WorkFlags;
use super::{Exit, Ui, values};
use crate::deploy::run::{self, RunRequest, Source};
use crate::error::Result;
use crate::model::{ChannelName, Override, RecordId};
use crate::time::Span;
use crate::watchdog::deliver::announce_deploys;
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
    /// Fetch the branch's upstream and deploy its tip; the files move only if that commit is not refused
    #[arg(long, conflicts_with_all = ["commit", "from", "offline"])]
    pull: bool,
    /// Switch the worktree to this commit, and deploy it [default: the worktree as it is]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Switch the worktree to the newest commit that has passed this channel, and deploy it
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
pub struct ReasonFlags {
    /// Why, for the receipt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = values::name::<String>)]
    pub message: Option<String>,
    /// For a person: let this one run past a refusal, on the record; needs --message; repeatable
    #[arg(long = "override", value_name = "REFUSAL", requires = "message")]
    pub overrides: Vec<Override>,
}

impl RunArgs {
    pub fn run(self, workspace: Workspace, ui: Ui) -> Result<Exit> {
        let request = RunRequest {
            work: self.work.into(),
            if_due: self.if_due,
            if_changed: self.if_changed,
            source: match (self.commit, self.from) {
                (Some(revision), _) => Source::Commit(revision),
                (_, Some(channel)) => Source::PassedOn(channel),
                _ if self.pull => Source::Pull,
                _ => Source::Worktree,
            },
            rollback: None,
            planned_at: None,
            overrides: self.reason.overrides,
            message: self.reason.message,
            retry: self.retry,
            output_on_failure: self.output_on_failure,
            divert_output: ui.json,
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
