//! Each channel's deploy figures, as a table.

use super::live::hints;
use crate::deploy::live::stats::ChannelStats;
use crate::sys::terminal::{Cell, Text, table};

pub fn render(all: &[ChannelStats]) -> Text {
    let row = |stats: &ChannelStats| {
        [
            (&stats.channel).into(),
            stats.deploys.into(),
            Cell::maybe(
                stats
                    .change_failure_rate
                    .map(|share| format!("{:.1}%", share * 100.0)),
            ),
            if stats.unknown.is_some() {
                "unknown".into()
            } else {
                Cell::maybe(stats.lead_time)
            },
            Cell::maybe(stats.time_to_recover),
            Cell::maybe(stats.median_duration),
            Cell::maybe(stats.longest_duration),
        ]
    };
    let headings = [
        "CHANNEL",
        ">DEPLOYS",
        ">FAILED",
        "LEAD TIME",
        "TO RECOVER",
        "DURATION",
        "LONGEST",
    ];
    table(headings, all.iter().map(row)).then(hints(all.iter().map(|stats| &stats.unknown)))
}
