//! `kittyclaw rollback`

use std::ffi::OsString;

use super::progress::reporting;
use super::run::ReasonFlags;
use super::{Exit, Ui, values};
use crate::deploy::conclusion::REFUSED;
use crate::deploy::receipt::WorkRequest;
use crate::deploy::run::{self, RunRequest, Source, rollback};
use crate::deploy::text::rollback as text;
use crate::error::Result;
use crate::model::{ChannelName, RunId, Target};
use crate::watchdog::deliver::announce_deploys;
use crate::workspace::Workspace;

/// Deploy the last good commit again, and keep the bad change out until it is mended
///
/// That is the last clean release whose files differ from the latest deploy's. The worktree is switched to it, and stays
/// there unless the channel has `switch_back`. A second rollback does nothing; --to goes further. The exit codes are
/// those of `run`.
///
/// `run` then refuses a commit that carries what was taken away, until a later one reverts that, or names it in a
/// `Fixes:` trailer. Commit that on the branch: `git switch -` goes back to it. While the worktree stays parked, no other
/// channel may bring the change back into it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw rollback --dry-run\n  kittyclaw rollback --channel site --message 'checkout is broken'"
)]
pub struct RollbackArgs {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// An id for this rollback, so that a repeat does nothing even after later deploys [default: a fresh one]
    #[arg(long, value_name = "ID", value_parser = values::name::<RunId>)]
    run: Option<RunId>,
    /// Only this target; repeatable
    #[arg(long, value_name = "NAME[=URL]", value_parser = values::target)]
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
                run: self.run,
                targets: self.target,
                ..WorkRequest::default()
            },
            source: self.to.map_or(Source::Worktree, Source::Commit),
            message: self.reason.message,
            overrides: self.reason.overrides,
            offline: self.offline || self.dry_run,
            command: self.command,
            divert_output: ui.json,
            ..RunRequest::default()
        };
        if !self.dry_run {
            return reporting(ui, false, |report| {
                run::roll_back(workspace, &request, announce_deploys, report)
            });
        }
        let plan = rollback::plan(workspace, &request)?;
        if let Some(why) = &plan.nothing_to_do {
            ui.note(why);
        }
        let all = plan.runs;
        for planned in &all {
            if let Some(refusal) = planned.refusal(workspace)? {
                ui.note(text::headline("would roll back", planned));
                ui.aside(&text::leaving(planned));
                super::progress::refuse(ui, &refusal);
                return Ok(Exit(REFUSED));
            }
        }
        ui.show(&all, || text::dry_run(&all))?;
        Ok(Exit::OK)
    }
}
