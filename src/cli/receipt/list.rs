//! `kittyclaw receipt list`

use std::ops::ControlFlow;

use crate::cli::stream::{JsonArray, Table};
use crate::cli::{Exit, Ui, values};
use crate::deploy::receipt::lookup::{self, Filter};
use crate::deploy::text::lookup as text;
use crate::error::Result;
use crate::model::{ChannelName, Status};
use crate::time::UTC;
use crate::workspace::Workspace;

/// List receipts, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw receipt list --status failure --since 7d")]
pub struct ListArgs {
    /// Only this channel's
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Only those with this status, and not voided
    #[arg(long, ignore_case = true)]
    status: Option<Status>,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time; a date takes in its whole day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl ListArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let dates = values::period(
            self.since.as_deref(),
            self.until.as_deref(),
            UTC,
            workspace.now(),
        )?;
        let filter = Filter {
            channel: self.channel,
            status: self.status,
            dates,
            limit: self.limit,
        };
        if ui.json {
            let mut array = JsonArray::new(None);
            lookup::list(workspace, &filter, |listed| array.push(&listed))?;
            array.finish()?;
        } else if ui.quiet {
            lookup::list(workspace, &filter, |_| Ok(ControlFlow::Break(())))?;
        } else {
            let mut table = Table::new(text::HEADINGS);
            lookup::list(workspace, &filter, |listed| {
                text::row(&listed).map_or(Ok(ControlFlow::Continue(())), |row| table.push(row))
            })?;
            table.finish(text::none(filter.limit))?;
        }
        Ok(Exit::OK)
    }
}
