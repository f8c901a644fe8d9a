//! What one row of a queue says.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::similar::Shingles;
use crate::config::{Count, Queue};
use crate::sys::json::{self, Object};
use crate::sys::text::{excerpt, join};
use crate::sys::{digest, limit};
use crate::time::{self, Instant, UTC, Zone};

/// Bluesky allows ten bytes for each of its 300 graphemes.
const BYTES_PER_GRAPHEME: usize = 10;
const LEAST_BYTE_LIMIT: usize = 3000;

/// A row's `plannedFor`. It means "not before", and never "goes out at": see `Projected`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(pub Instant);

/// One row of a queue's file, and where it is.
#[derive(Debug, Clone)]
pub struct Row {
    pub line: usize,
    /// Where it lies in the document's text.
    pub span: Range<usize>,
    pub content: Content,
}

/// What a row turned out to be.
#[derive(Debug, Clone)]
pub enum Content {
    Pending(Arc<Post>),
    /// Flagged as sent. No rule judges it.
    Flagged,
    Bad(Arc<Bad>),
}

/// A row that cannot be read.
#[derive(Debug)]
pub struct Bad {
    pub id: String,
    pub cause: String,
}

/// A row that is waiting to be sent.
#[derive(Debug)]
pub struct Post {
    pub id: String,
    /// The id is the row's own, not a hash of its text.
    pub has_id: bool,
    pub label: Label,
    pub embargo: Option<Instant>,
    /// When a timely row's source was published.
    pub source: Option<Instant>,
    pub text: String,
    pub has_media: bool,
    pub repost: bool,
    pub placeholder: Option<String>,
    /// By how much the text is too long, in words.
    pub excess: Option<String>,
    shingles: OnceLock<Shingles>,
}

/// Why the executor passes a row over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Unreadable,
    Placeholder,
    TooLong,
    Duplicate,
    Sending,
    SendUnknown,
    Failing,
}

impl Skip {
    /// The reason in words, to follow "because".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unreadable => "it cannot be read",
            Self::Placeholder => "it has a placeholder",
            Self::TooLong => "it is too long",
            Self::Duplicate => "it repeats a recent post",
            Self::Sending => "a job is sending it",
            Self::SendUnknown => "it may have been sent",
            Self::Failing => "sending it keeps failing",
        }
    }
}

impl Row {
    /// The post, if the row is waiting to be sent.
    pub fn post(&self) -> Option<&Post> {
        match &self.content {
            Content::Pending(post) => Some(post),
            Content::Flagged | Content::Bad(_) => None,
        }
    }

    /// What is wrong with the row, if it cannot be read.
    pub fn bad(&self) -> Option<&Bad> {
        match &self.content {
            Content::Bad(bad) => Some(bad),
            Content::Pending(_) | Content::Flagged => None,
        }
    }

    /// The id by which commands name the row.
    pub fn id(&self) -> &str {
        self.post()
            .map(|post| post.id.as_str())
            .or(self.bad().map(|bad| bad.id.as_str()))
            .unwrap_or_default()
    }

    /// `stock.jsonl:7  p47  Tue 2026-09-08 03:00  "Three ways to read a diff…"`
    pub fn cite(&self, queue: &Queue) -> String {
        let place = format!("{}:{}", queue.path, self.line);
        let Some(post) = self.post() else {
            return place;
        };
        let label = post.label.0.in_zone(queue.zone).brief();
        format!(
            "{place}  {}  {label}  \"{}\"",
            excerpt(&post.id, 24),
            excerpt(&post.text, 32)
        )
    }
}

impl Post {
    /// The first moment that it may go out. A label edited to before the embargo does not lift it.
    pub fn due(&self) -> Instant {
        self.embargo
            .map_or(self.label.0, |embargo| embargo.max(self.label.0))
    }

    /// Why it can never be sent as it is.
    pub fn unfit(&self) -> Option<Skip> {
        self.placeholder
            .as_ref()
            .map(|_| Skip::Placeholder)
            .or(self.excess.as_ref().map(|_| Skip::TooLong))
    }

    pub(super) fn shingles(&self) -> &Shingles {
        self.shingles.get_or_init(|| Shingles::of(&self.text))
    }
}

impl Content {
    pub(super) fn bad(source: &str, cause: String) -> Self {
        // Without white space, so that a job which rewrites the file does not make it a new row.
        let id = digest::short(&source.split_whitespace().collect::<String>());
        Self::Bad(Arc::new(Bad { id, cause }))
    }

    /// Reads one row by the queue's field names.
    pub fn parse(source: &str, queue: &Queue) -> Self {
        let object = match object_of(source) {
            Ok(object) => object,
            Err(cause) => return Self::bad(source, cause),
        };
        if queue.posted.keys().any(|field| {
            object
                .text(field)
                .is_some_and(|value| queue.means_sent(field, &value))
        }) {
            return Self::Flagged;
        }
        let own_id = object.text(&queue.fields.id).map(|id| id.trim().to_owned());
        let text = queue
            .fields
            .text
            .iter()
            .find_map(|field| object.text(field));
        let has_id = own_id.is_some();
        let Some(id) = own_id.or_else(|| text.as_deref().map(digest::short)) else {
            return Self::bad(source, missing(&object, "text", &queue.fields.text));
        };
        match post(&object, id.clone(), has_id, text, queue) {
            Ok(post) => Self::Pending(Arc::new(post)),
            Err(cause) => Self::Bad(Arc::new(Bad { id, cause })),
        }
    }
}

pub(super) const CONFLICT: &str = "a merge conflict marker";

pub(super) fn is_conflict_marker(line: &str) -> bool {
    ["<<<<<<<", "=======", ">>>>>>>", "|||||||"]
        .iter()
        .any(|marker| line.starts_with(marker))
}

pub(super) fn object_of(source: &str) -> Result<Object<'_>, String> {
    limit::ROW
        .check(source.len() as u64)
        .map_err(|error| error.message)?;
    if is_conflict_marker(source) {
        Err(CONFLICT.into())
    } else {
        Object::parse(source)
    }
}

fn missing(object: &Object<'_>, what: &str, fields: &[String]) -> String {
    let is_garbled = |value: &str| value != "null" && json::scalar(value).is_none();
    if let Some(field) = fields
        .iter()
        .find(|field| object.get(field).is_some_and(is_garbled))
    {
        return format!("`{field}` is not a string, or has half of an escaped character");
    }
    format!(
        "no {what} in {}",
        join(fields.iter().map(|field| format!("`{field}`")), " or ")
    )
}

fn post(
    object: &Object<'_>,
    id: String,
    has_id: bool,
    text: Option<Cow<'_, str>>,
    queue: &Queue,
) -> Result<Post, String> {
    let fields = &queue.fields;
    let parts: Vec<_> = fields
        .planned_for
        .iter()
        .map(|field| object.text(field))
        .collect::<Option<_>>()
        .ok_or_else(|| missing(object, "label", &fields.planned_for))?;
    let label =
        time::parse(&parts.join(" "), queue.zone).map_err(|cause| format!("the label {cause}"))?;
    let text = text
        .ok_or_else(|| missing(object, "text", &fields.text))?
        .into_owned();
    Ok(Post {
        id,
        has_id,
        label: Label(label.instant),
        embargo: instant_at(object, &fields.not_before, queue.zone)?,
        source: instant_at(object, &fields.source_published, UTC)?,
        has_media: fields
            .media
            .iter()
            .any(|field| object.get(field).is_some_and(json::is_set)),
        repost: object
            .get(&fields.repost)
            .is_some_and(|value| json::is_set(value) && value != "0"),
        placeholder: queue
            .placeholders
            .iter()
            .find(|placeholder| holds_word(&text, placeholder))
            .cloned(),
        excess: excess(&text, queue),
        text,
        shingles: OnceLock::new(),
    })
}

fn instant_at(object: &Object<'_>, field: &str, zone: Zone) -> Result<Option<Instant>, String> {
    let Some(value) = object.get(field).filter(|value| json::is_set(value)) else {
        return Ok(None);
    };
    let written = time::parse(&json::scalar(value).unwrap_or(value.into()), zone);
    written
        .map(|written| Some(written.instant))
        .map_err(|cause| format!("in `{field}`, {cause}"))
}

/// Whether `text` holds `needle` other than inside a longer word. Letter case counts, because
/// "todo" is a word in Spanish.
fn holds_word(text: &str, needle: &str) -> bool {
    // From the CJK radicals up, scripts put no spaces between words.
    let in_word = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() && c < '\u{2e80}');
    text.match_indices(needle).any(|(start, _)| {
        let joined_before =
            in_word(needle.chars().next()) && in_word(text[..start].chars().next_back());
        let joined_after = in_word(needle.chars().next_back())
            && in_word(text[start + needle.len()..].chars().next());
        !joined_before && !joined_after
    })
}

fn excess(text: &str, queue: &Queue) -> Option<String> {
    let over = |length: usize, unit, most| {
        (length > most).then(|| format!("{length} {unit}, and the limit is {most}"))
    };
    let most = queue.max_length;
    match queue.count {
        // No count exceeds the number of bytes.
        _ if text.len() <= most => None,
        Count::Utf16 => over(text.encode_utf16().count(), "UTF-16 units", most),
        Count::Graphemes => over(text.graphemes(true).count(), "graphemes", most).or_else(|| {
            over(
                text.len(),
                "bytes",
                most.saturating_mul(BYTES_PER_GRAPHEME)
                    .max(LEAST_BYTE_LIMIT),
            )
        }),
    }
}
