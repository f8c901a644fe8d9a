//! `kittyclaw receipt`

mod audit;
mod consume;
mod import;
mod list;
mod show;
mod void;
mod write;

pub use write::{WorkFlags, WriteArgs};

use super::{Exit, Ui};
use crate::error::Result;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum ReceiptCommand {
    Write(WriteArgs),
    List(list::ListArgs),
    Show(show::ShowArgs),
    Void(void::VoidArgs),
    Consume(consume::ConsumeArgs),
    Audit(audit::AuditArgs),
    Import(import::ImportArgs),
}

impl ReceiptCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        match self {
            Self::Write(command) => command.run(workspace, ui),
            Self::List(command) => command.run(workspace, ui),
            Self::Show(command) => command.run(workspace, ui),
            Self::Void(command) => command.run(workspace, ui),
            Self::Consume(command) => command.run(workspace, ui),
            Self::Audit(command) => command.run(workspace, ui),
            Self::Import(command) => command.run(workspace, ui),
        }
    }
}
