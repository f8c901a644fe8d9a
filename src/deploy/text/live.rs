//! What is live, as a table.

use std::collections::BTreeSet;

use crate::deploy::live::Live;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{count, excerpt};
use crate::time::{Instant, UTC};

/// The first digits of a commit's id.
pub fn short(commit: &str) -> String {
    commit.chars().take(10).collect()
}

/// The name of a channel, with its target if there is one, such as `site` or `site/fr`.
pub fn name(live: &Live) -> String {
    format!(
        "{}{}",
        live.channel,
        live.target
            .as_ref()
            .map(|target| format!("/{target}"))
            .unwrap_or_default()
    )
}

/// The commit that is live, or why none is shown.
pub fn commit(live: &Live) -> String {
    live.commit.as_deref().map_or(
        if live.at.is_some() {
            "unknown"
        } else {
            "nothing"
        }
        .into(),
        short,
    )
}

/// A note on the live commit: how far it is behind, whether it was deployed dirty, whether a rollback keeps something
/// out, and whether a failed or running deploy may have changed it.
pub fn remark(live: &Live) -> String {
    let tip = live.compared_with.as_deref().unwrap_or("HEAD");
    let behind = match live.behind {
        None if live.unknown.is_some() => Some(format!("how far behind {tip} is unknown")),
        None => None,
        Some(0) => Some(format!("up to date with {tip}")),
        Some(commits) => Some(format!("{} behind {tip}", count(commits, "commit"))),
    };
    let failed = live.later_failure.then(|| match live.at {
        Some(_) => "a later attempt failed, and may have changed it".into(),
        None => "an attempt failed, and may have left something".into(),
    });
    let dirty = live
        .dirty
        .then(|| "dirty: deployed with uncommitted changes".into());
    let held = live.rolled_back.as_deref().map(|bad| {
        format!(
            "{} was rolled back, and stays out until it is mended",
            short(bad)
        )
    });
    let revived = live
        .is_revival
        .then(|| "it brings back what was rolled back".into());
    let running = live.running.then(|| "a deploy is running".into());
    Vec::from_iter(
        [behind, dirty, held, revived, failed, running]
            .into_iter()
            .flatten(),
    )
    .join("; ")
}

/// A table with a row for each target, followed by hints on what to fetch to resolve any unknown values.
pub fn render(all: &[Live], now: Instant) -> Text {
    let row = |live: &Live| {
        [
            excerpt(&name(live), 28).into(),
            commit(live).into(),
            Cell::maybe(live.at.map(|at| now - at)),
            Cell::maybe(live.previous.as_deref().map(short)),
            Cell::from(remark(live)).tone(
                if live.later_failure || live.dirty || live.rolled_back.is_some() {
                    Tone::Warn
                } else {
                    Tone::Plain
                },
            ),
        ]
    };
    table(
        ["LIVE ON", "COMMIT", "FOR", "PREVIOUS", "STATE"],
        all.iter().map(row),
    )
    .then(hints(all.iter().map(|live| &live.unknown)))
}

/// Each distinct reason for an unknown answer.
pub fn hints<'a>(reasons: impl Iterator<Item = &'a Option<String>>) -> Text {
    BTreeSet::from_iter(reasons.flatten())
        .into_iter()
        .fold(Text::default(), |text, reason| {
            text.tagged(Tone::Warn, "unknown: ", reason)
        })
}

/// The answer of `live`.
pub fn listing(all: &[Live], now: Instant) -> Text {
    if all.is_empty() {
        Text::of("no channel is deployed")
    } else {
        render(all, now)
    }
}

/// The answer of `live --contains`.
pub fn shipped(all: &[Live]) -> Text {
    let row = |live: &Live| {
        let first = live.shipped.and_then(|shipped| shipped.first_live_at);
        let (answer, tone) = match live.shipped.and_then(|shipped| shipped.contains) {
            Some(true) => ("live", Tone::Good),
            Some(false) if live.shipped.is_some_and(|shipped| shipped.reverted) => {
                ("reverted", Tone::Bad)
            }
            Some(false) if first.is_some() => ("rolled back", Tone::Bad),
            Some(false) => ("not live", Tone::Bad),
            None => ("unknown", Tone::Warn),
        };
        let failed = if live.later_failure {
            "; a later attempt failed"
        } else {
            ""
        };
        let first = first.map(|at| format!("first shipped {}{failed}", at.in_zone(UTC)));
        [
            name(live).into(),
            Cell::from(answer).tone(tone),
            first.unwrap_or_default().into(),
        ]
    };
    table(["", "", ""], all.iter().map(row)).then(hints(all.iter().map(|live| &live.unknown)))
}
