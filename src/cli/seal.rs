//! `kittyclaw seal`

use std::path::PathBuf;

use super::Exit;
use super::ui::Ui;
use crate::error::Result;
use crate::workspace::text::guards as text;
use crate::workspace::{Workspace, seal};

/// Sign the guarding part of the config, so that loosening a guard takes a trusted key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw seal --key ~/.ssh/id_ed25519 --trust spare.pub")]
pub struct SealArgs {
    /// Also trust the public keys in this file; repeatable
    #[arg(long, value_name = "FILE")]
    trust: Vec<PathBuf>,
}

impl SealArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = seal::seal(workspace, &self.trust)?;
        ui.confirm(&outcome, || text::seal(&outcome));
        Ok(Exit::OK)
    }
}
