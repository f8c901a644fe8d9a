//! `kittyclaw queue history`

use serde::Serialize;

use crate::cli::{Exit, Ui, values};
use crate::config::Queue;
use crate::error::{Context, Error, Result};
use crate::queue::Chosen;
use crate::queue::past::history::{FileState, Point};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{excerpt, visible};
use crate::time::{Date, Hours, Zoned};

const BAR: f64 = 20.0;
const COLUMNS: [&str; 10] = [
    "date",
    "commit",
    "committedAt",
    "state",
    "lagHours",
    "driftHours",
    "ready",
    "pending",
    "badRows",
    "subject",
];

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    date: Date,
    commit: Option<String>,
    committed_at: Option<Zoned>,
    state: FileState,
    lag_hours: Option<Hours>,
    drift_hours: Option<Hours>,
    ready: Option<usize>,
    pending: Option<usize>,
    bad_rows: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
}

impl QueueHistoryArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let (queue, now) = (&chosen.queue, chosen.workspace.now());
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
        let found = chosen.history(self.rev.as_deref(), dates, self.every_commit, ui.walking())?;
        let lines: Vec<_> = found
            .points
            .into_iter()
            .map(|point| line(point, queue))
            .collect();
        if self.csv {
            ui.raw(&csv(lines, self.every_commit).context(|| "cannot make the CSV")?)?;
        } else {
            ui.show(&lines, || chart(&lines, queue))?;
        }
        Ok(Exit::WARN.unless(!found.truncated))
    }
}

fn line(
    Point {
        date,
        measured_at,
        commit,
        subject,
        state,
        figures,
    }: Point,
    queue: &Queue,
) -> Line {
    Line {
        date,
        commit: commit.map(|id| id.to_string()),
        committed_at: commit.map(|_| measured_at.in_zone(queue.zone)),
        state,
        lag_hours: figures.map(|figures| figures.lag.in_hours()),
        drift_hours: figures.and_then(|figures| figures.drift_hours),
        ready: figures.map(|figures| figures.ready),
        pending: figures.map(|figures| figures.pending),
        bad_rows: figures.map(|figures| figures.bad_rows),
        subject,
    }
}

fn csv(lines: Vec<Line>, with_subject: bool) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(&mut bytes);
    writer.write_record(&COLUMNS[..COLUMNS.len() - usize::from(!with_subject)])?;
    for line in lines {
        // A spreadsheet would run a cell that starts like a formula.
        let inert = |text: String| {
            format!(
                "{}{}",
                if text.trim_start().starts_with(['=', '+', '-', '@']) {
                    "'"
                } else {
                    ""
                },
                visible(&text)
            )
        };
        writer.serialize(Line {
            subject: line.subject.map(inert),
            ..line
        })?;
    }
    drop(writer);
    Ok(bytes)
}

fn chart(lines: &[Line], queue: &Queue) -> Text {
    if lines.is_empty() {
        return Text::of(format!("no commit in that time holds {}", queue.path));
    }
    let (warn, alert) = (queue.warn_lag.in_hours(), queue.alert_lag.in_hours());
    let peak = lines
        .iter()
        .filter_map(|line| line.lag_hours)
        .fold(alert.0.max(1.0), |peak, Hours(lag)| peak.max(lag));
    let row = |line: &Line| {
        let tone = match line.lag_hours {
            Some(lag) if lag >= alert => Tone::Bad,
            Some(lag) if lag >= warn => Tone::Warn,
            _ => Tone::Plain,
        };
        let bar = || {
            line.lag_hours
                .map(|Hours(lag)| "█".repeat((lag / peak * BAR).ceil() as usize))
                .unwrap_or_default()
        };
        let source = line
            .commit
            .as_ref()
            .filter(|_| line.state == FileState::Ok)
            .map_or_else(|| line.state.to_string(), |id| id[..10].into());
        let bad = line
            .bad_rows
            .filter(|bad| *bad > 0)
            .map(|bad| format!(" +{bad} bad"))
            .unwrap_or_default();
        [
            line.committed_at
                .map_or(line.date.into(), |at| at.format("%F %R").into()),
            source.into(),
            Cell::maybe(line.lag_hours).tone(tone),
            Cell::maybe(line.drift_hours),
            Cell::maybe(
                line.ready
                    .zip(line.pending)
                    .map(|(ready, pending)| format!("{ready} of {pending}{bad}")),
            ),
            line.subject.as_ref().map_or_else(
                || Cell::from(bar()).tone(tone),
                |subject| excerpt(subject, 60).into(),
            ),
        ]
    };
    table(
        ["DATE", "COMMIT", ">LAG", ">DRIFT", ">READY", ""],
        lines.iter().map(row),
    )
    .line(format!("times are in {}", queue.zone))
}
