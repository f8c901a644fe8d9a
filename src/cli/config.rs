//! `kittyclaw config`, which is mostly reached as `kittyclaw help config`.

use super::Exit;
use super::ui::Ui;
use crate::error::Result;
use crate::workspace::text::keys;

/// List the keys of kittyclaw.toml, with their defaults
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw config", after_long_help = keys::listing().as_str().to_owned())]
pub struct ConfigArgs {}

impl ConfigArgs {
    pub fn run(self, ui: Ui) -> Result<Exit> {
        ui.show(&keys::all(), keys::listing)?;
        Ok(Exit::OK)
    }
}
