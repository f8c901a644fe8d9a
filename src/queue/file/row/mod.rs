//! The parsed content of one queue row.

mod flags;
mod parse;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

pub(in crate::queue) use self::parse::object_of;
use crate::config::{Expiry, Queue};
use crate::queue::rules::checks::similar::Shingles;
use crate::queue::rules::schedule::order::SortValue;
use crate::sys::digest;
use crate::sys::rows::CONFLICT;
use crate::sys::text::excerpt;
use crate::time::{Instant, Span, Zone};

/// A row's `plannedFor`. It means "not before", and never "goes out at": see `Projected`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(pub Instant);

/// One row of a queue's file, and where it is.
#[derive(Debug, Clone)]
pub struct Row {
    pub line: usize,
    /// The row's byte range in the document's text.
    pub span: Range<usize>,
    pub content: Content,
}

/// The result of parsing a row.
#[derive(Debug, Clone)]
pub enum Content {
    Pending(Arc<Post>),
    /// The row is flagged as sent, or is otherwise not pending. No rule is checked against it.
    Flagged(Arc<Flagged>),
    Bad(Arc<Bad>),
}

/// A row that is not pending.
#[derive(Debug)]
pub struct Flagged {
    pub id: String,
    /// Whether the row was posted, as opposed to being a draft or having failed.
    pub was_sent: bool,
    /// What the row's status is, if it keeps the row back and may not be meant to.
    pub unknown_status: Option<String>,
}

/// A row that cannot be read.
#[derive(Debug)]
pub struct Bad {
    pub id: String,
    pub cause: String,
    pub fault: BadKind,
}

/// The kind of thing that makes a row unreadable, which decides the advice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadKind {
    ConflictMarker,
    /// The row has a label, and it is no time.
    Label,
    Other,
}

impl BadKind {
    /// The kind of a fault that a format's reader has reported. Every reader reports a conflict marker as [`CONFLICT`].
    pub(in crate::queue) fn of_reader(cause: &str) -> Self {
        if cause == CONFLICT {
            Self::ConflictMarker
        } else {
            Self::Other
        }
    }
}

/// A row that is waiting to be sent.
#[derive(Debug)]
pub struct Post {
    pub id: String,
    /// Whether `id` comes from the row's id field, instead of being a hash of its text.
    pub has_id: bool,
    /// The row's label. `None` if the row is undated.
    pub label: Option<Label>,
    /// Whether the label is a bare date.
    pub is_all_day: bool,
    /// The last moment at which the row may be sent, from its own expiry field.
    expires: Option<Instant>,
    pub(in crate::queue) sort_values: Box<[Option<SortValue>]>,
    pub embargo: Option<Instant>,
    /// When a timely row's source was published.
    pub source: Option<Instant>,
    /// The post's text, which is empty if the post is only a picture.
    pub text: String,
    /// A digest of the media of a post that has no text, by which the post is told from others.
    pub picture: Option<String>,
    pub has_media: bool,
    /// The row's media values that could be paths of files in the repository.
    pub media_files: Box<[String]>,
    pub repost: bool,
    pub placeholder: Option<String>,
    /// A description of how the text exceeds the length limit, if it does.
    pub excess: Option<String>,
    /// Boxed, since most rows of a large queue are never compared.
    shingles: OnceLock<Box<Shingles>>,
}

/// The reason why the posting job skips a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Unreadable,
    Placeholder,
    TooLong,
    Duplicate,
    WillExpire,
    Sending,
    SendUnknown,
    Failing,
}

impl Skip {
    /// Whether the row stays skipped until someone runs `queue release` or `queue done`.
    pub fn is_set_aside(self) -> bool {
        matches!(self, Self::SendUnknown | Self::Failing)
    }

    /// The reason in words, to follow "because".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unreadable => "it cannot be read",
            Self::Placeholder => "it has a placeholder",
            Self::TooLong => "it is too long",
            Self::Duplicate => "it repeats a recent post",
            Self::WillExpire => "it will expire before its turn",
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
            Content::Flagged(_) | Content::Bad(_) => None,
        }
    }

    /// What is wrong with the row, if it cannot be read.
    pub fn bad(&self) -> Option<&Bad> {
        match &self.content {
            Content::Bad(bad) => Some(bad),
            Content::Pending(_) | Content::Flagged(_) => None,
        }
    }

    /// What the row's status is, if it keeps the row back and may not be meant to.
    pub fn unknown_status(&self) -> Option<&str> {
        match &self.content {
            Content::Flagged(flagged) => flagged.unknown_status.as_deref(),
            Content::Pending(_) | Content::Bad(_) => None,
        }
    }

    /// The id by which commands name the row.
    pub fn id(&self) -> &str {
        match &self.content {
            Content::Pending(post) => &post.id,
            Content::Flagged(flagged) => &flagged.id,
            Content::Bad(bad) => &bad.id,
        }
    }
}

impl Post {
    /// The earliest time at which the post may be sent: the later of its label and its embargo. Moving the label
    /// earlier therefore does not lift an embargo.
    pub fn due(&self) -> Instant {
        self.embargo.max(self.labelled_at()).unwrap_or_default()
    }

    /// The time of the post's label, if it has a label.
    pub fn labelled_at(&self) -> Option<Instant> {
        self.label.map(|label| label.0)
    }

    /// The last moment at which the post may be sent: the row's own expiry, or else the limit set by `expire_after`.
    pub fn last_moment(&self, queue: &Queue) -> Option<Instant> {
        self.expires.or_else(|| {
            let label = self.labelled_at()?;
            Some(match queue.expire_after? {
                Expiry::After(span) => label + span,
                Expiry::Day => last_of_day(label, queue.zone),
            })
        })
    }

    /// Whether it is too late to send the post.
    pub fn is_expired(&self, now: Instant, queue: &Queue) -> bool {
        self.last_moment(queue).is_some_and(|last| last < now)
    }

    /// A one-line summary of the post, such as `p47  Tue 2026-09-08 03:00  "Three ways to read a diff…"`.
    pub fn gist(&self, queue: &Queue) -> String {
        let label = self
            .labelled_at()
            .map_or("undated".into(), |label| label.in_zone(queue.zone).brief());
        format!(
            "{}  {label}  \"{}\"",
            excerpt(&self.id, 24),
            excerpt(&self.text, 32)
        )
    }

    /// The reason why the post cannot be sent until it is edited, if there is one.
    pub fn unfit(&self) -> Option<Skip> {
        if self.placeholder.is_some() {
            Some(Skip::Placeholder)
        } else if self.excess.is_some() {
            Some(Skip::TooLong)
        } else {
            None
        }
    }

    pub(in crate::queue) fn shingles(&self) -> &Shingles {
        self.shingles
            .get_or_init(|| Box::new(Shingles::of(self.picture.as_ref().unwrap_or(&self.text))))
    }
}

impl Content {
    pub(in crate::queue) fn bad(source: &str, cause: String) -> Self {
        // The id ignores white space, so that the row keeps its id when a job reformats the file.
        let id = digest::short(&source.split_whitespace().collect::<String>());
        let fault = BadKind::of_reader(&cause);
        Self::Bad(Arc::new(Bad { id, cause, fault }))
    }

    pub(in crate::queue) fn flagged(id: &str, was_sent: bool) -> Self {
        Self::Flagged(Arc::new(Flagged {
            id: id.into(),
            was_sent,
            unknown_status: None,
        }))
    }
}

fn last_of_day(instant: Instant, zone: Zone) -> Instant {
    Instant::end_of(instant.in_zone(zone).date(), zone) - Span::millis(1)
}
