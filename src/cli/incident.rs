//! `kittyclaw incident`

use super::{Exit, Ui, values};
use crate::error::Result;
use crate::watchdog::incident;
use crate::watchdog::text::incident as text;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum IncidentCommand {
    /// List incidents, oldest first
    #[command(after_help = "Example:\n  kittyclaw incident list --open")]
    List {
        /// Only those that are open
        #[arg(long)]
        open: bool,
        /// Only those of this channel or queue
        #[arg(long, value_name = "NAME")]
        channel: Option<String>,
    },
    /// Show an incident's timeline
    #[command(after_help = "Example:\n  kittyclaw incident show 3f9a1c")]
    Show {
        /// The start of its id
        #[arg(value_parser = values::name::<String>)]
        id: String,
    },
    /// Acknowledge an open incident, which stops its reminders and tells PagerDuty
    #[command(after_help = "Example:\n  kittyclaw incident ack 3f9a1c --message 'looking into it'")]
    Ack {
        /// The start of its id
        #[arg(value_parser = values::name::<String>)]
        id: String,
        /// A note for its timeline
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
}

impl IncidentCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        match self {
            Self::List { open, channel } => {
                let listed = incident::list(workspace, open, channel.as_deref())?;
                ui.show(&listed, || text::list(&listed, open, workspace.now()))?;
            }
            Self::Show { id } => {
                let story = incident::show(workspace, &id)?;
                ui.show(&story, || text::show(&story))?;
            }
            Self::Ack { id, message } => {
                let incident = incident::acknowledge(workspace, &id, message.as_deref())?;
                ui.confirm(&incident, || text::acknowledged(&incident));
            }
        }
        Ok(Exit::OK)
    }
}
