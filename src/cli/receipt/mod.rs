//! `kittyclaw receipt`

mod evidence;
mod import;
mod lookup;
mod write;

pub use write::Work;

use super::{Context, Exit};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Write(write::Write),
    List(lookup::List),
    Show(lookup::Show),
    Void(lookup::Void),
    Consume(evidence::Consume),
    Audit(evidence::Audit),
    Import(import::Import),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Write(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Show(command) => command.run(context),
            Self::Void(command) => command.run(context),
            Self::Consume(command) => command.run(context),
            Self::Audit(command) => command.run(context),
            Self::Import(command) => command.run(context),
        }
    }
}
