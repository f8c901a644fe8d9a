//! Finding a queue's status field, and learning from its history what each value means.

use std::collections::{BTreeMap, BTreeSet};

use super::Worktree;
use super::rows::Rows;
use crate::config::Queue;
use crate::config::words::{holds_back, is_shelved, plain, went_out};
use crate::error::Result;
use crate::queue::Document;
use crate::queue::past::versions::VersionReader;
use crate::sys::json::Object;
use crate::time::{Instant, Span};

const STATUSES: &[&str] = &["status", "state", "poststatus", "ステータス", "状態"];
/// Statuses that approve a row for sending. If a queue uses any, its `WAITING` statuses mean "not yet approved".
pub(super) const CLEARED: &[&str] = &["approved", "ready"];
pub(super) const WAITING: &[&str] = &[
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
/// Statuses that a row has while the bot is sending it.
pub(super) const PASSING: &[&str] = &[
    "publishing",
    "posting",
    "sending",
    "processing",
    "uploading",
    "inprogress",
    "running",
    "claimed",
    "locked",
    "投稿中",
];
/// A status that no row keeps for longer than this is a passing one, whatever its name.
const LONGEST_PASSING: Span = Span::minutes(30);

/// The fewest commits that can show a bot to send rows whose status says otherwise.
const LEAST_PROOF: usize = 3;

/// The field that holds the rows' status: one with a usual name, or else one whose values are mostly usual statuses.
pub(super) fn field<'a>(rows: &'a Rows<'_>) -> Option<&'a str> {
    let holds_statuses = |name: &&str| {
        let values = rows.values(name);
        let known = values
            .iter()
            .filter(|value| is_waiting(value) || went_out(value));
        // A field that is itself named like `posted` is a flag.
        known.count() * 2 > values.len() && !went_out(name) && !is_shelved(name)
    };
    let named = rows.named(STATUSES).first().copied();
    named.or_else(|| rows.names().into_iter().find(holds_statuses))
}

/// A row's status, which is blank if it has none.
pub(super) fn of(row: &Object<'_>, field: &str) -> String {
    row.text(field).unwrap_or_default().trim().to_owned()
}

/// A status without what belongs to one post, such as the id in `published:1700` or the date in `done 2026-09-01`. A
/// bare id, date or link stands for "posted".
pub(super) fn shared_part(status: &str) -> String {
    let word = status
        .split(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default();
    let rest = &status[word.len()..];
    let is_particular =
        status.contains("://") || status.chars().filter(char::is_ascii_digit).count() >= 3;
    if went_out(word) && (is_particular || rest.starts_with([':', '=', '#'])) {
        word.into()
    } else if !is_particular {
        status.into()
    } else if is_shelved(word) {
        word.into()
    } else if is_waiting(word) && !word.is_empty() {
        status.into()
    } else {
        "posted".into()
    }
}

fn is_waiting(status: &str) -> bool {
    [CLEARED, WAITING]
        .iter()
        .any(|words| words.contains(&&*plain(status)))
}

/// One commit's change to one row's status.
struct Change {
    at: Instant,
    old: String,
    /// `None` if the commit removed the row.
    new: Option<String>,
}

/// How a bot's history uses its status field.
pub(super) struct Usage {
    /// The value that marks a row as sent. If there is none, the removed rows count as sent.
    pub sent: Option<String>,
    /// The values that rows had when the bot took them.
    pub pending: BTreeSet<String>,
    /// The values that rows have only while the bot is sending them.
    pub passing: BTreeSet<String>,
}

impl Usage {
    pub(super) fn learn(worktree: &Worktree<'_>, queue: &Queue, field: &str) -> Result<Self> {
        let mut reader = VersionReader::new(worktree.repo, queue);
        let mut changes = BTreeMap::<String, Vec<Change>>::new();
        for revision in worktree.revisions(queue)? {
            let (Some(Ok(before)), Some(Ok(after))) =
                (reader.before(&revision)?, reader.after(&revision)?)
            else {
                continue;
            };
            let after = by_id(&after, field);
            for (id, old) in by_id(&before, field) {
                let new = after.get(id).cloned();
                if new.as_ref() != Some(&old) {
                    let change = Change {
                        at: revision.time,
                        old,
                        new,
                    };
                    changes.entry(id.into()).or_default().push(change);
                }
            }
        }
        Ok(Self::of(&Vec::from_iter(changes.into_values())))
    }

    /// `rows` has the changes of each row, oldest first.
    fn of(rows: &[Vec<Change>]) -> Self {
        let passing = passing(rows);
        // A row that goes from one status to another by way of a passing one counts as having gone directly.
        let mut moves = Vec::new();
        for changes in rows {
            let mut settled = None;
            for Change { at, old, new } in changes {
                if !passing.contains(old) {
                    settled = Some(old);
                }
                if !new.as_ref().is_some_and(|new| passing.contains(new)) {
                    moves.extend(settled.map(|old| (*at, old, new)));
                }
            }
        }

        let mut gains = BTreeMap::<&String, isize>::new();
        for (_, old, new) in &moves {
            if let Some(new) = new {
                *gains.entry(old).or_default() -= 1;
                *gains.entry(new).or_default() += 1;
            }
        }
        let sent = gains
            .into_iter()
            .filter(|(value, gain)| *gain > 0 && !holds_back(value) && !is_waiting(value))
            .max_by_key(|(_, gain)| *gain)
            .map(|(value, _)| value.clone());
        let mut sends = BTreeMap::<&String, BTreeSet<Instant>>::new();
        for (at, old, new) in moves {
            if *new == sent
                && !went_out(old)
                && (sent.is_some() || !is_shelved(old) || plain(old) == "draft")
            {
                sends.entry(old).or_default().insert(at);
            }
        }
        let pending = pending(&sends);
        Self {
            sent,
            pending,
            passing,
        }
    }
}

/// The statuses that the bot sends. `sends` has, for each status, the times of the commits that sent or removed such rows.
///
/// People delete and mark rows by hand too. So a status that says "not yet" counts only if most sends came from it.
fn pending(sends: &BTreeMap<&String, BTreeSet<Instant>>) -> BTreeSet<String> {
    let is_cleared = |status: &str| CLEARED.contains(&&*plain(status));
    let has_approvals = sends.keys().any(|status| is_cleared(status));
    let total: usize = sends.values().map(BTreeSet::len).sum();
    let mut pending = BTreeSet::new();
    for (&status, times) in sends {
        let is_unapproved = has_approvals && WAITING.contains(&&*plain(status));
        let is_usual = times.len() >= LEAST_PROOF && times.len() * 2 > total;
        if is_usual || !holds_back(status) && !is_unapproved {
            pending.insert(status.clone());
        }
    }
    pending
}

/// The statuses that are named like a passing one, or that rows were given and always soon lost again.
fn passing(rows: &[Vec<Change>]) -> BTreeSet<String> {
    let mut longest_stays = BTreeMap::<&String, Span>::new();
    for [entered, left] in rows.iter().flat_map(|changes| changes.array_windows()) {
        let longest = longest_stays.entry(&left.old).or_default();
        *longest = (*longest).max(left.at - entered.at);
    }
    let is_brief = |value: &String| {
        let is_known = is_waiting(value) || is_shelved(value) || went_out(value);
        !is_known
            && longest_stays
                .get(value)
                .is_some_and(|stay| *stay <= LONGEST_PASSING)
    };
    let values = rows
        .iter()
        .flatten()
        .flat_map(|change| change.new.iter().chain([&change.old]));
    values
        .filter(|value| PASSING.contains(&&*plain(value)) || is_brief(value))
        .cloned()
        .collect()
}

/// The status of each row that can be read.
fn by_id<'a>(document: &'a Document, field: &str) -> BTreeMap<&'a str, String> {
    let readable = document
        .rows
        .iter()
        .enumerate()
        .filter(|(_, row)| row.bad().is_none());
    readable
        .filter_map(|(index, row)| {
            let object = Object::parse(document.source(index)).ok()?;
            Some((row.id(), shared_part(&of(&object, field))))
        })
        .collect()
}
