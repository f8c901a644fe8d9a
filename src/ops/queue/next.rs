//! Offering the row to send now, to a job that sends it by itself.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Chosen;
use crate::error::{Context, Error, Refusal, Result};
use crate::journal;
use crate::ledger::Snapshot;
use crate::ops::lost_records;
use crate::queue::posting::{self, Offer};
use crate::queue::{Document, Post, Situation};
use crate::sys::digest;
use crate::time::Zoned;

/// A row, as it is given to whatever posts it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offered {
    pub id: String,
    pub planned_for: Option<Zoned>,
    pub text: String,
    /// The row as the file has it.
    pub row: Box<RawValue>,
}

/// The row to send now, if one is ready.
pub fn next(chosen: &Chosen<'_>) -> Result<Option<Offered>> {
    let workspace = chosen.workspace;
    let document = read_for_posting(chosen)?;
    let mut snapshot = workspace.read(workspace.by_hand())?;
    snapshot.recheck()?;
    require_every_receipt(&snapshot)?;
    let sent = chosen.sent(&snapshot, &document)?;
    let situation = Situation {
        queue: &chosen.queue,
        document: &document,
        sent: &sent,
        now: snapshot.now,
    };
    let Some((index, post)) = situation.next() else {
        return Ok(None);
    };
    let offered = offer(&situation, index, post)?;
    journal::save_json(
        &*workspace.journal,
        &offer_name(chosen),
        &Offer::of(&situation, post),
    );
    Ok(Some(offered))
}

/// Reads the queue, and refuses one that a sent row could not be taken out of.
pub(super) fn read_for_posting(chosen: &Chosen<'_>) -> Result<Document> {
    let store = chosen.store()?;
    let document = store.read()?;
    if document.why_read_only(&chosen.queue).is_none() {
        store.check_writable(&document)?;
    }
    if let Some((row, cause)) = document.bad_rows().next() {
        chosen.workspace.warn(format!(
            "skipping {}: {cause}",
            document.place(row, &chosen.queue)
        ));
    }
    Ok(document)
}

/// Refuses to pick a row while any record cannot be read, since that may be the row's receipt.
/// The snapshot must have been rechecked.
pub(super) fn require_every_receipt(snapshot: &Snapshot) -> Result<()> {
    snapshot.state()?;
    let lost = lost_records(snapshot);
    lost.map_or(Ok(()), |lost| {
        Err(lost.refusal("a row that was sent may look unsent"))
    })
}

/// The row at `index` as a job gets it, if it can be taken out afterwards.
pub(super) fn offer(situation: &Situation<'_>, index: usize, post: &Post) -> Result<Offered> {
    if situation.document.why_read_only(situation.queue).is_none() {
        let cannot = |error| {
            Error::refused(
                Refusal::ReadOnly,
                format!("`done` could not mark {}: {error}", post.id),
            )
        };
        posting::retire(situation, &[index]).map_err(cannot)?;
    }
    Ok(Offered {
        id: post.id.clone(),
        planned_for: post
            .labelled_at()
            .map(|label| label.in_zone(situation.queue.zone)),
        text: post.text.clone(),
        row: serde_json::from_str(situation.document.source(index))
            .context(|| "cannot read the row")?,
    })
}

/// The name of the cache that holds the last offer, for `done` to find.
pub(super) fn offer_name(chosen: &Chosen<'_>) -> String {
    format!("offer-{}", digest::short(&chosen.name))
}
