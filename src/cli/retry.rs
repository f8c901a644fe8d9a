//! `kittyclaw retry`

use super::{Exit, Ui, values};
use crate::deploy::retry::{self, RetryScope};
use crate::deploy::text::retry as text;
use crate::error::Result;
use crate::model::{Body, ChannelName, RetryEvent, WorkSubject};
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum RetryCommand {
    /// Show each channel's attempts, and when the next may start
    #[command(after_help = "Example:\n  kittyclaw retry status --channel daily")]
    Status {
        /// Only this channel
        #[arg(long, value_name = "NAME")]
        channel: Option<ChannelName>,
    },
    /// Cancel the armed retry, and hold `run --if-due` until the next slot
    #[command(after_help = "Example:\n  kittyclaw retry stop --channel daily")]
    Stop(Scope),
    /// Forget the count, the delay and any run that left no result
    #[command(after_help = "Example:\n  kittyclaw retry reset --channel daily")]
    Reset(Scope),
}

#[derive(clap::Args)]
pub struct Scope {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// Only this subject [default: all]
    #[arg(long, value_name = "S", value_parser = values::identifier::<WorkSubject>)]
    subject: Option<WorkSubject>,
}

impl RetryCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let (Scope { channel, subject }, event, verb) = match self {
            Self::Status { channel } => {
                let statuses = retry::status(workspace, channel)?;
                ui.show(&statuses, || {
                    text::statuses(&Vec::from_iter(&statuses), workspace.now())
                })?;
                return Ok(Exit::OK);
            }
            Self::Stop(scope) => (scope, RetryEvent::Stopped, "stopped"),
            Self::Reset(scope) => (scope, RetryEvent::Reset, "reset"),
        };
        let stored = retry::change(workspace, &RetryScope { channel, subject }, event)?;
        if let Body::Retry(retry) = &stored.record.body {
            ui.confirm(&stored, || text::changed(verb, retry));
        }
        Ok(Exit::OK)
    }
}
