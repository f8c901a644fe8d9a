//! Each coming day's posts against its slots.

use crate::queue::rules::schedule::horizon::{Day, Horizon};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::count;

pub fn render(horizon: &Horizon) -> Text {
    let row = |day: &Day| {
        let projected = Cell::from(day.projected).tone(if day.projected < day.slots {
            Tone::Warn
        } else {
            Tone::Plain
        });
        [
            day.date.format("%a %F").into(),
            day.slots.into(),
            projected,
            day.labelled.into(),
            "".into(),
        ]
    };

    let end = horizon
        .runs_out_at
        .map(|at| format!("; the queue runs out at {at}"))
        .unwrap_or_default();
    let text = table(
        ["DATE", ">SLOTS", ">PROJECTED", ">LABELLED", ""],
        horizon.days.iter().map(row),
    );
    match horizon.short {
        0 => text.tagged(Tone::Good, "every slot is filled", end),
        short => text.tagged(Tone::Warn, format!("{} short", count(short, "post")), end),
    }
}
