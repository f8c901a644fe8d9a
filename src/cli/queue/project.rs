//! `kittyclaw queue project`

use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::text::projection::{self, RowTimes};

/// Show when each row will really go out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue project")]
pub struct ProjectArgs;

impl ProjectArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let queue = &selected.queue;
        queue.require_slots()?;
        let loaded = selected.read()?;
        let projected = loaded.state(queue).project();
        let times = RowTimes::of_all(&projected);
        ui.show(&times, || projection::render(&times, &projected))?;
        Ok(Exit::OK)
    }
}
