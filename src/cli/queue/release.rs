//! `kittyclaw queue release`

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::queue::text::sending as text;
use crate::queue::{SelectedQueue, release};

/// Offer a row again, after a job that left no result or after max_failures
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw queue release p41\n  kittyclaw queue release --all")]
pub struct ReleaseArgs {
    /// The row's id
    #[arg(value_parser = values::name::<String>, allow_hyphen_values = true, required_unless_present = "all")]
    id: Option<String>,
    /// Every row that is set aside for failing; not those that may have been posted
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Only on this one of the queue's targets
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
}

impl ReleaseArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let target = self.target.as_deref();
        if let Some(id) = &self.id {
            let outcome = release::release(selected, id, target)?;
            ui.confirm(&outcome, || text::released(id, &outcome));
            return Ok(Exit::OK);
        }
        let outcome = release::release_all(selected, target)?;
        ui.confirm(&outcome, || text::all_released(&outcome));
        if let [first, others @ ..] = &outcome.unknown[..] {
            selected
                .workspace
                .warn(text::not_released(&selected.queue, first, others.len()));
        }
        Ok(Exit::OK)
    }
}
