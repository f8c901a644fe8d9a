//! Finding the second file in which a bot lists what it has sent.

use super::Worktree;
use super::find::is_named_like_a_log;
use crate::config::draft::Settings;
use crate::config::{Queue, SentList};
use crate::queue::file::sent_list::SentIds;
use crate::queue::file::words::went_out;
use crate::queue::format;
use crate::queue::past::versions::VersionReader;
use crate::queue::{Store, past::replay};
use crate::sys::json::Object;

const ENDINGS: [&str; 9] = [
    ".csv", ".tsv", ".json", ".jsonl", ".txt", ".log", ".yml", ".yaml", ".toml",
];
const MOST_FILES: usize = 50;

/// Sets `sent` to the list that accounts for the most rows that would otherwise be pending. History must show the list
/// growing as rows are sent. A list that is empty or has no history qualifies by a name such as "posted" instead.
pub(super) fn guess(site: &Worktree<'_>, queue: &Queue, settings: &mut Settings) {
    let Ok(document) = Store::new(site.repo, queue, site.root).read() else {
        return;
    };
    let is_likely = |path: &&String| {
        **path != queue.path
            && is_named_like_a_log(path)
            && ENDINGS.iter().any(|ending| path.ends_with(ending))
    };
    let mut best = None;
    for path in site.tracked.iter().filter(is_likely).take(MOST_FILES) {
        let Some(text) = site.text(path) else {
            continue;
        };
        let whole = format::to_json(&text, path).unwrap_or_default();
        let members = Object::parse(&whole)
            .map(|top| top.members)
            .unwrap_or_default();
        let keys = members
            .iter()
            .filter(|member| member.value.starts_with(['[', '{']))
            .take(20)
            .map(|member| Some(member.name.to_string()));
        for key in keys.chain([None]) {
            let list = SentList {
                path: path.clone(),
                key,
            };
            let Ok(ids) = SentIds::parse(text.as_bytes(), &list, &queue.fields.id) else {
                continue;
            };
            let listed = document
                .posts()
                .filter(|(index, post)| ids.lists(post, document.file(*index)))
                .count();
            let is_named_for_it = list
                .key
                .as_ref()
                .unwrap_or(path)
                .split(|c: char| !c.is_alphanumeric())
                .any(went_out);
            let is_for_failures = list
                .key
                .as_deref()
                .is_some_and(crate::queue::file::words::is_shelved);
            let (has_grown, has_history) = if listed > 0 {
                growth(site, queue, &list)
            } else {
                (false, false)
            };
            let fit = (has_grown, listed > 0, is_named_for_it, listed);
            let is_waiting = ids.is_empty() && is_named_for_it && queue.posted.is_empty();
            if (has_grown || listed > 0 && is_named_for_it && !has_history || is_waiting)
                && !is_for_failures
                && best.as_ref().is_none_or(|(known, _)| fit > *known)
            {
                best = Some((fit, list));
            }
        }
    }
    let Some(((is_proven, ..), SentList { path, key })) = best else {
        return;
    };
    let pairs = [("path", Some(path)), ("key", key)]
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?.into())));
    let table = toml::Table::from_iter(pairs);
    match is_proven {
        true => settings.guess("sent", table, "it grows as rows are sent"),
        false => settings.suppose("sent", table, "by its name; no commit shows it growing"),
    }
}

/// Whether any commit added a pending row to the list, and whether the list has changed since it was first committed.
fn growth(site: &Worktree<'_>, queue: &Queue, list: &SentList) -> (bool, bool) {
    let with_list = Queue {
        sent: Some(list.clone()),
        posted: Default::default(),
        pending: Default::default(),
        ..queue.clone()
    };
    let (revisions, mut reader) = (
        site.revisions(&with_list).unwrap_or_default(),
        VersionReader::new(site.repo, &with_list),
    );
    let has_grown = replay::departures(&mut reader, &revisions)
        .flatten()
        .any(|(departure, _)| !departure.flagged.is_empty());
    (
        has_grown,
        site.revisions(&Queue {
            path: list.path.clone(),
            ..Queue::default()
        })
        .is_ok_and(|all| all.len() > 1),
    )
}
