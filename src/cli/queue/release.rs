//! `kittyclaw queue release`

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::queue::text::sending as text;
use crate::queue::{Chosen, release};

/// Offer a row again, after a job that left no result or after max_failures
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue release p41")]
pub struct ReleaseArgs {
    /// The row's id
    #[arg(value_parser = values::name::<String>, allow_hyphen_values = true)]
    id: String,
    /// Only on this one of the queue's targets
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
}

impl ReleaseArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let outcome = release::release(chosen, &self.id, self.target.as_deref())?;
        ui.confirm(&outcome, || text::released(&self.id, &outcome));
        Ok(Exit::OK)
    }
}
