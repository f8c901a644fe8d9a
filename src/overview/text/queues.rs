//! The queues' table on the status screen.

use super::status::NAME;
use crate::overview::status::Overview;
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::excerpt;
use crate::time::{Hours, Span};

pub(super) fn queues(overview: &Overview) -> Option<Text> {
    let rows = overview.queues.iter().map(|view| {
        [
            excerpt(&view.name, NAME).into(),
            Cell::toned(view.status),
            Cell::maybe(view.figures.map(|figures| figures.lag.in_hours())),
            Cell::maybe(view.figures.and_then(|figures| figures.drift_hours)),
            Cell::maybe(
                view.figures
                    .map(|figures| format!("{} of {}", figures.ready, figures.pending)),
            ),
            Cell::maybe(
                view.runway_hours
                    .map(|Hours(hours)| Span::minutes((hours * 60.0).round() as u32)),
            ),
        ]
    });
    if overview.queues.is_empty() {
        return None;
    }
    let remarks = overview
        .queues
        .iter()
        .filter(|view| !view.remarks.is_empty())
        .map(|view| format!("{}: {}", excerpt(&view.name, NAME), view.remarks.join("; ")));
    Some(
        table(
            ["QUEUE", "STATE", ">LAG", ">DRIFT", ">READY", "RUNWAY"],
            rows,
        )
        .lines(remarks),
    )
}
