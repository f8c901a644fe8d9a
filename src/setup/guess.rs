//! Guessing a queue's settings from its rows.

use std::collections::{BTreeMap, BTreeSet};

use chrono::DateTime;
use toml::Value;
use unicode_segmentation::UnicodeSegmentation;

use crate::config::Queue;
use crate::queue::Document;
use crate::sys::json::{self, Object};
use crate::sys::text::excerpt;
use crate::time::{self, Instant, UTC, Zone};

/// Field names, best first, compared in lower case without `_` or `-`.
const LABELS: &[&str] = &[
    "plannedfor",
    "scheduledat",
    "scheduledfor",
    "scheduledtime",
    "scheduled",
    "publishat",
    "postat",
    "sendat",
    "dueat",
    "due",
    "datetime",
    "when",
    "at",
    "ts",
    "timestamp",
    "date",
    "time",
];
const TEXTS: &[&str] = &[
    "text", "content", "body", "message", "caption", "post", "tweet", "raw",
];
const IDS: &[&str] = &["id", "uuid", "postid", "slug", "key"];
const STATUSES: &[&str] = &["status", "state"];
/// As a flag's name or a status's value: the post went out, or it never will.
const SENT: &[&str] = &[
    "posted",
    "sent",
    "published",
    "done",
    "used",
    "tweeted",
    "success",
    "completed",
];
const DROPPED: &[&str] = &[
    "failed",
    "error",
    "expired",
    "skipped",
    "cancelled",
    "canceled",
    "rejected",
    "deleted",
    "archived",
];
const MEDIA: &[&str] = &["media", "image", "video", "photo", "attachment"];
/// Tried first, since offsets alone cannot tell a zone from its neighbours.
const ZONES: &[&str] = &[
    "UTC",
    "Asia/Tokyo",
    "Asia/Shanghai",
    "Asia/Kolkata",
    "Europe/Berlin",
    "Europe/London",
    "America/New_York",
    "America/Chicago",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "Australia/Sydney",
];
const MOST_SLOTS: usize = 24;

/// One line of the config.
pub struct Setting {
    pub key: String,
    /// `None` is a line for the user to fill in; the note then holds an example.
    pub value: Option<Value>,
    pub note: String,
}

/// A setting whose value is a guess, with the reason for it.
pub fn guessed(key: &str, value: impl Into<Value>, why: impl std::fmt::Display) -> Setting {
    Setting {
        key: key.into(),
        value: Some(value.into()),
        note: format!("guessed: {why}"),
    }
}

/// `None` unless the file holds rows that each have a time and a text.
pub fn queue(path: &str, bytes: &[u8]) -> Option<Vec<Setting>> {
    let base = Queue {
        path: path.into(),
        ..Queue::default()
    };
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if text.trim().is_empty() && path == Queue::default().path {
        return Some(vec![
            guessed("path", path, "the usual place"),
            slots_of(&[], UTC),
        ]);
    }
    let keys = Object::parse(&text)
        .ok()
        .filter(|_| base.is_array())
        .into_iter()
        .flat_map(|top| top.members);
    let keys = keys
        .filter(|member| member.value.starts_with('['))
        .map(|member| Some(member.name.into_owned()));
    [None].into_iter().chain(keys).find_map(|key| {
        let document = Document::parse(
            bytes,
            &Queue {
                rows: key.clone(),
                ..base.clone()
            },
        )
        .ok()?;
        let rows = Rows(
            (0..document.rows.len())
                .filter_map(|index| Object::parse(document.source(index)).ok())
                .collect(),
        );
        let mut settings = vec![guessed("path", path, "its rows have times and texts")];
        settings.extend(key.map(|key| guessed("rows", key, "the key that holds the array")));
        settings.extend(rows.settings(&base)?);
        Some(settings)
    })
}

struct Rows<'a>(Vec<Object<'a>>);

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

impl Rows<'_> {
    fn names(&self) -> BTreeSet<&str> {
        self.0
            .iter()
            .flat_map(|row| &row.members)
            .map(|member| &*member.name)
            .collect()
    }

    fn values(&self, field: &str) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|row| row.text(field))
            .map(Into::into)
            .collect()
    }

    /// The best-named field in which most rows have a value that `fits`.
    fn field(&self, usual: &[&str], fits: impl Fn(&str) -> bool) -> Option<&str> {
        let names = self.names();
        let mut named = usual
            .iter()
            .flat_map(|usual| names.iter().filter(move |name| plain(name) == *usual));
        named
            .find(|name| {
                self.values(name).iter().filter(|value| fits(value)).count() * 2 > self.0.len()
            })
            .copied()
    }

    fn settings(&self, defaults: &Queue) -> Option<Vec<Setting>> {
        let label = self.field(LABELS, |value| time::parse(value, UTC).is_ok())?;
        let clock = self.field(&["time"], |value| {
            time::parse(&format!("2000-01-01 {value}"), UTC).is_ok()
        });
        let parts: Vec<_> = [label]
            .into_iter()
            .chain(clock.filter(|_| plain(label) == "date"))
            .collect();
        let labels: Vec<_> = self
            .0
            .iter()
            .filter_map(|row| {
                Some(
                    parts
                        .iter()
                        .map(|part| row.text(part))
                        .collect::<Option<Vec<_>>>()?
                        .join(" "),
                )
            })
            .collect();
        let text = self.field(TEXTS, |_| true)?;

        let mut settings = Vec::new();
        let zone = zone_of(&labels);
        settings.push(match zone {
            Some(zone) => guessed("timezone", zone.name(), "it fits the labels' offsets"),
            None => guessed("timezone", "UTC", "the labels do not say"),
        });
        settings.push(slots_of(&labels, zone.unwrap_or(UTC)));
        if parts != defaults.fields.planned_for {
            let value = if parts.len() == 1 {
                Value::from(label)
            } else {
                Value::from(parts)
            };
            settings.push(guessed("fields.planned_for", value, "it holds a time"));
        }
        settings.extend((text != "text").then(|| guessed("fields.text", text, "by its name")));
        settings.extend(
            self.field(IDS, |_| true)
                .filter(|id| *id != "id")
                .map(|id| guessed("fields.id", id, "by its name")),
        );
        settings.extend(self.media(defaults));
        settings.extend(self.flags(label));
        let longest = self
            .values(text)
            .iter()
            .map(|text| text.graphemes(true).count())
            .max()
            .unwrap_or(0);
        let most = longest.next_multiple_of(100).max(defaults.max_length);
        settings.push(guessed(
            "max_length",
            most as i64,
            format_args!("the longest text has {longest} graphemes"),
        ));
        Some(settings)
    }

    fn media(&self, defaults: &Queue) -> Vec<Setting> {
        let is_used = |name: &&str| {
            self.0
                .iter()
                .any(|row| row.get(name).is_some_and(json::is_set))
        };
        let is_media = |name: &&str| {
            MEDIA.iter().any(|word| plain(name).contains(word)) && !plain(name).contains("alt")
        };
        let used: Vec<_> = self
            .names()
            .into_iter()
            .filter(is_media)
            .filter(is_used)
            .collect();
        if used.is_empty() {
            return vec![guessed("alternation", false, "no row has media")];
        }
        let unusual = used
            .iter()
            .any(|name| !defaults.fields.media.iter().any(|field| field == name));
        let fields = unusual.then(|| guessed("fields.media", used, "by their names"));
        fields
            .into_iter()
            .chain([guessed("alternation", true, "some rows have media")])
            .collect()
    }

    /// For a queue that flags its sent rows.
    fn flags(&self, label: &str) -> Vec<Setting> {
        let (mut posted, mut mark, mut new_row) =
            (toml::Table::new(), toml::Table::new(), toml::Table::new());
        let went_out = |word: &str| SENT.contains(&plain(word).trim_start_matches("is"));
        let is_over =
            |word: &str| went_out(word) || DROPPED.contains(&plain(word).trim_start_matches("is"));
        let mut pending = String::new();
        for name in self.names().into_iter().filter(|name| *name != label) {
            let seen: BTreeSet<_> = self.values(name).into_iter().collect();
            let spelled = |[no, yes]: &[Value; 2]| {
                seen.iter()
                    .all(|value| [no.to_string(), yes.to_string()].contains(value))
            };
            let switch = [[false.into(), true.into()], [0.into(), 1.into()]]
                .into_iter()
                .find(spelled);
            if let Some([no, yes]) = switch.filter(|_| is_over(name)) {
                posted.insert(name.into(), vec![yes.clone()].into());
                mark.extend(went_out(name).then(|| (name.into(), yes)));
                new_row.extend(went_out(name).then(|| (name.into(), no)));
            } else if STATUSES.contains(&plain(name).as_str()) {
                let (mut over, waiting): (Vec<_>, Vec<_>) =
                    seen.into_iter().partition(|value| is_over(value));
                let sent = over
                    .iter()
                    .find(|value| went_out(value))
                    .cloned()
                    .unwrap_or_else(|| "posted".into());
                over.extend((!over.contains(&sent)).then(|| sent.clone()));
                posted.insert(name.into(), over.into());
                mark.insert(name.into(), sent.into());
                new_row.extend(
                    waiting
                        .first()
                        .filter(|_| waiting.len() == 1)
                        .map(|value| (name.into(), value.as_str().into())),
                );
                pending.extend((!waiting.is_empty()).then(|| {
                    format!("; these will be sent: {}", excerpt(&waiting.join(", "), 60))
                }));
            }
        }
        let stamp = self
            .names()
            .into_iter()
            .find(|name| *name != label && plain(name).strip_suffix("at").is_some_and(went_out));
        posted.extend(
            stamp
                .filter(|_| posted.is_empty())
                .map(|name| (name.into(), vec!["*"].into())),
        );
        let tables = [
            (
                "posted",
                posted,
                format!("such a row is not pending{pending}"),
            ),
            ("mark", mark, "what `queue done` sets".into()),
            ("new_row", new_row, "what `queue add` sets".into()),
        ];
        tables
            .into_iter()
            .filter(|(_, table, _)| !table.is_empty())
            .map(|(key, table, why)| guessed(key, table, why))
            .collect()
    }
}

/// The zone whose offsets agree with the most labels.
fn zone_of(labels: &[String]) -> Option<Zone> {
    let offset = |label: &String| {
        let instant = time::parse(label, UTC).ok()?.instant;
        let spelled = ["%FT%T%.f%#z", "%FT%R%#z", "%F %T%.f%#z", "%F %R%#z"]
            .iter()
            .find_map(|format| DateTime::parse_from_str(label, format).ok())?;
        Some((instant, spelled.format("%z").to_string()))
    };
    let offsets: Vec<(Instant, String)> =
        labels.iter().rev().take(200).filter_map(offset).collect();
    let zones = ZONES
        .iter()
        .filter_map(|name| name.parse().ok())
        .chain(chrono_tz::TZ_VARIANTS);
    let misfits = |zone: &Zone| {
        offsets
            .iter()
            .filter(|(instant, offset)| instant.in_zone(*zone).format("%z") != *offset)
            .count()
    };
    zones.min_by_key(misfits).filter(|_| !offsets.is_empty())
}

/// The times of day that recur, if they account for most labels.
fn slots_of(labels: &[String], zone: Zone) -> Setting {
    let mut counts = BTreeMap::<String, usize>::new();
    for written in labels
        .iter()
        .filter_map(|label| time::parse(label, zone).ok())
    {
        *counts
            .entry(written.instant.in_zone(zone).format("%H:%M"))
            .or_default() += 1;
    }
    let few = labels.len() < 2 * counts.len()
        && counts
            .keys()
            .all(|time| time.ends_with(":00") || time.ends_with(":30"));
    counts.retain(|_, count| *count > 1 || few);
    if !(1..=MOST_SLOTS).contains(&counts.len())
        || counts.values().sum::<usize>() * 5 < labels.len() * 4
    {
        return Setting {
            key: "slots".into(),
            value: None,
            note: "[\"09:00\", \"18:00\"]  # when the job posts; the labels show no pattern".into(),
        };
    }
    guessed(
        "slots",
        Vec::from_iter(counts.into_keys()),
        "the labels' times of day",
    )
}
