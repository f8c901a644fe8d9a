//! How a bot marks the rows that are waiting, and those that it has sent.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::Worktree;
use super::rows::Rows;
use super::sample::Sample;
use super::statuses::{self, CLEARED, PASSING, Usage, WAITING};
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::config::words::{holds_back, is_shelved, plain, went_out};
use crate::error::Result;
use crate::sys::text::{excerpt, join};

/// The tables `posted`, `pending`, `mark` and `new_row`.
#[derive(Default)]
struct Flags {
    posted: Table,
    pending: Table,
    mark: Table,
    new_row: Table,
}

/// Whether the rows have a status, or a flag for being sent.
pub(super) fn has_any(sample: &Sample) -> bool {
    let rows = sample.rows();
    statuses::field(&rows).is_some() || !switches(sample, &rows).posted.is_empty()
}

/// Guesses the flag settings from how the flags change in the history of `queue`, or else from their names.
pub(super) fn guess(
    worktree: &Worktree<'_>,
    sample: &Sample,
    queue: &Queue,
    settings: &mut Settings,
) -> Result<()> {
    let rows = sample.rows();
    let mut flags = switches(sample, &rows);
    let mut doubt = None;
    if let Some(name) = statuses::field(&rows) {
        let usage = Usage::learn(worktree, queue, name)?;
        doubt = add_status(&rows, name, &usage, &mut flags);
    }

    if let Some(doubt) = doubt {
        settings.suppose("pending", std::mem::take(&mut flags.pending), doubt);
    }
    for (key, table, why) in [
        ("pending", flags.pending, "no other row is sent"),
        ("posted", flags.posted, "such a row is not pending"),
        ("mark", flags.mark, "what `queue done` sets"),
        ("new_row", flags.new_row, "what `queue add` sets"),
    ] {
        if !table.is_empty() {
            settings.guess(key, table, why);
        }
    }
    Ok(())
}

/// Adds the settings for the status field `name`. Returns what is in doubt about the pending values.
fn add_status(rows: &Rows<'_>, name: &str, usage: &Usage, flags: &mut Flags) -> Option<String> {
    let all = Vec::from_iter(rows.0.iter().map(|row| statuses::of(row, name)));
    let seen = BTreeSet::from_iter(all.iter().map(|value| statuses::shared_part(value)));
    let among = |words: &[&str]| {
        Vec::from_iter(
            seen.iter()
                .filter(|value| words.contains(&&*plain(value)))
                .cloned(),
        )
    };
    let by_evidence = [
        Vec::from_iter(usage.pending.iter().cloned()),
        among(CLEARED),
        among(WAITING),
    ];
    let mut pending = by_evidence
        .into_iter()
        .find(|values| !values.is_empty())
        .unwrap_or_default();
    let mut passing = usage.passing.clone();
    passing.extend(among(PASSING));
    let is_sent = |value: &str| usage.sent.as_deref() == Some(value) || went_out(value);

    let others = seen.iter().filter(|value| {
        !pending.contains(value)
            && !is_sent(value)
            && !passing.contains(*value)
            && (!is_shelved(value) || pending.is_empty())
    });
    let others = join(others.map(|value| format!("{value:?}")), ", ");
    let doubt = if let Some(value) = pending.iter().find(|value| holds_back(value)) {
        Some(format!(
            "rows that say {value:?} will go out, since most sent rows said so"
        ))
    } else if !others.is_empty() {
        Some(format!(
            "rows that say {} are never sent",
            excerpt(&others, 60)
        ))
    } else if pending.is_empty() {
        Some("no row shows what a waiting one says".into())
    } else {
        None
    };
    if pending.is_empty() {
        pending.push("pending".into());
    }

    let allows_blank = pending.contains(&String::new());
    let for_new_rows = pending
        .iter()
        .find(|value| !value.is_empty() && (!allows_blank || WAITING.contains(&&*plain(value))));
    if let Some(value) = for_new_rows {
        flags.new_row.insert(name.into(), value.as_str().into());
    }
    let sent = usage.sent.iter().chain(&seen).find(|value| is_sent(value));
    flags
        .mark
        .insert(name.into(), sent.map_or("posted", String::as_str).into());
    flags.pending.insert(name.into(), pending.into());
    // A row that the bot has begun to send counts as sent, so that a replay sees that commit as the send.
    if !passing.is_empty() {
        flags
            .posted
            .insert(name.into(), Vec::from_iter(passing).into());
    }
    doubt
}

/// Guesses the settings for boolean flags, and for fields that are filled in on sending, such as a timestamp or URL.
fn switches(sample: &Sample, rows: &Rows<'_>) -> Flags {
    let mut flags = Flags::default();
    let names = Vec::from_iter(
        rows.names()
            .into_iter()
            .filter(|name| !sample.label.iter().any(|label| label == name)),
    );
    for &name in &names {
        let seen: BTreeSet<_> = rows
            .values(name)
            .iter()
            .map(|value| value.to_lowercase())
            .collect();
        let spelled = |pair: &[Value; 2]| {
            seen.iter().all(|value| {
                pair.iter()
                    .any(|one| one.to_string().trim_matches('"') == value)
            })
        };
        let pairs = [
            [false.into(), true.into()],
            [0.into(), 1.into()],
            ["no".into(), "yes".into()],
            ["n".into(), "y".into()],
        ];
        match pairs.into_iter().find(spelled) {
            Some([_, yes]) if CLEARED.contains(&plain(name).trim_start_matches("is")) => {
                flags.pending.insert(name.into(), vec![yes].into());
            }
            Some([no, yes]) if went_out(name) || is_shelved(name) => {
                // A column that is still blank does not show how the bot will fill it.
                flags.posted.insert(
                    name.into(),
                    vec![if seen.is_empty() {
                        "*".into()
                    } else {
                        yes.clone()
                    }]
                    .into(),
                );
                if went_out(name) {
                    flags.mark.insert(name.into(), yes);
                    flags.new_row.insert(name.into(), no);
                }
            }
            None if went_out(name) => {
                flags.posted.insert(name.into(), vec!["*"].into());
            }
            _ => {}
        }
    }
    let is_stamp = |name: &&&str| {
        [
            "at",
            "on",
            "date",
            "time",
            "timestamp",
            "url",
            "uri",
            "link",
            "id",
        ]
        .iter()
        .any(|end| plain(name).strip_suffix(end).is_some_and(went_out))
            || plain(name) == "tweetid"
    };
    if flags.posted.is_empty()
        && statuses::field(rows).is_none()
        && let Some(stamp) = names.iter().find(is_stamp)
    {
        flags.posted.insert((*stamp).into(), vec!["*"].into());
    }
    flags
}
