//! The timeline, as a table.

use crate::model::Subject;
use crate::overview::timeline::{Happening, TimelineEntry};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{excerpt, join};
use crate::time::UTC;

/// The short name of an entry's subject, or "all" if the entry has no subject.
pub fn place(entry: &TimelineEntry) -> String {
    match &entry.subject {
        Some(Subject::Channel(name)) => name.to_string(),
        Some(other) => other.to_string(),
        None => "all".into(),
    }
}

/// The lines that describe an entry: its commit and message, then the commits that it deployed or rolled back.
pub fn details(entry: &TimelineEntry) -> Vec<String> {
    let mut head = Vec::new();
    if let Some(commit) = entry
        .commit
        .as_deref()
        .map(crate::deploy::text::live::short)
    {
        let is_listed = entry
            .commits
            .first()
            .is_some_and(|first| first.starts_with(&commit));
        if !is_listed {
            head.push(if entry.kind == Happening::Rollback {
                format!("to {commit}")
            } else {
                commit
            });
        }
    }
    if !entry.message.is_empty() {
        head.push(entry.message.clone());
    }
    let sign = if entry.kind == Happening::Rollback {
        '-'
    } else {
        '+'
    };
    let mut lines = if head.is_empty() {
        Vec::new()
    } else {
        vec![head.join(": ")]
    };
    lines.extend(
        entry
            .commits
            .iter()
            .map(|commit| format!("{sign} {commit}")),
    );
    lines.extend(entry.removed.iter().map(|commit| format!("- {commit}")));
    lines
}

pub const HEADINGS: [&str; 5] = ["AT (UTC)", "WHAT", "WHERE", "BY", ""];
pub const NOTHING: &str = "there was no deploy, freeze or incident in that time";

/// An entry's rows in the table. In a fleet, `repository` is the name of the entry's own.
pub fn rows(repository: Option<&str>, entry: &TimelineEntry) -> Vec<[Cell; 5]> {
    let tone = match entry.kind {
        Happening::Failure | Happening::Incident => Tone::Bad,
        Happening::Rollback | Happening::Override => Tone::Warn,
        _ => Tone::Plain,
    };
    let mut details = details(entry).into_iter();
    let mut rows = vec![[
        entry.at.in_zone(UTC).format("%F %R").into(),
        Cell::from(entry.kind).tone(tone),
        excerpt(
            &join(repository.into_iter().chain([&*place(entry)]), ": "),
            40,
        )
        .into(),
        Cell::maybe(entry.by.actor.as_ref().map(|actor| excerpt(actor, 16))),
        details.next().unwrap_or_default().into(),
    ]];
    rows.extend(details.map(|line| ["".into(), "".into(), "".into(), "".into(), line.into()]));
    rows
}

/// The table of a fleet's entries, each with the name of its repository.
pub fn of_fleet(entries: &[(&str, &TimelineEntry)]) -> Text {
    if entries.is_empty() {
        return Text::of(NOTHING);
    }
    table(
        HEADINGS,
        entries
            .iter()
            .flat_map(|(repository, entry)| rows(Some(repository), entry)),
    )
}
