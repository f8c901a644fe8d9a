//! `kittyclaw queue restore`

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::rewrite::Rewrite;

/// Bring back the post that news displaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue restore p41")]
pub struct RestoreArgs {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: DryRunFlag,
}

impl RestoreArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        self.mode
            .carry_out(selected, ui, &Rewrite::Restore(&self.row), |outcome| {
                outcome.single("restored")
            })
    }
}
