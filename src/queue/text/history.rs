//! A queue's past lag, as a chart or as CSV.

use serde::Serialize;

use crate::config::Queue;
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

/// One day or commit, as `--json` and `--csv` give it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryLine {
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

pub fn line(
    Point {
        date,
        measured_at,
        commit,
        subject,
        state,
        figures,
    }: Point,
    queue: &Queue,
) -> HistoryLine {
    HistoryLine {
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

pub fn csv(lines: Vec<HistoryLine>, with_subject: bool) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(&mut bytes);
    let [other_columns @ .., _subject] = &COLUMNS;
    writer.write_record(if with_subject {
        &COLUMNS[..]
    } else {
        other_columns
    })?;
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
        writer.serialize(HistoryLine {
            subject: line.subject.map(inert),
            ..line
        })?;
    }
    drop(writer);
    Ok(bytes)
}

pub fn chart(lines: &[HistoryLine], queue: &Queue) -> Text {
    if lines.is_empty() {
        return Text::of(format!("no commit in that time holds {}", queue.path));
    }
    let warn = queue.warn_lag.in_hours();
    let alert = queue.alert_lag.in_hours();
    let peak = lines
        .iter()
        .filter_map(|line| line.lag_hours)
        .fold(alert.0.max(1.0), |peak, Hours(lag)| peak.max(lag));
    let row = |line: &HistoryLine| {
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
        let source = match &line.commit {
            Some(id) if line.state == FileState::Ok => id[..10].into(),
            _ => line.state.to_string(),
        };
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
