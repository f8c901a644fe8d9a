//! `kittyclaw init`

use std::path::PathBuf;

use super::{Exit, Ui};
use crate::error::Result;
use crate::overview::init;
use crate::overview::text;
use crate::sys::terminal::Text;
use crate::workspace::Workspace;

/// Write a kittyclaw.toml fitted to this repository, and print the crontab line
///
/// It never replaces one, and it marks what it guessed. A channel's rhythm and targets come from the journal.
///
/// A queue is a tracked file or folder that is named like one, or that a scheduled workflow or its script names, but
/// never a log of sent posts. Fields go by their usual names. Its last 500 commits, or fewer if it is large, show
/// what each status means, and whether a second file lists what was sent. Slots come from the workflow's cron lines,
/// unless those only poll, or else from the labels. The zone comes from the labels' offsets, the bot's own words, or
/// when rows go out. Dates are read in the order that fits them all; if both do, it asks.
///
/// Of `order`, `expire_after`, `per_slot` and `undated`, it takes the simplest that `queue replay` agrees with best:
/// a further setting must gain a twentieth of the sends, or explain them all. `max_length` is the network's.
/// `alternation` is on if the rows keep three text-only posts apart, and `sync` for a bot on GitHub Actions that has
/// a remote.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw init\n  kittyclaw init --file social/queue.json --dry-run"
)]
pub struct InitArgs {
    /// The queue's file or folder [default: look for one among the tracked files]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl InitArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let result = init::init(workspace, self.file.as_deref(), self.dry_run)?;
        if self.dry_run {
            ui.show(&result, || Text::default().lines(result.config.lines()))?;
            if !ui.json && !ui.quiet {
                ui.aside(&text::init::fit(&result));
            }
            return Ok(Exit::OK);
        }
        ui.confirm(&result, || text::init::written(&result));
        Ok(Exit::OK)
    }
}
