//! Guesses the names of a queue's fields, and its settings for length and media.

use toml::Value;

use super::sample::{Rows, Sample};
use super::workflow::Workflow;
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::queue::Content;
use crate::queue::file::words::plain;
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
/// The known networks: the keywords that identify each, its `count` setting, and its `max_length` if it has no `count`.
const NETWORKS: [(&[&str], Option<&str>, i64); 6] = [
    (&["tweet", "twitter"], Some("x"), 0),
    (&["bluesky", "bsky", "atproto"], None, 300),
    (&["mastodon", "toot"], Some("mastodon"), 0),
    (&["instagram"], None, 2200),
    (&["linkedin"], None, 3000),
    (&["telegram"], None, 4096),
];
/// The minimum number of text-only rows that shows deliberate alternation. Fewer rows could alternate by chance.
const LEAST_ALTERNATING: usize = 3;

/// Guesses the field names, and the length and media rules that the existing rows follow.
pub(super) fn describe(
    sample: &Sample,
    workflow: Option<&Workflow>,
    settings: &mut Settings,
    unsure: &mut Vec<String>,
) {
    let (rows, defaults) = (sample.rows(), Queue::default().fields);
    let name = |name: &String| {
        name.parse::<i64>()
            .map_or_else(|_| name.as_str().into(), Value::from)
    };
    match &sample.label[..] {
        [] => {
            settings.guess("undated", "now", "no row has a date");
            let is_timely = |name: &&str| {
                ["time", "hour", "schedul"]
                    .iter()
                    .any(|word| plain(name).starts_with(word))
            };
            let odd = rows.names().into_iter().find(is_timely);
            unsure.extend(odd.map(|name| {
                format!(
                    "`{name}` may say when a row is due, but it holds no date, so it is not used"
                )
            }));
        }
        label if label == defaults.planned_for => {}
        [one] => settings.guess("fields.planned_for", name(one), "it holds a time"),
        parts => settings.guess(
            "fields.planned_for",
            Vec::from_iter(parts.iter().map(name)),
            "a date and a time of day",
        ),
    }
    match &*plain(&sample.text) {
        _ if sample.text == "text" => {}
        "title" => settings.suppose(
            "fields.text",
            name(&sample.text),
            "the bot may build its text from several fields",
        ),
        _ if sample.has_usual_text() => {
            settings.guess("fields.text", name(&sample.text), "it holds the text")
        }
        _ => settings.suppose("fields.text", name(&sample.text), "it holds the most prose"),
    }
    let is_unique = |field: &String| {
        let mut values = rows.values(field);
        values.sort();
        plain(field) == "id" || values.array_windows().all(|[one, next]| one != next)
    };
    let with_times = |usual| {
        rows.named(usual)
            .into_iter()
            .find(|name| rows.holds_times(name))
            .map(String::from)
    };
    let is_list = |name: &&str| {
        rows.0
            .iter()
            .any(|row| row.get(name).is_some_and(|value| value.starts_with('[')))
    };
    for (key, field, usual) in [
        (
            "fields.id",
            rows.field(IDS, |_| true).filter(is_unique),
            &*defaults.id,
        ),
        ("fields.expires", with_times(EXPIRIES), ""),
        (
            "fields.not_before",
            with_times(EMBARGOES),
            &defaults.not_before,
        ),
        (
            "fields.thread",
            rows.named(THREADS)
                .into_iter()
                .find(is_list)
                .map(String::from),
            "",
        ),
    ] {
        field
            .filter(|field| field != usual)
            .into_iter()
            .for_each(|field| settings.guess(key, field, "by its name"));
    }
    media(sample, &rows, settings);
    length(sample, workflow, settings);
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
        .filter(|[one, next]| !one.1 && !next.1)
        .count();
    match text_only >= LEAST_ALTERNATING && clashes * 10 <= text_only {
        true => settings.guess("alternation", true, "the rows keep text-only posts apart"),
        false => settings.guess("alternation", false, "the rows do not show it"),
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
        .find(|(words, ..)| words.iter().any(|word| said.contains(word)))
    {
        Some((_, Some(count), _)) => settings.guess("count", *count, "the bot names that network"),
        Some(([name, ..], None, most)) => settings.guess(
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
