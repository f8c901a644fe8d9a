//! The posting job's side: which row `done` means, and taking sent rows out of the queue.

use serde::Deserialize;

use crate::error::Result;
use crate::queue::edit::{self, Edits};
use crate::queue::projection::SAME_ID_GAP;
use crate::queue::{Document, Label, Post, Sent, Situation};
use crate::time::{Instant, Span};

/// A job takes less than this from `next` to `done`; after it, an offer was only someone looking.
const OFFER_LIFE: Span = Span::hours(1);

/// What `next` last gave out. The file may change before `done`.
#[derive(Debug, Deserialize)]
pub struct Offer {
    id: String,
    label: Instant,
    text: String,
    source: Option<Instant>,
    at: Instant,
}

/// What `done ID` refers to.
pub enum Done {
    Record(Sent),
    /// It has been recorded before.
    Repeat,
    /// No readable row has that id.
    Unknown,
}

impl<'a> Situation<'a> {
    /// The JSON of an [`Offer`] of `post`.
    pub fn offer(&self, post: &Post) -> serde_json::Value {
        let exact = |instant: Instant| instant.in_zone(self.queue.zone);
        let (label, source) = (exact(post.label.0), post.source.map(exact));
        serde_json::json!({ "id": post.id, "label": label, "text": post.text, "source": source, "at": self.now })
    }

    pub fn done(&self, id: &str, offer: Option<&Offer>) -> Done {
        let last_sent = self
            .sent
            .iter()
            .filter(|sent| sent.id == id)
            .map(|sent| sent.at)
            .max();
        let offer = offer.filter(|offer| {
            offer.id == id && self.now - offer.at <= OFFER_LIFE && last_sent < Some(offer.at)
        });
        let namesakes: Vec<_> = self
            .next()
            .into_iter()
            .chain(self.pending())
            .map(|(_, post)| post)
            .filter(|post| post.id == id)
            .collect();
        let (row, label, text) = match offer {
            // The row may have a new label or a mended typo by now; with another source, it is another post.
            Some(offer) => {
                let same = namesakes
                    .iter()
                    .filter(|post| post.source == offer.source)
                    .min_by_key(|post| post.text != offer.text);
                (
                    same,
                    same.map_or(Label(offer.label), |post| post.label),
                    &offer.text,
                )
            }
            // A row with a used id counts only if it could have gone out since.
            None => match namesakes.first().filter(|post| {
                last_sent.is_none_or(|at| post.due().max(at + SAME_ID_GAP) <= self.now)
            }) {
                Some(post) => (Some(post), post.label, &post.text),
                None => {
                    return if last_sent.is_some() {
                        Done::Repeat
                    } else {
                        Done::Unknown
                    };
                }
            },
        };
        let is_other =
            |post: &&Post| post.label == label && row.is_none_or(|row| row.text != post.text);
        let by_text = namesakes.iter().any(is_other);
        Done::Record(Sent {
            id: id.into(),
            label: Some(label),
            text: text.clone(),
            by_text,
            at: self.now,
        })
    }

    /// The file with every row that has a receipt removed or marked; `None` if there is no such row.
    pub fn without_sent(&self) -> Result<Option<Document>> {
        let sent = self.pending_and_sent().1;
        (!sent.is_empty()).then(|| self.retire(&sent)).transpose()
    }

    pub fn retire(&self, rows: &[usize]) -> Result<Document> {
        let mark = |index| {
            let source = self.document.source(index).to_owned();
            self.queue
                .mark
                .iter()
                .try_fold(source, |source, (field, value)| {
                    edit::set(&source, field, &value.to_string())
                })
        };
        let retired = |index: &usize| {
            Ok((
                *index,
                (!self.queue.mark.is_empty())
                    .then(|| mark(*index))
                    .transpose()?,
            ))
        };
        self.edited(&Edits {
            rows: rows.iter().map(retired).collect::<Result<_>>()?,
            ..Edits::default()
        })
    }
}
