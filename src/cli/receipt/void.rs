//! `kittyclaw receipt void`

use crate::cli::{Exit, Ui};
use crate::deploy::receipt::void;
use crate::deploy::text::receipt as text;
use crate::error::Result;
use crate::workspace::Workspace;

/// Withdraw a receipt, by appending a record that says so
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw receipt void 3f9a1c --message 'deployed to staging by mistake'"
)]
pub struct VoidArgs {
    /// The start of the receipt's id
    #[arg(value_name = "ID-PREFIX")]
    prefix: String,
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

impl VoidArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let written = void::void(workspace, &self.prefix, self.message.as_deref())?;
        ui.confirm(&written.stored, || text::voided(&self.prefix, &written));

        Ok(Exit::OK)
    }
}
