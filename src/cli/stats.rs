//! `kittyclaw stats`

use super::ui::Ui;
use super::{Exit, values};
use crate::deploy::live::stats;
use crate::deploy::text::stats as text;
use crate::error::Result;
use crate::model::ChannelName;
use crate::time::{Instant, UTC};
use crate::workspace::Workspace;

/// Show each channel's deploys, failure rate, lead time, time to recover and durations
///
/// A failure, or a deploy that was rolled back, is a failed change. Lead time runs from a commit's author time to the
/// first success that contains it; a channel's first success has none. Time to recover runs from the first of some
/// failed changes in a row to the next good one. Times are medians, but for the longest duration.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw stats --since 30d")]
pub struct StatsArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// From this time, or this long ago [default: the first receipt]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl StatsArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let since = self
            .since
            .map(|text| values::since("--since", &text, UTC, workspace.now()))
            .transpose()?;
        let all = stats::stats(
            workspace,
            self.channel.as_ref(),
            since.map_or(Instant::default(), |since| since.instant),
        )?;

        ui.show(&all, || text::render(&all))?;
        Ok(Exit::OK)
    }
}
