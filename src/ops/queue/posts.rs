//! What the journal knows of a queue's posts. Their receipts are on the channel of the queue's name.

use std::path::PathBuf;

use crate::config::Queue;
use crate::error::{Refusal, Result};
use crate::journal::LockFile;
use crate::ledger::{Snapshot, Transaction};
use crate::model::{Body, ClaimId, QueueName, Receipt, RecordId, Status};
use crate::ops::{Workspace, note_sighting};
use crate::queue::{Document, Fate, Sent, following_time, recorded_text};
use crate::state::{SendAttempt, SendStage};
use crate::sys::lock::Lock;

use crate::time::Instant;

/// Whether the job that made a claim is alive; `None` if that job was in another clone.
fn is_alive(workspace: &Workspace, claim: &ClaimId) -> Option<bool> {
    let path = lock_path(workspace, claim);
    Lock::is_stamped(&path).then(|| Lock::is_held(&path))
}

/// The lock that a job holds while it sends. Its file exists until the attempt is settled.
pub(super) fn lock_path(workspace: &Workspace, claim: &ClaimId) -> PathBuf {
    workspace.journal.beside(&LockFile::send(claim))
}

/// At least the posts and attempts that bear on `document`: the recent ones, that of the current
/// slot, and those of rows that are still in it under any label.
pub(in crate::ops) fn bearing_on(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    queue: &Queue,
    document: &Document,
) -> Result<Vec<Sent>> {
    let labels = document
        .posts()
        .map(|(_, post)| post.labelled_at().unwrap_or_default());
    let slot = queue
        .slots
        .as_ref()
        .and_then(|slots| slots.at_or_before(snapshot.now));
    let earliest = labels.chain(slot).fold(snapshot.now, Instant::min);
    since(workspace, snapshot, name, earliest - following_time(queue))
}

/// Every post that has a receipt, oldest first.
pub(in crate::ops) fn all_posted(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
) -> Result<Vec<Sent>> {
    let mut sent = since(workspace, snapshot, name, Instant::default())?;
    sent.retain(|sent| sent.fate == Fate::Posted);
    sent.sort_by_key(|sent| sent.at);
    Ok(sent)
}

/// At least the posts since `start`, and every attempt that is not settled.
pub(super) fn since(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    start: Instant,
) -> Result<Vec<Sent>> {
    let (channel, now) = (name.channel(), snapshot.now);
    let state = snapshot.known_state().channel(&channel);
    let mut sent = Vec::new();
    snapshot.receipts(&channel, start, |record, receipt| {
        if let Some(key) = &receipt.work.post
            && receipt.is_success()
            && !snapshot.is_voided(record.id)
        {
            let text = receipt.notes.message.clone().unwrap_or_default();
            sent.push(Sent::posted(
                (**key).clone(),
                text,
                state.believe(receipt.began(record.at), now),
            ));
        }
    })?;

    let as_sent = |attempt: &SendAttempt| {
        let at = state.believe(attempt.at, now);
        let has_time = now <= at + (attempt.deadline - attempt.at);
        let fate = match attempt.stage {
            SendStage::Claimed if is_alive(workspace, &attempt.claim).unwrap_or(has_time) => {
                Fate::Sending
            }
            SendStage::Claimed | SendStage::Unknown => Fate::Unknown,
            SendStage::Failed => Fate::Failed(attempt.failures),
        };
        Sent {
            key: attempt.post.clone(),
            text: attempt.text.clone(),
            at,
            fate,
            claim: Some(attempt.claim.clone()),
        }
    };
    sent.extend(state.sends.iter().map(as_sent));
    Ok(sent)
}

/// Adds `blank` as the receipt of a post, with its text and both clocks.
pub(in crate::ops) fn record(
    transaction: &mut Transaction,
    blank: &Receipt,
    sent: &Sent,
) -> Result<RecordId> {
    let mut receipt = Receipt {
        status: Status::Success,
        ..blank.clone()
    };
    receipt.notes.message = Some(recorded_text(&sent.text)).filter(|text| !text.is_empty());
    receipt.timing.started_at = Some(sent.at).filter(|at| *at < transaction.now);
    receipt.origin.claim.clone_from(&sent.claim);
    receipt.work.post = Some(Box::new(sent.key.clone()));
    note_sighting(transaction, &receipt.channel)?;
    let stored = transaction
        .add(Body::Receipt(receipt.clone()))
        .or_else(|error| {
            // Without a key the post cannot count as a success of its channel, but it has still gone out.
            receipt.origin.within = Some(receipt.run.clone());
            match error.refusal {
                Some(Refusal::Sealed) => transaction.add(Body::Receipt(receipt)),
                _ => Err(error),
            }
        });
    Ok(stored?.record.id)
}
