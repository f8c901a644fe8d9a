//! `queue release`: offering a row again, after an attempt that left no result or after too many failures.

use serde::Serialize;

use super::{SelectedQueue, posts};
use crate::error::{Error, Refusal, Result};
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, ClaimId, SendChange, SendEvent};
use crate::queue::rules::sending::posting;
use crate::queue::{Document, LoadedQueue, QueueState, SendState, Sent};
use crate::time::Instant;

/// What a release did.
#[derive(Serialize)]
pub struct Released {
    pub id: String,
    /// Whether the row was released; false if nothing was holding it back.
    pub released: bool,
}

/// What `release --all` did.
#[derive(Serialize)]
pub struct AllReleased {
    pub released: Vec<SetAsideRow>,
    /// The rows that may have been posted. Each stays aside until someone has looked at the account.
    pub unknown: Vec<SetAsideRow>,
}

/// A row that is set aside on one network.
#[derive(Serialize)]
pub struct SetAsideRow {
    pub id: String,
    pub target: Option<String>,
}

/// Forgets the attempts to send the row that `id` names, to one `target` if that is given.
pub fn release(selected: &SelectedQueue<'_>, id: &str, target: Option<&str>) -> Result<Released> {
    let document = selected.store()?.read()?;
    let claim = selected
        .workspace
        .transact(Consistency::Shared, |transaction, _| {
            let loaded = load(selected, transaction, &document, target)?;
            posts::require_one_attempt(&loaded.sent, id)?;
            let claim = claim_on(&loaded.state(&selected.queue), id)?;
            if let Some(claim) = &claim {
                add_release(selected, transaction, claim)?;
            }
            Ok(claim)
        })?;
    // A job that was killed has left the file of its lock behind.
    if let Some(claim) = &claim {
        let _ = std::fs::remove_file(posts::lock_path(selected.workspace, claim));
    }
    Ok(Released {
        id: id.into(),
        released: claim.is_some(),
    })
}

/// Offers again every row that is set aside for failing, on one `target` if that is given.
pub fn release_all(selected: &SelectedQueue<'_>, target: Option<&str>) -> Result<AllReleased> {
    let document = selected.store()?.read()?;
    let row = |attempt: &Sent| SetAsideRow {
        id: attempt.key.id.clone(),
        target: attempt.target.clone(),
    };
    selected
        .workspace
        .transact(Consistency::Shared, |transaction, _| {
            let loaded = load(selected, transaction, &document, target)?;
            let state = loaded.state(&selected.queue);
            let failing = state.failing_attempts();
            for claim in failing.iter().filter_map(|attempt| attempt.claim.as_ref()) {
                add_release(selected, transaction, claim)?;
            }
            Ok(AllReleased {
                released: failing.into_iter().map(row).collect(),
                unknown: state.unknown_attempts().into_iter().map(row).collect(),
            })
        })
}

fn load<'a>(
    selected: &SelectedQueue<'_>,
    transaction: &Transaction,
    document: &'a Document,
    target: Option<&str>,
) -> Result<LoadedQueue<&'a Document>> {
    let SelectedQueue {
        workspace,
        name,
        queue,
    } = selected;
    transaction.require_known_format()?;
    // A row may have been set aside at any time, so every post is read.
    let sent = posts::since(workspace, transaction, name, queue, Instant::default())?;
    Ok(LoadedQueue::new(
        queue,
        document,
        sent,
        selected.target(target)?,
        transaction.now,
    ))
}

/// The claim of the attempt that counts against the row `id`. `None` if the row is pending and nothing does.
fn claim_on(state: &QueueState<'_>, id: &str) -> Result<Option<ClaimId>> {
    let queue = state.queue;
    let is_posted = |sent: &Sent| sent.key.id == id && sent.state == SendState::Posted;
    match posting::attempt_named(state, id) {
        Some(attempt) if attempt.state == SendState::Sending => {
            let hint = format!("it has {} at most; try again after that", queue.timeout);
            Err(Error::refused(Refusal::Running, format!("a job is sending {id} now")).hint(hint))
        }
        Some(attempt) if attempt.is_unsettled() => Ok(attempt.claim.clone()),
        _ if state.pending().iter().any(|(_, post)| post.id == id) => Ok(None),
        _ if state.sent.iter().any(is_posted) => Err(Error::refused(
            Refusal::AlreadySucceeded,
            format!("{id} has been recorded as sent"),
        )
        .hint("if that is wrong, find its receipt with `kittyclaw receipt list`, and run `kittyclaw receipt void ID`")),
        _ => Err(Error::new(format!(
            "{} has no pending row {id:?}",
            queue.path
        ))),
    }
}

fn add_release(
    selected: &SelectedQueue<'_>,
    transaction: &mut Transaction,
    claim: &ClaimId,
) -> Result<()> {
    let change = SendChange {
        queue: selected.name.clone(),
        claim: claim.clone(),
        event: SendEvent::Released,
    };
    transaction.add(Body::Send(change)).map(drop)
}
