//! A file that may be a queue, with its rows as JSON and its fields by their usual names.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

use crate::config::draft::Settings;
use crate::config::{Format, Queue};
use crate::error::{Error, Result};
use crate::queue::Document;
use crate::queue::file::words::plain;
use crate::sys::json::Object;
use crate::time::{self, DateOrder, Form, UTC, WrittenTime};

/// The maximum number of rows to sample. The last rows are taken, because they show the file's current conventions.
const MOST_ROWS: usize = 2000;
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
const TEXTS: &[&str] = &[
    "text",
    "content",
    "body",
    "message",
    "caption",
    "post",
    "tweet",
    "toot",
    "posttext",
    "tweettext",
    "fulltext",
    "postcontent",
    "copy",
    "raw",
    "本文",
    "投稿文",
    "quote",
];
/// Substrings of a field name which show that its prose is about the post, and is not its text.
const NOT_TEXTS: &[&str] = &[
    "alttext", "imagealt", "prompt", "note", "comment", "error", "tags",
];
/// The fewest words in a value that counts as prose.
const LEAST_WORDS: usize = 3;

/// The rows of a file or folder, and the settings that are known so far.
pub(super) struct Sample {
    pub path: String,
    pub settings: Settings,
    sources: Vec<String>,
    /// The fields that together form the label. The list is empty if the rows are undated.
    pub label: Vec<String>,
    pub text: String,
    /// Whether the file holds plain strings in place of rows with fields.
    pub is_bare_list: bool,
}

impl Sample {
    /// Samples the last rows of `document`. Returns `None` unless most rows have a text.
    pub(super) fn new(path: &str, settings: Settings, document: &Document) -> Option<Self> {
        let last = document.rows.len().saturating_sub(MOST_ROWS)..document.rows.len();
        // An empty file in a folder says nothing of what the others are like.
        let is_empty = |index: &usize| {
            document.file(*index).is_some()
                && Object::parse(document.source(*index)).is_ok_and(|row| {
                    row.members
                        .iter()
                        .all(|it| ["id", "file", "fileDate"].contains(&&*it.name))
                })
        };
        let sources = last
            .filter(|index| !is_empty(index))
            .map(|index| document.source(index).to_owned())
            .collect();
        let mut sample = Self {
            sources,
            ..Self::empty(path, settings)
        };
        let rows = Rows::of(&sample.sources);
        let text = rows
            .field(TEXTS)
            .or_else(|| rows.prose_field())
            .or_else(|| rows.field(&["title"]))?;
        let mut label = rows.label(&text);
        if label.is_empty() && Format::of(path) == Format::Csv {
            label.extend(rows.only_date_column());
        }
        sample.text = text;
        sample.label = label;
        Some(sample)
    }

    /// A queue that has no rows yet, and so has the usual fields.
    pub(super) fn empty(path: &str, settings: Settings) -> Self {
        Self {
            path: path.into(),
            settings,
            sources: Vec::new(),
            label: vec!["plannedFor".into()],
            text: "text".into(),
            is_bare_list: false,
        }
    }

    /// The queue that `settings` describe.
    pub(super) fn queue_with(&self, settings: &Settings) -> Result<Queue> {
        let cannot = || Error::new(format!("cannot fit a config to {}", self.path));
        settings.queue().ok_or_else(cannot)
    }

    /// Whether the text field has one of the usual names, and was not merely found to hold prose.
    pub(super) fn has_usual_text(&self) -> bool {
        TEXTS.contains(&&*plain(&self.text))
    }

    pub(super) fn sources(&self) -> &[String] {
        &self.sources
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Rows::of(&self.sources)
    }

    /// The date orders under which every label parses. Both orders are returned if the labels have the year first.
    pub(super) fn date_orders(&self) -> Vec<DateOrder> {
        let dates = self
            .label
            .first()
            .map(|field| self.rows().values(field))
            .unwrap_or_default();
        let reads_all = |order: &DateOrder| {
            dates
                .iter()
                .filter(|it| read_any(it).is_some())
                .all(|date| time::parse_ordered(date, UTC, Some(*order)).is_ok())
        };
        [DateOrder::Mdy, DateOrder::Dmy]
            .into_iter()
            .filter(reads_all)
            .collect()
    }

    /// Whether some label cannot be read without `date_order`.
    pub(super) fn is_ambiguous(&self) -> bool {
        self.label.first().is_some_and(|field| {
            self.rows()
                .values(field)
                .iter()
                .any(|date| time::parse(date, UTC).is_err() && read_any(date).is_some())
        })
    }

    /// The label of each row that has one.
    pub(super) fn labels(&self) -> Vec<String> {
        self.rows()
            .0
            .iter()
            .filter_map(|row| self.label_of(row))
            .collect()
    }

    pub(super) fn label_of(&self, row: &Object<'_>) -> Option<String> {
        let parts: Option<Vec<_>> = self.label.iter().map(|field| row.text(field)).collect();
        let label = Some(parts?.join(" ")).filter(|label| !label.is_empty())?;
        // An ambiguous date is read in either order, because callers mostly use the time of day, which is the same.
        let respelled = time::parse(&label, UTC)
            .err()
            .and_then(|_| read_any(&label));
        Some(respelled.map_or(label, |it| {
            it.instant
                .in_zone(UTC)
                .format(if it.form == Form::Date { "%F" } else { "%F %T" })
        }))
    }

    /// Whether there are labels, and each is a bare date.
    pub(super) fn has_only_dates(&self) -> bool {
        let labels = self.labels();
        !labels.is_empty() && labels.iter().all(|label| is_date(label))
    }
}

/// Whether the first row of a table, read by column numbers, is a post: it has a date where the other rows have. A
/// header has a word there.
pub(super) fn lacks_header(table: &Document) -> bool {
    let sources = (0..table.rows.len().min(MOST_ROWS)).map(|index| table.source(index));
    let rows = Rows(
        sources
            .filter_map(|source| Object::parse(source).ok())
            .collect(),
    );
    let Some(first) = rows.0.first() else {
        return false;
    };
    rows.names().into_iter().any(|column| {
        first
            .text(column)
            .is_some_and(|cell| is_spelled_time(&cell))
            && rows.holds_times(column)
    })
}

/// Whether `text` is a time, and not a plain number that could be read as one.
fn is_spelled_time(text: &str) -> bool {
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
fn read_any(text: &str) -> Option<WrittenTime> {
    [DateOrder::Mdy, DateOrder::Dmy]
        .into_iter()
        .find_map(|order| time::parse_ordered(text, UTC, Some(order)).ok())
}

fn is_date(text: &str) -> bool {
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
    fn prose_field(&self) -> Option<String> {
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
    fn only_date_column(&self) -> Option<String> {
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

    fn label(&self, text: &str) -> Vec<String> {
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
