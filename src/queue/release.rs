//! Offering a row again, after an attempt that left no result or after too many failures.

use serde::Serialize;

use super::{Chosen, posts};
use crate::error::{Error, Refusal, Result};
use crate::ledger::Consistency;
use crate::model::{Body, SendChange, SendEvent};
use crate::queue::Loaded;
use crate::queue::SendState;
use crate::queue::rules::sending::posting;
use crate::time::Instant;

/// What a release did.
#[derive(Serialize)]
pub struct Released {
    pub id: String,
    /// Whether the row was released; false if nothing was holding it back.
    pub released: bool,
}

/// Forgets the attempts to send the row that `id` names, to one `target` if that is given.
pub fn release(chosen: &Chosen<'_>, id: &str, target: Option<&str>) -> Result<Released> {
    let Chosen {
        workspace,
        name,
        queue,
    } = chosen;
    let document = chosen.store()?.read()?;
    let claim = workspace.transact(Consistency::Shared, |transaction, _| {
        transaction.state()?;
        let sent = posts::since(workspace, transaction, name, queue, Instant::default())?;
        let loaded = Loaded::new(
            queue,
            &document,
            sent,
            chosen.target(target)?,
            transaction.now,
        );
        posts::require_one_attempt(&loaded.sent, id)?;
        let situation = loaded.situation(queue);
        let claim = match posting::attempt_named(&situation, id)
            .filter(|attempt| attempt.is_unsettled())
        {
            Some(attempt) if attempt.state == SendState::Sending => {
                let hint = format!("it has {} at most; try again after that", queue.timeout);
                return Err(
                    Error::refused(Refusal::Running, format!("a job is sending {id} now"))
                        .hint(hint),
                );
            }
            Some(attempt) => attempt.claim.clone(),
            None if situation.pending().iter().any(|(_, post)| post.id == id) => None,
            None if loaded
                .sent
                .iter()
                .any(|sent| sent.key.id == id && sent.state == SendState::Posted) =>
            {
                return Err(Error::refused(
                    Refusal::AlreadySucceeded,
                    format!("{id} has been recorded as sent"),
                )
                .hint("if that is wrong, void its receipt with `kittyclaw receipt void`"));
            }
            None => {
                return Err(Error::new(format!(
                    "{} has no pending row {id:?}",
                    queue.path
                )));
            }
        };
        if let Some(claim) = claim.clone() {
            transaction.add(Body::Send(SendChange {
                queue: name.clone(),
                claim,
                event: SendEvent::Released,
            }))?;
        }
        Ok(claim)
    })?;
    if let Some(claim) = &claim {
        let _ = std::fs::remove_file(posts::lock_path(workspace, claim));
    }
    Ok(Released {
        id: id.into(),
        released: claim.is_some(),
    })
}
