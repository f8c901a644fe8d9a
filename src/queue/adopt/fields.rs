//! Guesses the names of a queue's fields, and its settings for length and media.

use toml::Value;

use super::rows::Rows;
use super::sample::Sample;
use super::workflow::Workflow;
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::config::words::plain;
use crate::queue::Content;
use crate::sys::json::{self, Object};
use crate::time::{self, UTC};

const IDS: &[&str] = &["id", "uuid", "postid", "slug", "key"];
const MEDIA: &[&str] = &["media", "image", "video", "photo", "attachment"];
const EXPIRIES: &[&str] = &[
    "expires",
    "expiresat",
    "expireat",
    "expiry",
    "expirydate",
    "validuntil",
    "notafter",
    "lastday",
    "until",
];
const EMBARGOES: &[&str] = &["notbefore", "embargo", "embargountil"];
const THREADS: &[&str] = &["thread", "replies", "parts", "threadparts"];
/// How a network limits the length of a post.
enum Limit {
    /// The network counts in a way of its own, which `count` names.
    Count(&'static str),
    MaxLength(i64),
}

/// The known networks, each with the keywords that identify it. The first keyword is its name.
const NETWORKS: [(&[&str], Limit); 6] = [
    (&["tweet", "twitter"], Limit::Count("x")),
    (&["bluesky", "bsky", "atproto"], Limit::MaxLength(300)),
    (&["mastodon", "toot"], Limit::Count("mastodon")),
    (&["instagram"], Limit::MaxLength(2200)),
    (&["linkedin"], Limit::MaxLength(3000)),
    (&["telegram"], Limit::MaxLength(4096)),
];
/// The minimum number of text-only rows that shows deliberate alternation. Fewer rows could alternate by chance.
const LEAST_ALTERNATING: usize = 3;

/// Guesses the field names, and the length and media rules that the existing rows follow.
pub(super) fn describe(sample: &Sample, workflow: Option<&Workflow>, settings: &mut Settings) {
    let rows = sample.rows();
    label(sample, &rows, settings);
    text(sample, settings);
    optional_fields(&rows, settings);
    media(sample, &rows, settings);
    length(sample, workflow, settings);
}

/// A field as the config names it. A table without a header has numbers for its columns.
fn field_name(name: &str) -> Value {
    name.parse::<i64>()
        .map_or_else(|_| name.into(), Value::from)
}

fn label(sample: &Sample, rows: &Rows<'_>, settings: &mut Settings) {
    match &sample.label[..] {
        [] => {
            settings.guess("undated", "now", "no row has a date");
            let is_named_like_a_time = |name: &&str| {
                ["date", "time", "hour", "schedul"]
                    .iter()
                    .any(|word| plain(name).starts_with(word))
            };
            if let Some(name) = rows.names().into_iter().find(is_named_like_a_time) {
                settings.doubt(
                    "undated",
                    format_args!(
                        "`{name}` may say when a row is due, in a form that cannot be read"
                    ),
                );
            }
        }
        label if label == Queue::default().fields.planned_for => {}
        [one] => settings.guess("fields.planned_for", field_name(one), "it holds a time"),
        parts => {
            let names = Vec::from_iter(parts.iter().map(|part| field_name(part)));
            settings.guess("fields.planned_for", names, "a date and a time of day");
        }
    }
}

fn text(sample: &Sample, settings: &mut Settings) {
    if sample.text == "text" {
        return;
    }
    let name = field_name(&sample.text);
    if plain(&sample.text) == "title" {
        settings.suppose(
            "fields.text",
            name,
            "the bot may build its text from several fields",
        );
    } else if sample.has_usual_text() {
        settings.guess("fields.text", name, "it holds the text");
    } else {
        settings.suppose("fields.text", name, "it holds the most prose");
    }
}

/// Guesses the fields for the id, the expiry, the embargo and the thread.
fn optional_fields(rows: &Rows<'_>, settings: &mut Settings) {
    let is_unique = |field: &String| {
        let mut values = rows.values(field);
        values.sort();
        plain(field) == "id" || values.array_windows().all(|[one, next]| one != next)
    };
    let with_times = |usual| {
        rows.named(usual)
            .into_iter()
            .find(|name| rows.holds_times(name))
    };
    let is_list = |name: &&str| {
        rows.0
            .iter()
            .any(|row| row.get(name).is_some_and(|value| value.starts_with('[')))
    };

    let defaults = Queue::default().fields;
    let id = rows.field(IDS).filter(is_unique);
    let fields = [
        ("fields.id", id.as_deref().filter(|id| *id != defaults.id)),
        ("fields.expires", with_times(EXPIRIES)),
        (
            "fields.not_before",
            with_times(EMBARGOES).filter(|name| *name != defaults.not_before),
        ),
        (
            "fields.thread",
            rows.named(THREADS).into_iter().find(is_list),
        ),
    ];
    for (key, field) in fields {
        if let Some(field) = field {
            settings.guess(key, field, "by its name");
        }
    }
}

fn media(sample: &Sample, rows: &Rows<'_>, settings: &mut Settings) {
    let is_set = |row: &Object<'_>, name: &str| row.get(name).is_some_and(json::is_set);
    let is_media = |name: &&str| {
        MEDIA.iter().any(|word| plain(name).contains(word))
            && !["alt", "prompt"]
                .iter()
                .any(|word| plain(name).contains(word))
    };
    let used: Vec<_> = rows
        .names()
        .into_iter()
        .filter(is_media)
        .filter(|name| rows.0.iter().any(|row| is_set(row, name)))
        .collect();
    if used.iter().any(|name| {
        !Queue::default()
            .fields
            .media
            .iter()
            .any(|field| field == name)
    }) {
        settings.guess("fields.media", used.clone(), "by their names");
    }
    let label = |row| Some(time::parse(&sample.label_of(row)?, UTC).ok()?.instant);
    let mut kinds: Vec<_> = rows
        .0
        .iter()
        .map(|row| (label(row), used.iter().any(|name| is_set(row, name))))
        .collect();
    kinds.sort_by_key(|(label, _)| *label);
    let text_only = kinds.iter().filter(|(_, has_media)| !has_media).count();
    let clashes = kinds
        .array_windows()
        .filter(|[(_, has_media), (_, next_has_media)]| !has_media && !next_has_media)
        .count();
    if text_only >= LEAST_ALTERNATING && clashes * 10 <= text_only {
        settings.guess("alternation", true, "the rows keep text-only posts apart");
    } else {
        settings.guess("alternation", false, "the rows do not show it");
    }
}

/// Sets the length limit of the network named in the queue's path or the workflow. If no network is named and an
/// existing row exceeds the default limit, the limit is in effect removed, so that no row is held back.
fn length(sample: &Sample, workflow: Option<&Workflow>, settings: &mut Settings) {
    let said = format!(
        "{} {}",
        sample.path,
        workflow.map_or("", |workflow| &workflow.text)
    )
    .to_lowercase();
    let is_too_long = |queue: Queue| {
        sample.sources().iter().any(|source| matches!(Content::parse(source, &queue), Content::Pending(post) if post.excess.is_some()))
    };
    match NETWORKS
        .iter()
        .find(|(words, _)| words.iter().any(|word| said.contains(word)))
    {
        Some((_, Limit::Count(count))) => {
            settings.guess("count", *count, "the bot names that network")
        }
        Some(([name, ..], Limit::MaxLength(most))) => settings.guess(
            "max_length",
            *most,
            format_args!("the limit of {name}, which the bot names"),
        ),
        _ if settings.queue().is_some_and(is_too_long) => settings.suppose(
            "max_length",
            1_000_000,
            "the bot names no network, so there is no limit; give that of yours",
        ),
        _ => {}
    }
}
