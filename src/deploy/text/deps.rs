//! How installed packages compare with their lockfile.

use crate::deploy::deps::npm::{Comparison, Stale};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::count;

pub fn render(found: &Comparison) -> Text {
    let row = |stale: &Stale| {
        [
            Cell::maybe(stale.expected.as_ref()),
            stale.installed.as_deref().unwrap_or("missing").into(),
            (&stale.path).into(),
        ]
    };
    let checked = count(found.checked, "package");
    match found.stale.len() {
        0 => Text::default().tagged(
            Tone::Good,
            "ok",
            format!(": {checked} in the lockfile, none stale"),
        ),
        n => table(
            ["LOCKED", "INSTALLED", "PACKAGE"],
            found.stale.iter().map(row),
        )
        .tagged(
            Tone::Bad,
            "stale",
            format!(": {n} of {checked}; run `npm ci`"),
        ),
    }
}
