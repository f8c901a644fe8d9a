//! `kittyclaw receipt audit`

use crate::cli::{Exit, Ui};
use crate::deploy::receipt::consume::{self, RunRef};
use crate::deploy::rules::evidence::Advice;
use crate::deploy::text::receipt as text;
use crate::error::Result;
use crate::model::{ChannelName, RunId};
use crate::workspace::Workspace;

/// Say whether a run's work completed, was recorded, and was consumed
///
/// Exits 0 if all three hold, 1 if only consumption is missing, and otherwise 2.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw receipt audit r-17")]
pub struct AuditArgs {
    /// The run's id
    run: RunId,
    /// The run's channel, if its id is used on several
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
}

impl AuditArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let audit = consume::audit(
            workspace,
            &RunRef {
                run: self.run,
                channel: self.channel,
            },
        )?;

        ui.show(&audit, || text::audit(&audit))?;
        Ok(match audit.advice {
            Advice::Nothing => Exit::OK,
            Advice::Consume => Exit::WARN,
            Advice::FixEvidence | Advice::RerunWork => Exit::ALERT,
        })
    }
}
