//! `kittyclaw queue realign`

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::rewrite::Rewrite;

/// Give the rows the coming slots, timely ones first, keeping media alternation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue realign --dry-run")]
pub struct RealignArgs {
    #[command(flatten)]
    mode: DryRunFlag,
}

impl RealignArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        self.mode
            .carry_out(selected, ui, &Rewrite::Realign, |outcome| {
                outcome.realigned()
            })
    }
}
