//! A file that may be a queue, with its rows as JSON and its fields by their usual names.

use super::rows::{Rows, is_date, is_spelled_time, read_any};
use crate::config::draft::Settings;
use crate::config::words::plain;
use crate::config::{Format, Queue};
use crate::error::{Error, Result};
use crate::queue::Document;
use crate::sys::json::Object;
use crate::time::{self, DateOrder, Form, UTC};

/// The maximum number of rows to sample. The last rows are taken, because they show the file's current conventions.
const MOST_ROWS: usize = 2000;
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
