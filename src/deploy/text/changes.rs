//! The commits between two deploys, as a table.

use super::live::short;
use crate::deploy::live::changes::{Difference, Direction};
use crate::sys::terminal::{Cell, Text, Tone, table};

pub fn render(all: &[Difference]) -> Text {
    if all.is_empty() {
        return Text::of("no changes");
    }
    let row = |one: &Difference| {
        let tone = if one.change == Direction::Added {
            Tone::Plain
        } else {
            Tone::Warn
        };
        let what = one.subject.as_ref().or(one.unknown.as_ref());
        [
            (&one.channel).into(),
            Cell::from(one.change).tone(tone),
            Cell::maybe(one.commit.as_deref().map(short)),
            Cell::maybe(what),
        ]
    };
    table(["", "", "", ""], all.iter().map(row))
}
