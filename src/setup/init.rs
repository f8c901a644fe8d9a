//! A first `kittyclaw.toml`, fitted to the journal and the files that are there.

use std::collections::BTreeSet;
use std::path::Path;

use toml::Value;

use super::guess::{self, Setting, guessed};
use crate::config::{DEFAULT_CHANNEL, DEFAULT_QUEUE, Queue};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::sys::limit;
use crate::sys::text::{count, visible};
use crate::time::{Instant, Span};

const QUEUE_WORDS: [&str; 6] = ["queue", "stock", "post", "schedul", "draft", "tweet"];
const ARCHIVE_WORDS: [&str; 5] = ["posted", "sent", "published", "archive", "history"];
const MOST_CANDIDATES: usize = 200;
const LOOK_BACK: Span = Span::days(90);

const HEAD: &str = "\
# kittyclaw's config. Check each line that says \"guessed\".

# Share the journal between clones and CI runners through this remote.
# sync = \"origin\"
";
const NO_CHANNEL: &str = "
# To watch a deploy too, end its script with `kittyclaw receipt write`, and say when it is due.
# [channel.deploy]
# schedule = \"@daily\"
# grace = \"8h\"
";
const TAIL: &str = "
# Without a notifier, incidents reach you only through cron's mail.
# [notify.ops]
# type = \"slack\"
# url_env = \"SLACK_WEBHOOK_URL\"
";

/// The text of a guessed config, and what it watches.
pub struct FirstConfig {
    pub text: String,
    pub channels: Vec<ChannelName>,
    /// The path of the queue that was found.
    pub queue: Option<String>,
    pub guesses: usize,
}

/// `file` is the queue, if the caller knows it.
pub fn draft(repo: &Repo, snapshot: &Snapshot, file: Option<String>) -> Result<FirstConfig> {
    let queue = find_queue(repo, repo.require_worktree()?, file)?;
    let seen = snapshot
        .known_state()
        .channels
        .iter()
        .filter(|(_, state)| state.has_deploys);
    let mut channels: Vec<_> = seen.map(|(name, _)| name.clone()).collect();
    if channels.is_empty() && queue.is_none() {
        channels.push(DEFAULT_CHANNEL.into());
    }
    let mut tables = Vec::new();
    for name in &channels {
        tables.push(("channel", &**name, channel(snapshot, name)?));
    }
    let (path, settings) = queue.unzip();
    tables.extend(settings.map(|settings| ("queue", DEFAULT_QUEUE, settings)));
    let body: String = tables
        .iter()
        .map(|(section, name, settings)| table(section, name, settings))
        .collect();
    let guesses = tables
        .iter()
        .flat_map(|(.., settings)| settings)
        .filter(|setting| setting.value.is_some())
        .count();
    let text = [
        HEAD,
        &body,
        if channels.is_empty() { NO_CHANNEL } else { "" },
        TAIL,
    ]
    .concat();
    Ok(FirstConfig {
        text,
        channels,
        queue: path,
        guesses,
    })
}

fn table(section: &str, name: &str, settings: &[Setting]) -> String {
    let is_bare = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    // A JSON string is a TOML key, and unlike toml's own spelling it stays on one line.
    let key = if is_bare {
        name.into()
    } else {
        crate::sys::json::quote(name).replace('\u{7f}', "\\u007f")
    };
    let line = |Setting { key, value, note }: &Setting| match value {
        Some(value) => format!("{key} = {value}  # {}\n", visible(note)),
        None => format!("# {key} = {note}\n"),
    };
    format!(
        "\n[{section}.{key}]\n{}",
        settings.iter().map(line).collect::<String>()
    )
}

fn channel(snapshot: &Snapshot, name: &ChannelName) -> Result<Vec<Setting>> {
    let since = snapshot
        .known_state()
        .channel(name)
        .successes
        .last()
        .unwrap_or(snapshot.now)
        - LOOK_BACK;
    let (mut times, mut targets) = (BTreeSet::<Instant>::new(), BTreeSet::new());
    snapshot.receipts(Some(name), since, |record, receipt, _| {
        if receipt.is_success()
            && (since..=snapshot.now).contains(&record.at)
            && !snapshot.is_voided(record.id)
        {
            times.insert(record.at);
            targets.extend(
                receipt
                    .work
                    .targets
                    .iter()
                    .map(|target| target.name.clone()),
            );
        }
    })?;
    let mut gaps: Vec<_> = times
        .iter()
        .zip(times.iter().skip(1))
        .map(|(earlier, later)| *later - *earlier)
        .collect();
    // The receipts of one deploy's targets come minutes apart, and say nothing of its rhythm.
    gaps.retain(|gap| *gap >= Span::minutes(10));
    gaps.sort();
    let mut settings = match gaps.get(gaps.len() * 9 / 10).filter(|_| gaps.len() >= 2) {
        Some(usual) => {
            let hours = (usual.in_hours().0 * 1.08).ceil();
            vec![guessed(
                "max_age",
                format!("{hours}h"),
                format_args!(
                    "of {}, most came within {usual} of the last",
                    count(times.len(), "deploy")
                ),
            )]
        }
        None => vec![
            guessed("schedule", "@daily", "too few receipts to show a rhythm"),
            guessed("grace", "8h", "so it is due by 08:00 UTC"),
        ],
    };
    if !targets.is_empty() {
        settings.push(guessed(
            "targets",
            Value::from(Vec::from_iter(targets)),
            "named in its receipts; each will need a success",
        ));
    }
    Ok(settings)
}

fn find_queue(
    repo: &Repo,
    root: &Path,
    file: Option<String>,
) -> Result<Option<(String, Vec<Setting>)>> {
    let fit = |path: String| {
        Some((
            guess::queue(&path, &limit::QUEUE.read(&root.join(&path)).ok()??)?,
            path,
        ))
    };
    if let Some(path) = file {
        let error = Error::new(format!(
            "{path} is not a file of JSON rows with a time and a text under any usual name"
        ));
        let (settings, path) = fit(path)
            .ok_or_else(|| error.hint("run `kittyclaw init` alone, and set `fields` by hand"))?;
        return Ok(Some((path, settings)));
    }
    let likeness = |path: &String| {
        QUEUE_WORDS
            .iter()
            .filter(|word| path.to_lowercase().contains(*word))
            .count()
    };
    let is_json = |path: &String| {
        [".jsonl", ".ndjson", ".json"]
            .iter()
            .any(|ending| path.ends_with(ending))
            && !path.ends_with(".timely.jsonl")
    };
    let mut tracked: Vec<_> = repo
        .staged()?
        .paths()
        .filter(is_json)
        .filter(|path| likeness(path) > 0)
        .collect();
    let is_archive = |path: &String| {
        ARCHIVE_WORDS
            .iter()
            .any(|word| path.to_lowercase().contains(word))
    };
    tracked.sort_by_key(|path| {
        (
            is_archive(path),
            std::cmp::Reverse(likeness(path)),
            path.len(),
        )
    });
    let mut candidates = [Queue::default().path]
        .into_iter()
        .chain(tracked)
        .take(MOST_CANDIDATES);
    Ok(candidates
        .find_map(fit)
        .map(|(settings, path)| (path, settings)))
}
