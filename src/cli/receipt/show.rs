//! `kittyclaw receipt show`

use crate::cli::{Exit, Ui};
use crate::deploy::receipt::lookup;
use crate::deploy::text::lookup as text;
use crate::error::Result;
use crate::model::ChannelName;
use crate::workspace::Workspace;

/// Show a receipt, and the rest of its run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw receipt show r-17")]
pub struct ShowArgs {
    /// The start of a receipt's or a step's id, or a run id
    #[arg(value_name = "ID-PREFIX|RUN")]
    reference: String,
    /// The run's channel, if its id is used on several
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
}

impl ShowArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let (shown, run) = lookup::show(workspace, &self.reference, self.channel.as_ref())?;
        ui.show(&shown, || text::show(&shown, &run))?;
        Ok(Exit::OK)
    }
}
