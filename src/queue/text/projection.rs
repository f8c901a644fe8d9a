//! When each row will really go out.

use serde::Serialize;

use super::advice::networks_behind;
use crate::config::Queue;
use crate::queue::{Entry, Projection, Skip};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::excerpt;
use crate::time::{Hours, Span, Zoned};

/// A row by both clocks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowTimes<'a> {
    pub position: usize,
    pub line: usize,
    pub id: &'a str,
    pub planned_for: Option<Zoned>,
    pub projected_post_at: Option<Zoned>,
    drift_hours: Option<Hours>,
    skip: Option<Skip>,
    /// The networks that have had the row. It is left out where the queue has no `targets`.
    #[serde(skip_serializing_if = "Option::is_none")]
    sent_to: Option<Vec<&'a str>>,
}

impl<'a> RowTimes<'a> {
    pub fn of(position: usize, entry: &Entry<'a>, queue: &Queue) -> Self {
        Self {
            position: position + 1,
            line: entry.row.line,
            id: entry.row.id(),
            planned_for: entry
                .row
                .post()
                .and_then(|post| Some(post.labelled_at()?.in_zone(queue.zone))),
            projected_post_at: entry.at.map(|at| at.0.in_zone(queue.zone)),
            drift_hours: entry.drift().map(Span::in_hours),
            skip: entry.skip,
            sent_to: None,
        }
    }

    /// The times of every row of `projection`, with the networks that have had it.
    pub fn of_all(projection: &Projection<'a>) -> Vec<Self> {
        let queue = projection.state.queue;
        let mut partly_sent = projection.state.partly_sent();
        let mut all = Vec::new();
        for (position, entry) in projection.entries.iter().enumerate() {
            let mut row = Self::of(position, entry, queue);
            if !queue.targets.is_empty() {
                row.sent_to = Some(partly_sent.remove(&entry.index).unwrap_or_default());
            }
            all.push(row);
        }
        all
    }
}

pub fn moment(time: Option<Zoned>) -> Cell {
    Cell::maybe(time.map(|time| time.format("%a %m-%d %H:%M")))
}

/// A row's kind and the start of its text, or why it is not sent.
pub fn gist(entry: &Entry<'_>) -> Cell {
    let Some(post) = entry.row.post() else {
        let cause = entry
            .row
            .bad()
            .map(|bad| bad.cause.as_str())
            .unwrap_or_default();
        return Cell::from(format!("line {}: {cause}", entry.row.line)).tone(Tone::Bad);
    };
    let marks = [
        (post.has_media, "[media] "),
        (post.source.is_some(), "[timely] "),
    ];
    let marks: String = marks
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, mark)| *mark)
        .collect();
    match entry.skip {
        Some(skip) => Cell::from(format!("skipped: {}", skip.describe())).tone(Tone::Warn),
        None => excerpt(&(marks + &post.text), 28).into(),
    }
}

/// A table of the projection's rows. `clocks` has an element for each of them.
pub fn render(times: &[RowTimes<'_>], projection: &Projection<'_>) -> Text {
    if times.is_empty() {
        return Text::of("nothing is pending");
    }
    let rows = times.iter().zip(&projection.entries).map(|(row, entry)| {
        let post = match (row.sent_to.as_deref(), entry.skip) {
            (None | Some([]), _) => gist(entry),
            (Some(names), None) => format!("sent to {}", names.join(", ")).into(),
            (Some(names), Some(skip)) => Cell::from(format!(
                "sent to {}; skipped: {}",
                names.join(", "),
                skip.describe()
            ))
            .tone(Tone::Warn),
        };
        [
            format!("@{}", row.position).into(),
            excerpt(row.id, 16).into(),
            moment(row.planned_for),
            moment(row.projected_post_at),
            Cell::maybe(row.drift_hours),
            post,
        ]
    });
    table([">", "ID", "LABEL", "GOES OUT", ">DRIFT", "POST"], rows)
        .lines(networks_behind(&projection.state.network_lags()))
        .line(format!("times are in {}", projection.state.queue.zone))
}
