//! The receipts of sent posts, on the channel named after their queue.

use crate::config::Queue;
use crate::error::Result;
use crate::journal::Snapshot;
use crate::model::record::{PLANNED_FOR, Receipt, Status};
use crate::model::{Matching, PostKey};
use crate::queue::{Document, Label, Sent};
use crate::sys::text::clip;
use crate::time::{self, Instant, Span, UTC};

const POST_ID: &str = "postId";
const BY_TEXT: &str = "matchText";
/// Escaped at six bytes each, these still leave the record inside its limit.
const MOST_TEXT: usize = 8000;

/// At least the posts that bear on `document`: the recent ones, and those of rows still in it.
pub fn sent(
    snapshot: &Snapshot,
    name: &str,
    queue: &Queue,
    document: &Document,
) -> Result<Vec<Sent>> {
    let recent = snapshot.now - queue.recent.max(Span::hours(1));
    sent_since(
        snapshot,
        name,
        document
            .posts()
            .map(|(_, post)| post.label.0)
            .fold(recent, Instant::min),
    )
}

pub fn sent_since(snapshot: &Snapshot, name: &str, since: Instant) -> Result<Vec<Sent>> {
    let mut sent = Vec::new();
    snapshot.receipts(Some(name), since, |record, receipt, _| {
        let Some(id) = receipt
            .meta
            .get(POST_ID)
            .filter(|_| receipt.is_success() && !snapshot.is_voided(record.id))
        else {
            return;
        };
        let label = receipt
            .meta
            .get(PLANNED_FOR)
            .and_then(|label| time::parse(label, UTC).ok())
            .map(|label| Label(label.instant));
        let matching = if receipt.meta.contains_key(BY_TEXT) {
            Matching::Text
        } else {
            Matching::Label
        };
        let key = PostKey {
            id: id.clone(),
            label: label.map(|label| label.0),
            matching,
            ..PostKey::default()
        };
        sent.push(Sent::posted(
            key,
            receipt.message.clone().unwrap_or_default(),
            record.at,
        ));
    })?;
    Ok(sent)
}

/// `blank` as the receipt of a post, with its text and both clocks.
pub fn receipt(blank: Receipt, sent: &Sent, queue: &Queue) -> Receipt {
    let spell = |instant: Instant| instant.in_zone(queue.zone).rfc3339();
    let label = sent.key.label.map(|label| (PLANNED_FOR, spell(label)));
    let meta = [(POST_ID, sent.key.id.clone()), ("postedAt", spell(sent.at))]
        .into_iter()
        .chain(label);
    let meta = meta.chain((sent.key.matching == Matching::Text).then(|| (BY_TEXT, "true".into())));
    Receipt {
        status: Status::Success,
        message: Some(clip(&sent.text, MOST_TEXT).into_owned()).filter(|text| !text.is_empty()),
        meta: meta.map(|(key, value)| (key.into(), value)).collect(),
        ..blank
    }
}
