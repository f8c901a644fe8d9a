//! How a bot marks the rows that are waiting, and those that it has sent.

use std::collections::{BTreeMap, BTreeSet};

use toml::{Table, Value};

use super::Worktree;
use super::sample::{Rows, Sample};
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::error::Result;
use crate::queue::Document;
use crate::queue::file::words::{is_shelved, plain, went_out};
use crate::queue::past::versions::VersionReader;
use crate::sys::json::Object;
use crate::sys::text::{excerpt, join};

const STATUSES: &[&str] = &["status", "state", "poststatus", "ステータス", "状態"];
/// Statuses that approve a row for sending. If a queue uses any, its `WAITING` statuses mean "not yet approved".
const CLEARED: &[&str] = &["approved", "ready"];
const WAITING: &[&str] = &[
    "",
    "pending",
    "queued",
    "scheduled",
    "waiting",
    "new",
    "unposted",
    "unsent",
    "未投稿",
];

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
    !rows.named(STATUSES).is_empty() || !switches(sample, &rows).posted.is_empty()
}

/// Learns from git history how the status `field` is used. Returns the value that marks a row as sent, and the values
/// that rows had just before they were sent. If no value marks rows as sent, the removed rows count as sent.
fn learn_status(
    site: &Worktree<'_>,
    queue: &Queue,
    field: &str,
) -> Result<(Option<String>, BTreeSet<String>)> {
    let statuses = |document: &Document| {
        let status = |index| {
            Some(
                Object::parse(document.source(index))
                    .ok()?
                    .text(field)
                    .unwrap_or_default()
                    .trim()
                    .to_owned(),
            )
        };
        BTreeMap::from_iter(
            document
                .posts()
                .filter_map(|(index, post)| Some((post.id.clone(), status(index)?))),
        )
    };
    let (mut reader, mut moves, mut balance) = (
        VersionReader::new(site.repo, queue),
        Vec::new(),
        BTreeMap::<String, isize>::new(),
    );
    for revision in site.revisions(queue)? {
        if let (Some(Ok(before)), Some(Ok(after))) =
            (reader.before(&revision)?, reader.after(&revision)?)
        {
            let after = statuses(&after);
            moves.extend(
                statuses(&before)
                    .into_iter()
                    .map(|(id, old)| (old, after.get(&id).cloned()))
                    .filter(|(old, new)| Some(old) != new.as_ref()),
            );
        }
    }
    for (old, new) in moves
        .iter()
        .filter_map(|(old, new)| Some((old, new.as_ref()?)))
    {
        *balance.entry(old.clone()).or_default() -= 1;
        *balance.entry(new.clone()).or_default() += 1;
    }
    let could_be_sent = |value: &str| {
        !is_shelved(value)
            && ![CLEARED, WAITING]
                .iter()
                .any(|words| words.contains(&&*plain(value)))
    };
    let end = balance
        .into_iter()
        .filter(|(value, gain)| *gain > 0 && could_be_sent(value))
        .max_by_key(|(_, gain)| *gain)
        .map(|(value, _)| value);
    let was_sent = |(old, new): &(String, Option<String>)| {
        *new == end
            && !went_out(old)
            && (end.is_some() || !is_shelved(old) || plain(old) == "draft")
    };
    Ok((
        end.clone(),
        moves
            .into_iter()
            .filter(was_sent)
            .map(|(old, _)| old)
            .collect(),
    ))
}

/// Guesses the flag settings from how the flags change in the history of `queue`, or else from their names.
pub(super) fn guess(
    site: &Worktree<'_>,
    sample: &Sample,
    queue: &Queue,
    settings: &mut Settings,
) -> Result<()> {
    let rows = sample.rows();
    let mut flags = switches(sample, &rows);
    let mut doubt = None;
    if let Some(&name) = rows.named(STATUSES).first() {
        let seen = BTreeSet::from_iter(
            rows.0
                .iter()
                .map(|row| row.text(name).unwrap_or_default().trim().to_owned()),
        );
        let (end, proven) = learn_status(site, queue, name)?;
        let went_out = |value: &str| end.as_deref() == Some(value) || went_out(value);
        let among = |words: &[&str]| {
            Vec::from_iter(
                seen.iter()
                    .filter(|value| words.contains(&&*plain(value)))
                    .cloned(),
            )
        };
        let (cleared, waiting) = (among(CLEARED), among(WAITING));
        let by_name = if cleared.is_empty() { waiting } else { cleared };
        let mut pending = if proven.is_empty() {
            by_name
        } else {
            Vec::from_iter(proven.iter().cloned())
        };
        let others = seen.iter().filter(|value| {
            !pending.contains(value)
                && !went_out(value)
                && (!is_shelved(value) || pending.is_empty())
        });
        let others = join(others.map(|value| format!("{value:?}")), ", ");
        if pending.is_empty() {
            pending.push("pending".into());
            doubt = Some("no row shows what a waiting one says".into());
        }
        if !others.is_empty() {
            doubt = Some(format!(
                "rows that say {} are never sent",
                excerpt(&others, 60)
            ));
        }
        let sent = end
            .iter()
            .chain(&seen)
            .find(|value| went_out(value))
            .map_or("posted", String::as_str);
        flags.new_row.extend(
            pending
                .iter()
                .find(|value| {
                    !value.is_empty()
                        && (!pending.contains(&String::new()) || WAITING.contains(&&*plain(value)))
                })
                .map(|value| (name.into(), value.as_str().into())),
        );
        flags.pending.insert(name.into(), pending.into());
        flags.mark.insert(name.into(), sent.into());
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
                _ = flags.pending.insert(name.into(), vec![yes].into())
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
                flags
                    .mark
                    .extend(went_out(name).then(|| (name.into(), yes)));
                flags
                    .new_row
                    .extend(went_out(name).then(|| (name.into(), no)));
            }
            None if went_out(name) => _ = flags.posted.insert(name.into(), vec!["*"].into()),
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
    let stamp = names
        .iter()
        .find(is_stamp)
        .filter(|_| flags.posted.is_empty() && rows.named(STATUSES).is_empty());
    flags
        .posted
        .extend(stamp.map(|name| ((*name).into(), vec!["*"].into())));
    flags
}
