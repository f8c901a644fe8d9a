//! `kittyclaw watchdog history`

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::time::UTC;
use crate::watchdog::{history, text};
use crate::workspace::Workspace;

/// Show how each past slot went
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw watchdog history --channel daily --since 2026-08-01")]
pub struct HistoryArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// From this time, or this long ago [default: 30d, or the first receipt if that is later]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl HistoryArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let since = self
            .since
            .map(|text| values::since("--since", &text, UTC, workspace.now()))
            .transpose()?;
        let slots = history::history(
            workspace,
            self.channel.as_deref(),
            since.map(|since| since.instant),
        )?;

        ui.show(&slots, || text::history::render(&slots))?;
        Ok(Exit::OK)
    }
}
