//! What the journal remembers of a queue's row, so that the row can be found again.

use serde::{Deserialize, Serialize};

use super::{ClaimId, QueueName};
use crate::time::Instant;

/// The row that `queue next` returned. The row is recorded because the file may change before `queue done`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub queue: QueueName,
    pub post: PostKey,
    pub text: String,
    /// The other rows that had the same label and no id of their own.
    #[serde(default)]
    pub neighbours: Vec<String>,
    /// Whether there were too many rows to list in `neighbours`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crowded: bool,
    /// With `sync`, who has the row to themselves for now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<OfferHold>,
}

/// A clone's hold on the row that it was offered. No other clone is given the row meanwhile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfferHold {
    /// An id that tells the clone from all others.
    pub clone: String,
    pub until: Instant,
}

/// Identifies the row that a post was made from, in any later version of the queue's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PostKey {
    /// The row's own id, or else a hash of its text.
    pub id: String,
    /// The row's label; `None` if the queue could not be read when the post was recorded.
    pub label: Option<Instant>,
    /// When a timely row's source was published. A row with another source is another post.
    pub source: Option<Instant>,
    /// The row's other id, if an edit has changed it: the id by the time the post was recorded, or the id under which
    /// another network had the row.
    pub alias: Option<String>,
    /// The ids of the other rows that resembled this row or shared its label, and must not be mistaken for it.
    pub lookalikes: Vec<String>,
    /// The path of the queue's file, which lets a renamed queue find its receipts.
    pub file: Option<String>,
    /// A digest of the media of a post that has no text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<String>,
    #[serde(rename = "match")]
    pub matching: Matching,
}

/// How much a row may have changed and still match a [`PostKey`].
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

/// One event in an attempt of `queue send`. An attempt that succeeds ends with a receipt instead.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SendChange {
    pub queue: QueueName,
    pub claim: ClaimId,
    #[serde(flatten)]
    pub event: SendEvent,
}

/// What happened to an attempt to send a post.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum SendEvent {
    /// A job has taken the row and the slot, and is about to run the command.
    Claimed {
        post: Box<PostKey>,
        text: String,
        deadline: Instant,
        /// The claim of the failed attempt on the same row that this attempt retries.
        replaces: Option<ClaimId>,
        /// The network that the post is for, in a queue that has `targets`.
        target: Option<String>,
        /// What the command gets as `KITTYCLAW_POST_KEY`. A later try of the row takes it over.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The command said that it did not post.
    Failed {
        message: String,
        /// Whether the command reported an outage of the service, so that the failure does not count against the row.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        deferred: bool,
    },
    /// The command was stopped, or could not tell whether it had posted.
    Unknown { message: String },
    /// Someone has said that the row may be sent again.
    Released,
}
