//! Finding the files and folders that may be a queue, and telling a queue from a log of what was sent.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::choice::{Candidate, Hint, LEAST_SENDS_WITHOUT_HINT};
use super::sample::{self, Sample};
use super::study::Study;
use super::workflow::Workflow;
use super::{Worktree, flags};
use crate::config::draft::Settings;
use crate::config::words::{self, plain};
use crate::config::{Format, Queue};
use crate::error::{Error, Result};
use crate::queue::format::{self, folder};
use crate::queue::past::versions::VersionReader;
use crate::queue::{Document, Store};
use crate::sys::json::{self, Object};
use crate::time::{self, UTC};

/// The description of what was searched, shown when no queue is found.
pub const LOOKED_FOR: &str = "tracked JSON, CSV, YAML and TOML files and folders whose rows have a text, and which are named like a queue or by a scheduled workflow, or whose history shows rows being sent. \
    Logs of sent posts do not count; cursor files, rotations and folders of pictures are not supported";

const ENDINGS: [&str; 8] = [
    ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".yml", ".yaml", ".toml",
];
const QUEUE_WORDS: [&str; 10] = [
    "queue", "stock", "post", "schedul", "draft", "tweet", "toot", "pending", "content", "calendar",
];
/// Words that say that the rows are waiting to go out.
const WAITING_WORDS: [&str; 4] = ["queue", "schedul", "outbox", "pending"];
/// Further words that suggest a queue in a folder's name. "posts" is not one, because a blog's `posts` is not a queue.
const FOLDER_WORDS: [&str; 2] = ["tweets", "toots"];
const LOG_WORDS: [&str; 7] = [
    "log",
    "logs",
    "history",
    "archive",
    "archives",
    "state",
    "analytics",
];
const ELSEWHERE: [&str; 6] = [
    "node_modules",
    ".github",
    "vendor",
    "fixtures",
    "test",
    "tests",
];
/// The names of fields that hold a service's response, which only a row that has been posted can have.
const RESULTS: [&str; 7] = [
    "tweetid", "statusid", "uri", "cid", "postedat", "sentat", "tweeturl",
];
const MOST_CANDIDATES: usize = 200;

/// The files and folders that may be a queue.
pub(super) fn candidates(
    worktree: &Worktree<'_>,
    workflows: &[Workflow],
) -> Result<Vec<Candidate>> {
    let mut found = Vec::new();
    for (path, hint) in paths(worktree, workflows) {
        let Some(sample) = read(worktree, &path).filter(|sample| !is_log(worktree, sample)) else {
            continue;
        };
        // A study is slow, and a file without a hint can only qualify by a history of some length.
        if hint == Hint::None {
            let queue = sample.queue_with(&sample.settings)?;
            if worktree.revisions(&queue)?.len() <= LEAST_SENDS_WITHOUT_HINT {
                continue;
            }
        }
        let study = Study::of(worktree, sample, workflows)?;
        found.push(Candidate { study, hint });
    }
    Ok(found)
}

/// The paths that are worth reading, each with what its name or a workflow says for it.
fn paths(worktree: &Worktree<'_>, workflows: &[Workflow]) -> Vec<(String, Hint)> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"._-".contains(c);
    let mentioned =
        BTreeSet::from_iter(workflows.iter().flat_map(|it| it.text.split(is_separator)));
    let is_mentioned = |path: &str| {
        let name = last_name(path);
        path.split('/').all(|name| mentioned.contains(name))
            || name.contains('.') && mentioned.contains(name)
    };
    let hint = |path: &str| {
        // Any data file of a site may lie under `content`, so that word counts only in a file's own name.
        let mut names = path.split('/').filter(|name| *name != "content");
        if has_word(last_name(path), &WAITING_WORDS) {
            Hint::NamedForWaiting
        } else if names.any(|name| has_word(name, &QUEUE_WORDS)) {
            Hint::NamedForPosts
        } else if is_mentioned(path) {
            Hint::Mentioned
        } else {
            Hint::None
        }
    };

    // The default queue is read even before it is tracked.
    let usual = Queue::default().path;
    let mut paths = BTreeSet::from([usual.as_str()]);
    for path in &worktree.tracked {
        if path.split('/').any(|part| ELSEWHERE.contains(&part)) {
            continue;
        }
        let is_data = ENDINGS.iter().any(|end| path.to_lowercase().ends_with(end));
        if is_data && !path.ends_with(".timely.jsonl") {
            paths.insert(path);
        }
        if let Some((folder, name)) = path.rsplit_once('/')
            && folder::is_post(name)
            && (is_mentioned(folder)
                || has_word(last_name(folder), &WAITING_WORDS)
                || has_word(last_name(folder), &FOLDER_WORDS))
        {
            paths.insert(folder);
        }
    }
    // A folder named `state` holds whatever a bot rewrites, and often its queue.
    paths.retain(|path| {
        !path
            .split('/')
            .any(|name| name != "state" && is_named_like_a_log(name))
    });

    let mut paths = Vec::from_iter(paths.into_iter().map(|path| (path.to_owned(), hint(path))));
    // Only so many files are read, so those without a hint must not crowd out the others.
    paths.sort_by_key(|(_, hint)| Reverse(*hint));
    paths.truncate(MOST_CANDIDATES);
    paths
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// The queue that the user has named.
pub(super) fn named(worktree: &Worktree<'_>, path: &str) -> Result<Sample> {
    let by_hand = "run `kittyclaw init` alone, and write [queue.NAME] by hand";
    let sample = read(worktree, path).ok_or_else(|| {
        let cause = Store::new(
            worktree.repo,
            &Queue {
                path: path.into(),
                ..Queue::default()
            },
            worktree.root,
        )
        .read()
        .err();
        let error = Error::new(format!("{path} is no queue: it has no rows with a text"));
        error
            .details(cause.map(|cause| cause.message))
            .hint(by_hand)
    })?;
    if is_log(worktree, &sample) {
        let message =
            format!("{path} is no queue: it looks like a log of posts that have been sent");
        return Err(Error::new(message).hint(by_hand));
    }
    Ok(sample)
}

/// Whether a path or a key has a name that suggests a log of sent posts.
pub(super) fn is_named_like_a_log(name: &str) -> bool {
    name.split(|c: char| !c.is_alphanumeric())
        .any(|word| words::went_out(word) || LOG_WORDS.contains(&&*word.to_lowercase()))
}

/// Whether the rows are a log of past posts: no row is scheduled or dated in the future, and either every row has a
/// service's response, or the rows have no flags and their times look like clock readings.
fn is_log(worktree: &Worktree<'_>, sample: &Sample) -> bool {
    let rows = sample.rows();
    let labels = sample.labels();
    let times: Vec<_> = labels
        .iter()
        .filter_map(|label| Some(time::parse(label, UTC).ok()?.instant))
        .collect();
    let is_planned = sample.label.first().is_some_and(|name| {
        ["schedul", "planned", "due"]
            .iter()
            .any(|word| plain(name).contains(word))
    });
    let has_results = rows
        .named(&RESULTS)
        .iter()
        .any(|name| rows.values(name).len() == rows.0.len());
    // Planned times are round, so times that never fall on a whole minute were probably read from a clock.
    let is_clocked = times.len() > 1 && times.iter().all(|time| time.unix() % 60 != 0);
    !is_planned
        && times.iter().all(|time| *time <= worktree.now)
        && (has_results || is_clocked && !flags::has_any(sample))
}

/// A sample of the rows at `path`. If the file is empty now, the sample comes from its fullest recent version.
fn read(worktree: &Worktree<'_>, path: &str) -> Option<Sample> {
    let mut settings = Settings::default();
    settings.guess("path", path, "its rows have texts");
    if Format::of(path) == Format::Csv {
        let mut numbered = settings.clone();
        numbered.guess("fields.text", 1, "");
        if rows(worktree, &numbered).is_some_and(|all| sample::lacks_header(&all)) {
            return sample_with(worktree, path, numbered);
        }
    }
    let whole = worktree
        .text(path)
        .and_then(|text| format::to_json(&text, path).ok())
        .unwrap_or_default();
    let mut lists = Object::parse(&whole)
        .map(|top| top.members)
        .unwrap_or_default();
    let has_arrays = lists.iter().any(|member| member.value.starts_with('['));
    let opening = if has_arrays { '[' } else { '{' };
    lists.retain(|member| member.value.starts_with(opening) && !is_named_like_a_log(&member.name));
    lists.sort_by_key(|member| !has_word(&member.name, &QUEUE_WORDS));

    // Each place that may hold the rows: the key that leads to it, and its JSON.
    let mut places = Vec::from_iter(
        lists
            .iter()
            .map(|member| (Some(&*member.name), member.value)),
    );
    if !has_arrays {
        places.insert(0, (None, &whole));
    }
    places.into_iter().find_map(|(key, holder)| {
        let mut settings = settings.clone();
        if let Some(key) = key {
            settings.guess("rows", key, "the key that holds them");
        }
        let mut sample = sample_with(worktree, path, settings)?;
        sample.is_bare_list =
            json::elements(holder).is_ok_and(|all| all.iter().any(|it| it.starts_with('"')));
        Some(sample)
    })
}

fn sample_with(worktree: &Worktree<'_>, path: &str, settings: Settings) -> Option<Sample> {
    let document = rows(worktree, &settings)?;
    if document.rows.is_empty() && path == Queue::default().path {
        return Some(Sample::empty(path, settings));
    }
    Sample::new(path, settings, &document)
}

/// The file as `settings` read it, or its fullest recent version if it has no rows now.
fn rows(worktree: &Worktree<'_>, settings: &Settings) -> Option<Document> {
    let queue = settings.queue()?;
    let document = Store::new(worktree.repo, &queue, worktree.root)
        .read()
        .ok()?;
    if document.rows.is_empty() {
        return last_rows(worktree, &queue).or(Some(document));
    }
    Some(document)
}

fn last_rows(worktree: &Worktree<'_>, queue: &Queue) -> Option<Document> {
    let revisions = worktree.revisions(queue).ok()?;
    let mut reader = VersionReader::new(worktree.repo, queue);
    let versions = revisions
        .iter()
        .rev()
        .take(20)
        .filter_map(|revision| reader.after(revision).ok()??.ok());
    versions
        .max_by_key(|document| document.rows.len())
        .filter(|document| !document.rows.is_empty())
}
