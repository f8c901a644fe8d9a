//! `kittyclaw queue drop`

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::rewrite::Rewrite;

/// Remove a row
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue drop @3")]
pub struct DropArgs {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: DryRunFlag,
}

impl DropArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        self.mode
            .carry_out(selected, ui, &Rewrite::Drop(&self.row), |outcome| {
                outcome.single("dropped")
            })
    }
}
