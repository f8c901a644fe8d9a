//! Finding the files and folders that may be a queue, and telling a queue from a log of what was sent.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::sample::Sample;
use super::workflow::Workflow;
use super::{Worktree, flags};
use crate::config::draft::Settings;
use crate::config::{Format, Queue};
use crate::error::{Error, Result};
use crate::queue::file::words::{self, plain};
use crate::queue::format::{self, folder};
use crate::queue::past::versions::VersionReader;
use crate::queue::{Document, Store};
use crate::sys::json::Object;
use crate::time::{self, UTC};

/// The description of what was searched, shown when no queue is found.
pub const LOOKED_FOR: &str = "tracked JSON, CSV, YAML and TOML files and folders that are named like one or by a scheduled workflow, and whose rows have a text. \
    Logs of sent posts do not count; cursor files, rotations and folders of pictures are not supported";

const ENDINGS: [&str; 8] = [
    ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".yml", ".yaml", ".toml",
];
const QUEUE_WORDS: [&str; 10] = [
    "queue", "stock", "post", "schedul", "draft", "tweet", "toot", "pending", "content", "calendar",
];
/// Words that suggest a queue in a folder's name. "posts" is not among them, because a blog's `posts` is not a queue.
const FOLDER_WORDS: [&str; 6] = ["queue", "schedul", "outbox", "pending", "tweets", "toots"];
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

/// Every likely queue, best first.
pub(super) fn all(site: &Worktree<'_>, workflows: &[Workflow]) -> Vec<Sample> {
    let words = workflows.iter().flat_map(|it| {
        it.text
            .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
    });
    let mentioned: BTreeSet<_> = words.collect();
    let is_mentioned = |path: &str| {
        path.split('/').all(|name| mentioned.contains(name))
            || path
                .rsplit('/')
                .next()
                .is_some_and(|name| name.contains('.') && mentioned.contains(name))
    };
    let likeness = |path: &str| {
        2 * usize::from(is_mentioned(path))
            + QUEUE_WORDS
                .iter()
                .filter(|word| path.to_lowercase().contains(*word))
                .count()
    };
    let own = site
        .tracked
        .iter()
        .filter(|path| !path.split('/').any(|part| ELSEWHERE.contains(&part)));
    let files = own.clone().filter(|path| {
        ENDINGS
            .iter()
            .any(|ending| path.to_lowercase().ends_with(ending))
            && !path.ends_with(".timely.jsonl")
    });
    let folders = own
        .filter_map(|path| path.rsplit_once('/'))
        .filter(|(folder, name)| {
            let last = folder.rsplit('/').next().unwrap_or_default().to_lowercase();
            folder::is_post(name)
                && (is_mentioned(folder) || FOLDER_WORDS.iter().any(|word| last.contains(word)))
        });
    let paths: BTreeSet<_> = files
        .map(String::as_str)
        .chain(folders.map(|(folder, _)| folder))
        .collect();
    let mut paths: Vec<_> = paths
        .into_iter()
        .filter(|path| likeness(path) > 0 && !is_named_like_a_log(path))
        .collect();
    let usual = Queue::default().path;
    paths.retain(|path| *path != usual);
    paths.sort_by_key(|path| (Reverse(likeness(path)), path.len()));

    let samples = [usual.as_str()]
        .into_iter()
        .chain(paths)
        .take(MOST_CANDIDATES)
        .filter_map(|path| read(site, path));
    let mut samples: Vec<_> = samples.filter(|sample| !is_log(site, sample)).collect();
    // A file with neither dates nor flags needs a stronger hint than "content", which any data file's path may have.
    samples.retain(|sample| {
        !sample.label.is_empty()
            || flags::has_any(sample)
            || likeness(&sample.path.to_lowercase().replace("content", "")) > 0
            || is_mentioned(&sample.path)
    });
    samples.sort_by_key(|sample| sample.label.is_empty() && !flags::has_any(sample));
    let first = samples.first().map(|sample| format!("{}/", sample.path));
    samples.retain(|sample| {
        first
            .as_ref()
            .is_none_or(|folder| !sample.path.starts_with(folder))
    });
    samples
}

/// The queue that the user has named.
pub(super) fn named(site: &Worktree<'_>, path: &str) -> Result<Sample> {
    let by_hand = "run `kittyclaw init` alone, and write [queue.NAME] by hand";
    let sample = read(site, path).ok_or_else(|| {
        let cause = Store::new(
            site.repo,
            &Queue {
                path: path.into(),
                ..Queue::default()
            },
            site.root,
        )
        .read()
        .err();
        let error = Error::new(format!(
            "{path} is no queue: it has no rows with a text under any usual name"
        ));
        error
            .details(cause.map(|cause| cause.message))
            .hint(by_hand)
    })?;
    match is_log(site, &sample) {
        true => Err(Error::new(format!(
            "{path} is no queue: it looks like a log of posts that have been sent"
        ))
        .hint(by_hand)),
        false => Ok(sample),
    }
}

/// Whether a path or a key has a name that suggests a log of sent posts.
pub(super) fn is_named_like_a_log(name: &str) -> bool {
    name.split(|c: char| !c.is_alphanumeric())
        .any(|word| words::went_out(word) || LOG_WORDS.contains(&&*word.to_lowercase()))
}

/// Whether the rows are a log of past posts: no row is scheduled or dated in the future, and either every row has a
/// service's response, or the rows have no flags and their times look like clock readings.
fn is_log(site: &Worktree<'_>, sample: &Sample) -> bool {
    let (rows, labels) = (sample.rows(), sample.labels());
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
        && times.iter().all(|time| *time <= site.now)
        && (has_results || is_clocked && !flags::has_any(sample))
}

/// A sample of the rows at `path`. If the file is empty now, the sample comes from its fullest recent version.
fn read(site: &Worktree<'_>, path: &str) -> Option<Sample> {
    let mut plain = Settings::default();
    plain.guess("path", path, "its rows have texts");
    let with = |key, value: toml::Value, why| {
        let mut settings = plain.clone();
        settings.guess(key, value, why);
        settings
    };
    let mut ways = Vec::new();
    let whole = site
        .text(path)
        .and_then(|text| format::to_json(&text, path).ok())
        .unwrap_or_default();
    let mut lists = Object::parse(&whole)
        .map(|top| top.members)
        .unwrap_or_default();
    lists.retain(|member| member.value.starts_with(['[', '{']));
    lists.sort_by_key(|member| {
        !QUEUE_WORDS
            .iter()
            .any(|word| member.name.to_lowercase().contains(word))
    });
    let has_lists = lists.iter().any(|member| member.value.starts_with('['));
    lists.retain(|member| {
        !is_named_like_a_log(&member.name) && (!has_lists || member.value.starts_with('['))
    });
    ways.extend((!has_lists).then(|| plain.clone()));
    ways.extend(
        lists
            .iter()
            .map(|member| with("rows", (&*member.name).into(), "the key that holds them")),
    );
    if Format::of(path) == Format::Csv {
        ways.push(with("fields.text", 1.into(), ""));
    }
    ways.into_iter().find_map(|settings| {
        let queue = settings.queue()?;
        let document = Store::new(site.repo, &queue, site.root).read().ok()?;
        if !document.rows.is_empty() {
            // A table without a header must have a time column, or else any table would pass for a queue.
            let is_numbered = settings.has("fields.text");
            return Sample::new(path, settings, &document)
                .filter(|sample| !is_numbered || !sample.label.is_empty());
        }
        match last_rows(site, &queue) {
            Some(document) => Sample::new(path, settings, &document),
            None => (path == Queue::default().path).then(|| Sample::empty(path, settings)),
        }
    })
}

fn last_rows(site: &Worktree<'_>, queue: &Queue) -> Option<Document> {
    let (revisions, mut reader) = (
        site.revisions(queue).ok()?,
        VersionReader::new(site.repo, queue),
    );
    let versions = revisions
        .iter()
        .rev()
        .take(20)
        .filter_map(|revision| reader.after(revision).ok()??.ok());
    versions
        .max_by_key(|document| document.rows.len())
        .filter(|document| !document.rows.is_empty())
}
