//! Finding the second file in which a bot lists what it has sent.

use super::Worktree;
use super::find::is_named_like_a_log;
use crate::config::draft::Settings;
use crate::config::words::{is_shelved, went_out};
use crate::config::{Queue, SentList};
use crate::queue::file::sent_list::SentIds;
use crate::queue::past::replay;
use crate::queue::past::versions::VersionReader;
use crate::queue::{Document, Store, format};
use crate::sys::json::Object;

const ENDINGS: [&str; 9] = [
    ".csv", ".tsv", ".json", ".jsonl", ".txt", ".log", ".yml", ".yaml", ".toml",
];
const MOST_FILES: usize = 50;

/// The most keys of one file that are tried as the list.
const MOST_KEYS: usize = 20;

/// What speaks for a list. The fields are compared in order, so the strongest evidence comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// Whether a commit has added a pending row to the list.
    has_grown: bool,
    lists_any: bool,
    /// Whether the list has a name such as "posted".
    is_named_for_it: bool,
    /// How many of the rows that would otherwise be pending it lists.
    listed: usize,
}

/// Sets `sent` to the list that accounts for the most rows that would otherwise be pending. History must show the list
/// growing as rows are sent. A list that is empty or has no history qualifies by a name such as "posted" instead.
pub(super) fn guess(worktree: &Worktree<'_>, queue: &Queue, settings: &mut Settings) {
    let Ok(document) = Store::new(worktree.repo, queue, worktree.root).read() else {
        return;
    };
    let is_likely = |path: &&String| {
        **path != queue.path
            && is_named_like_a_log(path)
            && ENDINGS.iter().any(|ending| path.ends_with(ending))
    };
    let mut best: Option<(Evidence, SentList)> = None;
    for path in worktree.tracked.iter().filter(is_likely).take(MOST_FILES) {
        let Some(text) = worktree.text(path) else {
            continue;
        };
        for list in lists_in(path, &text) {
            if let Some(evidence) = weigh(worktree, queue, &document, &list, &text)
                && best.as_ref().is_none_or(|(known, _)| evidence > *known)
            {
                best = Some((evidence, list));
            }
        }
    }
    let Some((evidence, list)) = best else {
        return;
    };
    let mut table = toml::Table::new();
    table.insert("path".into(), list.path.into());
    if let Some(key) = list.key {
        table.insert("key".into(), key.into());
    }
    if evidence.has_grown {
        settings.guess("sent", table, "it grows as rows are sent");
    } else {
        settings.suppose("sent", table, "by its name; no commit shows it growing");
    }
}

/// The places in a file that may hold the list: each key with a list or a table under it, and then the whole file.
fn lists_in(path: &str, text: &str) -> Vec<SentList> {
    let whole = format::to_json(text, path).unwrap_or_default();
    let members = Object::parse(&whole)
        .map(|top| top.members)
        .unwrap_or_default();
    let keys = members
        .iter()
        .filter(|member| member.value.starts_with(['[', '{']))
        .take(MOST_KEYS)
        .map(|member| Some(member.name.to_string()));
    keys.chain([None])
        .map(|key| SentList {
            path: path.into(),
            key,
        })
        .collect()
}

/// What speaks for `list`, whose file holds `text`. `None` if that is too little.
fn weigh(
    worktree: &Worktree<'_>,
    queue: &Queue,
    document: &Document,
    list: &SentList,
    text: &str,
) -> Option<Evidence> {
    // A list under a key such as "failed" grows too.
    if list.key.as_deref().is_some_and(is_shelved) {
        return None;
    }
    let ids = SentIds::parse(text.as_bytes(), list, &queue.fields.id).ok()?;
    let listed = document
        .posts()
        .filter(|(index, post)| ids.lists(post, document.file(*index)))
        .count();
    let name = list.key.as_ref().unwrap_or(&list.path);
    let evidence = Evidence {
        has_grown: listed > 0 && has_grown(worktree, queue, list),
        lists_any: listed > 0,
        is_named_for_it: name.split(|c: char| !c.is_alphanumeric()).any(went_out),
        listed,
    };
    let is_too_new_to_tell = if evidence.lists_any {
        !has_history(worktree, list)
    } else {
        ids.is_empty() && queue.posted.is_empty()
    };
    (evidence.has_grown || evidence.is_named_for_it && is_too_new_to_tell).then_some(evidence)
}

fn has_grown(worktree: &Worktree<'_>, queue: &Queue, list: &SentList) -> bool {
    let with_list = Queue {
        sent: Some(list.clone()),
        posted: Default::default(),
        pending: Default::default(),
        ..queue.clone()
    };
    let revisions = worktree.revisions(&with_list).unwrap_or_default();
    let mut reader = VersionReader::new(worktree.repo, &with_list);
    replay::departures(&mut reader, &revisions)
        .flatten()
        .any(|(departure, _)| !departure.flagged.is_empty())
}

/// Whether the list has changed since it was first committed.
fn has_history(worktree: &Worktree<'_>, list: &SentList) -> bool {
    let file = Queue {
        path: list.path.clone(),
        ..Queue::default()
    };
    worktree.revisions(&file).is_ok_and(|all| all.len() > 1)
}
