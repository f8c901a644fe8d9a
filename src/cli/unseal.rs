//! `kittyclaw unseal`

use super::Exit;
use super::ui::Ui;
use crate::error::Result;
use crate::workspace::text::guards as text;
use crate::workspace::{Workspace, seal};

/// End the seal, and forget its keys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw unseal --key ~/.ssh/id_ed25519")]
pub struct UnsealArgs;

impl UnsealArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = seal::unseal(workspace)?;
        ui.confirm(&outcome, || text::seal(&outcome));
        Ok(Exit::OK)
    }
}
