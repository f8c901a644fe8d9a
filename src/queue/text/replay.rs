//! How well the selection rule explains what was sent.

use crate::queue::past::replay::{Agreement, Disagreement};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::excerpt;

const MOST_SHOWN: usize = 10;

pub fn render(found: &Agreement) -> Text {
    let text = Text::of(found.summary());
    if found.disagreements.is_empty() {
        return text;
    }
    let row = |one: &Disagreement| {
        let expected = Cell::maybe(one.expected.as_ref().map(|id| excerpt(id, 16)));
        [
            one.committed_at.format("%F %R").into(),
            one.commit[..10].into(),
            excerpt(&one.sent, 16).into(),
            expected,
            one.reason.into(),
        ]
    };
    let hidden = (found.sends - found.agreed).saturating_sub(MOST_SHOWN);
    text.then(table(
        ["DATE", "COMMIT", "SENT", "EXPECTED", "WHY"],
        found.disagreements.iter().take(MOST_SHOWN).map(row),
    ))
    .lines((hidden > 0).then(|| format!("and {hidden} more")))
}
