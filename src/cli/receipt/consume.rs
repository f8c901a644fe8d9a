//! `kittyclaw receipt consume`

use crate::cli::{Exit, Ui, values};
use crate::deploy::receipt::consume::{self, ConsumeRequest, RunRef};
use crate::deploy::text::receipt as text;
use crate::error::Result;
use crate::model::{ChannelName, RunId};
use crate::workspace::Workspace;

/// Accept a successful run's result, exactly once
///
/// It refuses if the run has no receipt (no_receipt), if its latest attempt is unfinished or failed for any target
/// (not_successful), if someone else consumed it (already_consumed), if a damaged line may be its consumption
/// (damaged), or if --version differs from the receipt's or has none to compare with (stale_context).
///
/// Two versions that are both date-times compare as instants, to the nanosecond, in UTC where there is no offset. Any
/// others compare as text.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw receipt consume r-17 --version 2026-08-31T09:15:02.1234567Z --by closer"
)]
pub struct ConsumeArgs {
    /// The run's id
    run: RunId,
    /// The run's channel, if its id is used on several
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// The subject's version now; needed if the receipt has one
    #[arg(long, value_name = "CURRENT", value_parser = values::identifier::<String>)]
    version: Option<String>,
    /// Who consumes it; only the same key may repeat the call
    #[arg(long, value_name = "KEY", value_parser = values::identifier::<String>)]
    by: Option<String>,
}

impl ConsumeArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            run,
            channel,
            version,
            by,
        } = self;
        let request = ConsumeRequest {
            which: RunRef { run, channel },
            version,
            by,
        };
        let written = consume::consume(workspace, &request)?;
        ui.confirm(&written.stored, || {
            text::consumed(&request.which.run, &written)
        });

        Ok(Exit::OK)
    }
}
