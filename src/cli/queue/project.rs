//! `kittyclaw queue project`

use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::Chosen;
use crate::queue::text::projection::{self, Clocks};

/// Show when each row will really go out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue project")]
pub struct ProjectArgs;

impl ProjectArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let queue = &chosen.queue;
        queue.require_slots()?;
        let loaded = chosen.read()?;
        let projected = loaded.situation(queue).project();
        let clocks = Clocks::of_all(&projected);
        ui.show(&clocks, || projection::render(&clocks, &projected))?;
        Ok(Exit::OK)
    }
}
