//! How each past slot went, as a table.

use crate::sys::terminal::{Cell, Text, table};
use crate::watchdog::history::PastSlot;

pub fn render(slots: &[PastSlot]) -> Text {
    if slots.is_empty() {
        return Text::of("no slots in that time; only a channel with a `schedule` has them");
    }
    let row = |past: &PastSlot| {
        let success = Cell::maybe(past.success_at.map(|at| at.in_zone(past.zone)));
        [
            (&past.channel).into(),
            past.slot.in_zone(past.zone).into(),
            Cell::toned(past.outcome),
            success,
        ]
    };
    table(
        ["CHANNEL", "SLOT", "OUTCOME", "SUCCESS"],
        slots.iter().map(row),
    )
}
