//! What the planning commands share: `--dry-run`, and carrying out a change.

use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::rewrite::{self, Rewrite};
use crate::queue::text::rewrite::BeforeAndAfter;

#[derive(clap::Args)]
pub struct DryRunFlag {
    /// Show the rows before and after, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl DryRunFlag {
    /// Makes the change, and shows it. `describe` gives the JSON and the last line.
    pub(super) fn carry_out(
        &self,
        selected: &SelectedQueue<'_>,
        ui: Ui,
        change: &Rewrite<'_>,
        describe: impl FnOnce(&BeforeAndAfter<'_>) -> (serde_json::Value, String),
    ) -> Result<Exit> {
        let rewritten = rewrite::rewrite(selected, change, self.dry_run)?;
        let outcome = BeforeAndAfter::of(&rewritten, &selected.queue);

        let (json, summary) = describe(&outcome);
        ui.confirm(&json, || outcome.render(&summary, self.dry_run));
        for warning in &rewritten.plan.warnings {
            ui.warn(warning);
        }
        Ok(Exit::OK)
    }
}
