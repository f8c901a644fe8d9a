//! Recording how an attempt ended.

use super::claim::{Claimed, Sender};
use super::{Consequence, SendOutcome, SendRequest};
use crate::error::Result;
use crate::ledger::Consistency;
use crate::model::{RecordId, SendEvent};
use crate::queue::done::{self, PostRecorded, PostToRecord};
use crate::queue::rules::admission::{self, Delivery};
use crate::queue::{Document, SelectedQueue, SendState, Sent, posts};
use crate::sys::process::Ending;

/// Records the attempt `claimed`, whose command ended as `ending`.
pub(super) fn record(
    selected: &SelectedQueue<'_>,
    sender: &Sender<'_>,
    claimed: Claimed,
    ending: Ending,
    request: SendRequest,
) -> Result<SendOutcome> {
    let id = claimed.offered.id.clone();
    let context = format!("the command did not succeed with {id}, and that could not be recorded");
    let (event, outcome) = match admission::delivery(ending, selected.queue.timeout) {
        Delivery::Posted => {
            return record_post(selected, id, claimed.post, request).map(SendOutcome::Sent);
        }
        Delivery::Failed(message) => {
            let failures = claimed.failures + u32::from(!claimed.is_network_failing);
            let consequence = if claimed.is_network_failing {
                Consequence::NetworkBlamed
            } else if failures >= selected.queue.max_failures.get() {
                Consequence::SetAside
            } else {
                Consequence::Retried
            };
            let event = SendEvent::Failed {
                message: message.clone(),
                deferred: false,
            };
            (
                event,
                SendOutcome::Failed {
                    id,
                    message,
                    failures,
                    consequence,
                },
            )
        }
        Delivery::Deferred => {
            let message = "the service is down or out of quota".into();
            (
                SendEvent::Failed {
                    message,
                    deferred: true,
                },
                SendOutcome::Deferred { id },
            )
        }
        Delivery::Unknown(message) => {
            let event = SendEvent::Unknown {
                message: message.clone(),
            };
            (event, SendOutcome::Unknown { id, message })
        }
    };
    selected
        .workspace
        .transact(Consistency::Shared, |transaction, _| {
            sender.add(transaction, event.clone())
        })
        .map_err(|error| error.within(context))?;
    Ok(outcome)
}

/// Writes the receipt, then rereads the queue's file and removes the row from it.
fn record_post(
    selected: &SelectedQueue<'_>,
    id: String,
    post: Sent,
    request: SendRequest,
) -> Result<PostRecorded> {
    let receipt = write_receipt(selected, &post);
    let mut found = PostToRecord {
        id,
        sent: Vec::new(),
        new: Some(post),
    };
    // Without a receipt, only the file can keep the row from being sent again, so it is then rewritten in any case.
    if request.leaves_file && receipt.is_ok() {
        return done::conclude(selected, &found, receipt, Ok(false), true);
    }
    let store = selected.store()?;
    let lock = store.lock();
    let document = store.read();
    if let Ok(document) = &document {
        found.sent = known_posts(selected, document).unwrap_or_default();
    }
    let rewritten = lock.and_then(|_held| done::take_out(selected, document.as_ref(), &found));
    done::conclude(selected, &found, receipt, rewritten, document.is_ok())
}

/// Adds the receipt of `post`, unless its command has done that with `queue done`.
fn write_receipt(selected: &SelectedQueue<'_>, post: &Sent) -> Result<Option<RecordId>> {
    let workspace = selected.workspace;
    let blank = done::blank_receipt(selected)?;
    let is_same = |sent: &Sent| {
        sent.state == SendState::Posted
            && sent.key == post.key
            && sent.at == post.at
            && sent.target == post.target
    };
    workspace.transact(Consistency::Shared, |transaction, _| {
        let sends = &transaction.known_state().channel(&blank.channel).sends;
        let is_open = sends
            .iter()
            .any(|attempt| Some(&attempt.claim) == post.claim.as_ref());
        if !is_open
            && posts::since(
                workspace,
                transaction,
                &selected.name,
                &selected.queue,
                post.at,
            )?
            .iter()
            .any(is_same)
        {
            return Ok(None);
        }
        posts::record(transaction, &blank, post).map(Some)
    })
}

fn known_posts(selected: &SelectedQueue<'_>, document: &Document) -> Result<Vec<Sent>> {
    let snapshot = selected.workspace.read(Consistency::Local)?;
    posts::on_any_target(
        selected.workspace,
        &snapshot,
        &selected.name,
        &selected.queue,
        document,
    )
}
