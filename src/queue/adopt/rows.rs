//! Telling what the fields of some rows are for, by their names and by what they hold.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

use crate::config::words::plain;
use crate::sys::json::Object;
use crate::time::{self, DateOrder, Form, UTC, WrittenTime};

/// The usual names of the label field, best first, as [`plain`] normalises them.
const LABELS: &[&str] = &[
    "plannedfor",
    "scheduledat",
    "scheduledfor",
    "scheduledtime",
    "scheduleddate",
    "scheduled",
    "schedule",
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
    "day",
    "日時",
    "投稿日時",
    "日付",
    "filedate",
    "key",
];
const LABEL_PARTS: &[&str] = &[
    "schedul", "planned", "publish", "post", "send", "date", "time",
];
/// Substrings of a field name which show that its time is not the time at which the row is due.
const NOT_LABELS: &[&str] = &[
    "created",
    "updated",
    "modified",
    "added",
    "generated",
    "posted",
    "published",
    "sent",
    "tweeted",
    "source",
    "expir",
    "last",
    "end",
];
/// Substrings of a field name which show that its prose is about the post, and is not its text.
const NOT_TEXTS: &[&str] = &[
    "alttext", "imagealt", "prompt", "note", "comment", "error", "tags",
];
/// The fewest words in a value that counts as prose.
const LEAST_WORDS: usize = 3;

/// Whether `text` is a time, and not a plain number that could be read as one.
pub(super) fn is_spelled_time(text: &str) -> bool {
    text.trim().parse::<f64>().is_err() && read_any(text.trim()).is_some()
}

/// The number of words in `text`, apart from links and tags.
fn word_count(text: &str) -> usize {
    let words = text
        .split_whitespace()
        .filter(|word| !word.contains('/') && !word.starts_with('#'));
    // Chinese and Japanese have no spaces, while an ASCII id or file name is one word whatever its punctuation.
    words
        .map(|word| {
            if word.is_ascii() {
                1
            } else {
                word.unicode_words().count()
            }
        })
        .sum()
}

/// Reads a time with the month first, or else with the day first.
pub(super) fn read_any(text: &str) -> Option<WrittenTime> {
    [DateOrder::Mdy, DateOrder::Dmy]
        .into_iter()
        .find_map(|order| time::parse_ordered(text, UTC, Some(order)).ok())
}

pub(super) fn is_date(text: &str) -> bool {
    read_any(text).is_some_and(|time| time.form == Form::Date)
}

/// Rows as objects.
pub(super) struct Rows<'a>(pub Vec<Object<'a>>);

impl<'a> Rows<'a> {
    pub(super) fn of(sources: impl IntoIterator<Item = &'a String>) -> Self {
        Self(
            sources
                .into_iter()
                .filter_map(|source| Object::parse(source).ok())
                .collect(),
        )
    }

    pub(super) fn names(&self) -> BTreeSet<&str> {
        self.0
            .iter()
            .flat_map(|row| &row.members)
            .map(|member| &*member.name)
            .collect()
    }

    /// The values that the rows have in `field`, without the blank ones.
    pub(super) fn values(&self, field: &str) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|row| Some(row.text(field)?.trim().to_owned()))
            .collect()
    }

    /// The fields whose names are in `usual`, in the order of `usual`.
    pub(super) fn named(&self, usual: &[&str]) -> Vec<&str> {
        let mut names = Vec::from_iter(self.names());
        let rank = |name: &&str| usual.iter().position(|usual| *usual == plain(name));
        names.retain(|name| rank(name).is_some());
        names.sort_by_key(rank);
        names
    }

    /// The first of the `usual` fields in which most rows have a value.
    pub(super) fn field(&self, usual: &[&str]) -> Option<String> {
        let is_mostly_filled = |name: &&str| self.values(name).len() * 2 > self.0.len();
        self.named(usual)
            .into_iter()
            .find(is_mostly_filled)
            .map(String::from)
    }

    /// Whether `field` is in use, and most of its values are times.
    pub(super) fn holds_times(&self, field: &str) -> bool {
        let values = self.values(field);
        values
            .iter()
            .filter(|value| read_any(value).is_some())
            .count()
            * 2
            > values.len()
    }

    /// The field with the most words, among those that hold prose in most rows. Any column of a table without a header
    /// will do, since its dates have shown that it is a queue.
    pub(super) fn prose_field(&self) -> Option<String> {
        let counts =
            |name: &str| Vec::from_iter(self.values(name).iter().map(|value| word_count(value)));
        let is_prose = |name: &str| {
            let long = counts(name)
                .into_iter()
                .filter(|words| *words >= LEAST_WORDS);
            let is_aside =
                plain(name) == "alt" || NOT_TEXTS.iter().any(|word| plain(name).contains(word));
            long.count() * 2 > self.0.len() && !is_aside
        };
        self.names()
            .into_iter()
            .filter(|name| {
                (name.parse::<usize>().is_ok() || is_prose(name)) && !self.holds_times(name)
            })
            .max_by_key(|name| counts(name).into_iter().sum::<usize>())
            .map(String::from)
    }

    /// The one column that has a date in every row, and whose name does not say that the date is something else.
    pub(super) fn only_date_column(&self) -> Option<String> {
        let is_dated = |name: &&str| {
            let dates = self
                .values(name)
                .iter()
                .filter(|value| is_spelled_time(value))
                .count();
            dates == self.0.len() && !NOT_LABELS.iter().any(|word| plain(name).contains(word))
        };
        match Vec::from_iter(self.names().into_iter().filter(is_dated))[..] {
            [only] => Some(only.into()),
            _ => None,
        }
    }

    pub(super) fn label(&self, text: &str) -> Vec<String> {
        let is_likely = |name: &&str| {
            let has = |words: &[&str]| words.iter().any(|word| plain(name).contains(word));
            has(LABEL_PARTS) && !has(NOT_LABELS) || name.parse::<usize>().is_ok()
        };
        let likely: Vec<_> = self
            .named(LABELS)
            .into_iter()
            .chain(self.names().into_iter().filter(is_likely))
            .collect();
        let Some(label) = likely
            .iter()
            .find(|name| **name != text && self.holds_times(name))
        else {
            return Vec::new();
        };
        let is_clock = |name: &&&str| {
            let values = self.values(name);
            !values.is_empty()
                && values.iter().all(|value| {
                    value.contains(':') && time::parse(&format!("2000-01-01 {value}"), UTC).is_ok()
                })
        };
        let mut fields = vec![(*label).to_owned()];
        // A bare date may have its time of day in a field of its own.
        if self.values(label).iter().all(|value| is_date(value))
            && let Some(clock) = likely.iter().find(is_clock)
        {
            fields.push((*clock).to_owned());
        }
        fields
    }
}
