//! `kittyclaw init`

use std::path::PathBuf;

use super::{Exit, Ui};
use crate::error::Result;
use crate::overview::init::{self, QueueFile};
use crate::overview::text;
use crate::sys::terminal::Text;
use crate::workspace::Workspace;

/// Write a kittyclaw.toml fitted to this repository, and print the crontab line
///
/// It never replaces one, and it marks what it guessed. A channel's rhythm and targets come from the journal.
///
/// The queue is the tracked file or folder whose history shows rows being sent. Failing that, it is the only one whose
/// rows have a text and a date or status, and that is named like a queue or by a scheduled workflow; or a lone file
/// with a name such as "queue", unless it is a bare list of strings. Otherwise init lists the candidates, writes
/// nothing and exits 3. A log of sent posts is never taken.
///
/// Fields go by their usual names, or else by what they hold. The last 500 commits, or fewer for a large file, show
/// what each status means, and whether a second file lists what was sent. Slots come from the workflow's cron lines,
/// unless those only poll, or else from the labels. The zone comes from the labels' offsets, the bot's own words, or
/// when rows go out. Dates are read in the order that fits them all; if both do, it asks.
///
/// Of `order`, `expire_after`, `per_slot` and `undated`, it takes the simplest that `queue replay` agrees with best:
/// a further setting must gain a twentieth of the sends, or explain them all. `max_length` is the network's.
/// `alternation` is on if the rows keep three text-only posts apart, and `sync` for a bot on GitHub Actions that has
/// a remote. Slots, `per_slot` and `expire_after` are marked unsure unless the history pins them down.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw init\n  kittyclaw init --file social/queue.json --dry-run"
)]
pub struct InitArgs {
    /// The queue's file or folder [default: look for one among the tracked files]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Look for no queue
    #[arg(long, conflicts_with = "file")]
    no_queue: bool,
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl InitArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let file = match &self.file {
            Some(path) => QueueFile::At(path),
            None if self.no_queue => QueueFile::Absent,
            None => QueueFile::Unknown,
        };
        let result = init::init(workspace, file, self.dry_run)?;
        if self.dry_run {
            ui.show(&result, || Text::default().lines(result.config.lines()))?;
            if !ui.json && !ui.quiet {
                ui.aside(&text::init::findings(&result));
            }
            return Ok(Exit::OK);
        }
        ui.confirm(&result, || text::init::written(&result));
        Ok(Exit::OK)
    }
}
