//! `kittyclaw queue next`

use std::path::PathBuf;

use crate::cli::{Exit, Ui};
use crate::error::{Context, Result};
use crate::queue::text::sending as text;
use crate::queue::{SelectedQueue, next};
use crate::sys::terminal::Text;

/// Print the row to send now; exits 1 if none is ready
///
/// With `sync`, no other clone is given that row for the queue's `timeout`.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw queue next --json\n  kittyclaw queue next --output /tmp/post.json"
)]
pub struct NextArgs {
    /// Write the JSON to FILE, and print only the id
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl NextArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let Some(offer) = next::next(selected)? else {
            ui.show(&(), Text::default)?;
            ui.note("no row is ready");
            return Ok(Exit::WARN);
        };
        if let Some(path) = &self.output {
            let json = serde_json::to_vec(&offer).context(|| "cannot encode the row")?;
            std::fs::write(path, json).context(|| format!("cannot write {}", path.display()))?;
        }
        if self.output.is_some() && !ui.json {
            ui.raw(format!("{}\n", offer.id).as_bytes())?;
        } else {
            ui.show(&offer, || text::offered(&offer))?;
        }
        Ok(Exit::OK)
    }
}
