//! `kittyclaw report`

use std::path::PathBuf;

use super::fleet::FleetFlags;
use super::views::{doubt, emit, exit_of_view};
use super::{Exit, Open, Ui, values};
use crate::error::Result;
use crate::overview::report;
use crate::overview::text::html;
use crate::time::UTC;

/// Write one self-contained HTML page of slots, incidents and queue lag
///
/// It has no script, and suits light and dark screens of any width. Every state has a shape as well as a colour.
///
/// For a channel it shows what is live, a calendar of slots or receipts, successes a week, the share of failures and
/// the median time to recover. For a queue it shows the daily lag, and the first 30 rows' labels against their
/// projected times. It also has the timeline and the last 50 incidents.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw report --output report.html")]
pub struct ReportArgs {
    /// The page to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME", default_value = "365d")]
    since: String,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl ReportArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        let (page, exit) = if let Some(fleet) = self.fleet.overviews(ui)? {
            (
                html::fleet::render(fleet.status, &fleet.members),
                exit_of_view(&fleet),
            )
        } else {
            let workspace = open()?;
            let since = values::since("--since", &self.since, UTC, workspace.now())?.instant;
            let report = report::report(&workspace, since, ui.walking())?;
            (html::render(&report), doubt(&report.overview).into())
        };
        emit(ui, Some(&self.output), &page, None).map(|()| exit)
    }
}
