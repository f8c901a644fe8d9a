//! `kittyclaw queue history`

use crate::cli::{Exit, Ui, values};
use crate::error::{Context, Error, Result};
use crate::queue::SelectedQueue;
use crate::queue::text::history as text;

/// Rebuild the queue's lag, day by day, from git history
///
/// For each day in the queue's zone, it measures the file at the last commit that `git log -- PATH` lists, and at
/// that commit's time. A day without a commit is `carried`: the last file is measured at the day's end, since a dead
/// job commits nothing. A `missing` or `unreadable` day has no figures.
///
/// It follows merges as git does, and renames that keep the content or the file name. In a shallow clone it leaves
/// out the boundary commit, and exits 1. In a partial clone git fetches each missing version, which is slow the first
/// time.
///
/// A later run reads only the new commits, unless the settings, the zone's rules or the binary have changed, the
/// queue has a git filter, or the clone is shallow or has replaced objects.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw queue history --since 30d\n  kittyclaw queue history --every-commit --csv"
)]
pub struct QueueHistoryArgs {
    /// From this day, or this long ago
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Up to this day
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// A row for each commit, with its subject
    #[arg(long)]
    every_commit: bool,
    /// The history of this commit [default: HEAD]
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

impl QueueHistoryArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let queue = &selected.queue;
        let now = selected.workspace.now();
        if self.csv && ui.json {
            return Err(Error::new("give --csv or --json, not both"));
        }
        let period = values::period(
            self.since.as_deref(),
            self.until.as_deref(),
            queue.zone,
            now,
        )?;
        let dates =
            period.start().in_zone(queue.zone).date()..=period.end().in_zone(queue.zone).date();
        let found =
            selected.history(self.rev.as_deref(), dates, self.every_commit, ui.walking())?;
        let lines: Vec<_> = found
            .points
            .into_iter()
            .map(|point| text::line(point, queue))
            .collect();
        if self.csv {
            ui.raw(&text::csv(lines, self.every_commit).context(|| "cannot make the CSV")?)?;
        } else {
            ui.show(&lines, || text::chart(&lines, queue))?;
        }
        Ok(Exit::WARN.unless(!found.truncated))
    }
}
