//! When each row will really go out.

use serde::Serialize;

use crate::config::Queue;
use crate::queue::{Entry, Skip};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::excerpt;
use crate::time::{Hours, Span, Zoned};

/// A row by both clocks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Clocks<'a> {
    pub position: usize,
    pub line: usize,
    pub id: &'a str,
    pub planned_for: Option<Zoned>,
    pub projected_post_at: Option<Zoned>,
    drift_hours: Option<Hours>,
    skip: Option<Skip>,
}

impl<'a> Clocks<'a> {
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
        }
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

/// A table of `entries`. `clocks` has an element for each of them.
pub fn render(clocks: &[Clocks<'_>], entries: &[Entry<'_>], queue: &Queue) -> Text {
    if entries.is_empty() {
        return Text::of("nothing is pending");
    }
    let row = |(row, entry): (&Clocks<'_>, _)| {
        let (position, id) = (format!("@{}", row.position), excerpt(row.id, 16));
        [
            position.into(),
            id.into(),
            moment(row.planned_for),
            moment(row.projected_post_at),
            Cell::maybe(row.drift_hours),
            gist(entry),
        ]
    };
    table(
        [">", "ID", "LABEL", "GOES OUT", ">DRIFT", "POST"],
        clocks.iter().zip(entries).map(row),
    )
    .line(format!("times are in {}", queue.zone))
}
