//! What the journal remembers of a queue's row, so that the row can be found again.

use serde::{Deserialize, Serialize};

use super::QueueName;
use crate::time::Instant;

/// The row that `queue next` gave out. It is recorded because the file may change before `queue done`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub queue: QueueName,
    pub post: PostKey,
    pub text: String,
    /// The other rows that had the same label and no id of their own.
    #[serde(default)]
    pub neighbours: Vec<String>,
    /// Whether there were too many such rows to list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crowded: bool,
}

/// Identifies the row that a post was made from, in any later version of the queue's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PostKey {
    /// The row's own id, or else a hash of its text.
    pub id: String,
    /// Absent if the queue could not be read when the post was recorded.
    pub label: Option<Instant>,
    /// When a timely row's source was published. A row with another source is another post.
    pub source: Option<Instant>,
    /// The id that the row had by the time the post was recorded, if an edit had changed it.
    pub alias: Option<String>,
    /// The ids of the other rows that looked like this one, and must not be taken for it.
    pub lookalikes: Vec<String>,
    /// The queue's path, by which a queue that is renamed finds its receipts.
    pub file: Option<String>,
    #[serde(rename = "match")]
    pub matching: Matching,
}

/// How much a row may have changed and still be the one that a [`PostKey`] names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    /// Another row had the same id and label, so the text must be the same too.
    Text,
    /// The row may have been given another label or, if it has no id, a slightly different text.
    Changed,
    /// The id and the label must be the same.
    #[default]
    #[serde(other)]
    Label,
}
