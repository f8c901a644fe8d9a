//! `kittyclaw receipt import`

use std::path::PathBuf;

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::ops::Workspace;
use crate::ops::receipt::import::{self, ImportRequest};
use crate::sys::text::count;
use crate::views::terminal::Text;

/// Fold older JSON Lines logs into the journal, keeping their times
///
/// A line that is imported twice is one receipt. Unreadable lines are listed, and the exit code is then 1.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw receipt import --worktrees logs/deploy.jsonl --dry-run\n  \
    kittyclaw receipt import old.jsonl --time-field finished --status-field result --success ok"
)]
pub struct ImportArgs {
    /// Logs to read [default: kittyclaw/daily-deploy-success.jsonl in the git directory]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read this path in every worktree that has it
    #[arg(long, value_name = "RELATIVE-PATH")]
    worktrees: Option<PathBuf>,
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// The field that holds the time [default: the only one with a usual name]
    #[arg(long, value_name = "K")]
    time_field: Option<String>,
    /// The field that holds the status
    #[arg(long, value_name = "K", default_value = "status")]
    status_field: String,
    /// A status that means success, so that any other is a failure; repeatable
    #[arg(long, value_name = "VALUE", value_parser = values::name::<String>)]
    success: Vec<String>,
    /// Take a line for a success unless its status suggests otherwise, as `failed` and `timeout` do
    #[arg(long, conflicts_with = "success")]
    assume_success: bool,
    /// Say what would be imported, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl ImportArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            files,
            worktrees,
            channel,
            time_field,
            status_field,
            success,
            assume_success,
            dry_run,
        } = self;
        let request = ImportRequest {
            files,
            worktrees,
            channel,
            time_field,
            status_field,
            success,
            assume_success,
            dry_run,
        };
        let done = import::import(
            workspace,
            &request,
            ui.measuring("reading {wide_bar} {pos}/{len}"),
        )?;
        for bad in &done.unreadable {
            ui.warn(format!("{}:{}: {}", bad.file, bad.line, bad.message));
        }
        ui.confirm(&done, || {
            let verb = if dry_run { "would import" } else { "imported" };
            let (receipts, files) = (count(done.imported, "receipt"), count(done.files, "file"));
            let (duplicates, unreadable) =
                (count(done.duplicates, "duplicate"), done.unreadable.len());
            Text::of(format!(
                "{verb} {receipts} to {} from {files}; {duplicates}, {unreadable} unreadable",
                done.channel
            ))
        });
        Ok(Exit::WARN.unless(done.unreadable.is_empty()))
    }
}
