//! `kittyclaw receipt import`

use std::path::PathBuf;

use crate::cli::{Exit, Ui, values};
use crate::deploy::import::Pattern;
use crate::deploy::receipt::import::{self, ImportRequest};
use crate::deploy::text::import as text;
use crate::error::Result;
use crate::model::ChannelName;
use crate::workspace::Workspace;

/// Fold older logs into the journal, keeping their times
///
/// A log is JSON Lines, a JSON array (alone, or as an object's only list), CSV or TSV with a header, or plain text
/// with --pattern. Each line becomes a receipt, which keeps up to 60 KiB of it in `original`. A line that was
/// imported before, or whose run is recorded, is a duplicate. Unreadable lines are listed and the rest are imported;
/// the exit code is then 1, as it is if every line is skipped.
///
/// The time is in the one field named at, ts, time, timestamp, date, datetime, deployedAt, createdAt, finishedAt or
/// completedAt, in any case style, or in date and time together. ISO, RFC 2822, epoch and Python logging's times are
/// read as they are.
///
/// Success is never guessed. In any letter case, `success` and `cancelled` mean what they say, and failure, failed,
/// fail, error and false are failures. Any other status is unreadable, unless --success or --assume-success explains
/// it. With --success, some line must be one. With --assume-success, a line is unreadable if a field suggests a
/// failure, as `"ok": false`, `"exit_code": 1` and any status but a plainly good one, such as ok or done, do.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw receipt import --worktrees logs/deploy.jsonl --dry-run\n  \
    kittyclaw receipt import old.jsonl --time-field finished --status-field result --success ok\n  \
        kittyclaw receipt import revisions.log --pattern 'release (?<time>[0-9]+) by' --assume-success"
)]
pub struct ImportArgs {
    /// Logs to read, or - for standard input [default: kittyclaw/daily-deploy-success.jsonl in the git directory]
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
    /// How the time is written, in strftime's terms, such as %m/%d/%y [default: any usual way]
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The zone of a time that has no offset [default: the channel's, else UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<crate::time::Zone>,
    /// The field that holds the commit, as a dotted path [default: commit or sha]
    #[arg(long, value_name = "PATH")]
    commit_field: Option<String>,
    /// The field that holds the status
    #[arg(long, value_name = "K", default_value = "status")]
    status_field: String,
    /// A status that means success, so that any other is a failure; repeatable
    #[arg(long, value_name = "VALUE", value_parser = values::name::<String>)]
    success: Vec<String>,
    /// Take a line for a success unless any of its fields suggests otherwise
    #[arg(long, conflicts_with = "success")]
    assume_success: bool,
    /// Read only the lines whose field has this value; repeatable
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = values::pair)]
    conditions: Vec<(String, String)>,
    /// Read the lines of plain text that match, by the groups named time, status, commit and run
    #[arg(
        long,
        value_name = "REGEX",
        conflicts_with = "time_field",
        allow_hyphen_values = true
    )]
    pattern: Option<Pattern>,
    /// Say what would be imported, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl ImportArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let dry_run = self.dry_run;
        let request = ImportRequest {
            files: self.files,
            worktrees: self.worktrees,
            channel: self.channel,
            time_field: self.time_field,
            time_format: self.time_format,
            zone: self.timezone,
            commit_field: self.commit_field,
            status_field: self.status_field,
            success: self.success,
            assume_success: self.assume_success,
            conditions: self.conditions,
            pattern: self.pattern,
            dry_run,
        };
        let done = import::import(workspace, &request, ui.counting("importing"))?;
        for warning in text::unreadable(&done) {
            ui.warn(warning);
        }
        let has_missed =
            done.skipped > Some(0) && done.imported + done.duplicates + done.unreadable.len() == 0;
        if has_missed {
            ui.warn("no line matches --where or --pattern");
        }
        ui.confirm(&done, || text::summary(&done, dry_run));
        Ok(Exit::WARN.unless(done.unreadable.is_empty() && !has_missed))
    }
}
