//! `kittyclaw queue horizon`

use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::text::horizon;
use crate::queue::{SelectedQueue, measure};

/// Count each coming day's posts against its slots; exits 1 if any are short
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue horizon --until 2026-09-13")]
pub struct HorizonArgs {
    /// The last day to count [default: a week from today]
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
}

impl HorizonArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let horizon = measure::horizon(selected, self.until.as_deref())?;
        ui.show(&horizon, || horizon::render(&horizon))?;
        Ok(Exit::WARN.unless(horizon.short == 0))
    }
}
