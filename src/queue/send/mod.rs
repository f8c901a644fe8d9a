//! Sending one post to each network: claim the row and the slot, run the command, and record how it ended.

mod claim;
mod command;
mod record;

use std::fs;

pub(crate) use self::claim::Sender;
use super::done::PostRecorded;
use super::{SelectedQueue, next, posts};
use crate::config::{FILE_NAME, Network, Queue};
use crate::error::{Error, Result};
use crate::ledger::{Consistency, Fallback};
use crate::model::ClaimId;
use crate::process::child::Supervisor;
use crate::queue::Document;
use crate::queue::rules::admission::Allowance;
use crate::sys::lock::Lock;
use crate::sys::process::Ending;

/// The options for sending a post.
#[derive(Debug, Clone, Copy, Default)]
pub struct SendRequest {
    /// Whether to send even though the slot has had its post.
    pub force: bool,
    /// Whether the command's output goes to standard error, to keep standard output for the result.
    pub divert_output: bool,
    /// Whether taking the row out is left to the caller.
    pub leaves_file: bool,
}

/// What became of a call to send.
pub enum SendOutcome {
    /// Nothing was attempted. The string gives the reason.
    Nothing(String),
    Sent(PostRecorded),
    /// The command did not post, so the slot is free again.
    Failed {
        id: String,
        message: String,
        /// The number of failures that count against the row.
        failures: u32,
        consequence: Consequence,
    },
    /// The service is down or out of quota, so the row waits, and the attempt does not count as a failure.
    Deferred {
        id: String,
    },
    /// The command was stopped or could not tell, and may have posted.
    Unknown {
        id: String,
        message: String,
    },
}

/// What a failure means for its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consequence {
    /// The next job tries the row again.
    Retried,
    /// The row has reached `max_failures`.
    SetAside,
    /// Another row has just failed on this network too, so the failure does not count against the row.
    NetworkBlamed,
}

/// A receiver for the outcome of each attempt, with the queue and the attempt's network.
pub type OnOutcome<'a> = dyn FnMut(&Queue, Option<&str>, SendOutcome) + 'a;

/// Sends the row of the worktree's queue that is ready, and calls `report` for each attempt.
pub fn send(
    selected: &SelectedQueue<'_>,
    request: SendRequest,
    report: &mut OnOutcome<'_>,
) -> Result<()> {
    require_command(selected)?;
    to_each_target(
        selected,
        &next::read_for_posting(selected)?,
        request,
        report,
    )
}

/// Sends each network the row of `document` that is ready for it, once among all clones.
pub(super) fn to_each_target(
    selected: &SelectedQueue<'_>,
    document: &Document,
    request: SendRequest,
    report: &mut OnOutcome<'_>,
) -> Result<()> {
    require_command(selected)?;
    let mut job = Job {
        selected,
        document,
        request,
        supervisor: None,
        is_cancelled: false,
        has_synced: false,
    };
    // The locks are only litter, so a failure to sweep them is not worth a message.
    let _ = posts::sweep_locks(selected.workspace);
    job.run(report)
}

fn require_command(selected: &SelectedQueue<'_>) -> Result<()> {
    let SelectedQueue {
        workspace,
        name,
        queue,
    } = selected;
    if queue.command.is_empty() {
        return Err(
            Error::new(format!("there is no command to send {name} with"))
                .hint(format!("set `command` under [queue.{name}] in {FILE_NAME}")),
        );
    }
    workspace.policy().require_file()
}

/// One call of `queue send`.
struct Job<'a> {
    selected: &'a SelectedQueue<'a>,
    document: &'a Document,
    request: SendRequest,
    /// It is made at the first claim, from when a signal must no longer end the process unrecorded.
    supervisor: Option<Supervisor>,
    is_cancelled: bool,
    /// Whether an earlier attempt of this job has just synced the journal.
    has_synced: bool,
}

impl Job<'_> {
    fn run(&mut self, report: &mut OnOutcome<'_>) -> Result<()> {
        let queue = &self.selected.queue;
        let allowance = if self.request.force {
            Allowance::Forced
        } else {
            Allowance::Slot
        };
        if queue.targets.is_empty() {
            report(
                queue,
                None,
                self.attempt(queue, self.document, None, allowance)?,
            );
            return Ok(());
        }

        let mut working = Vec::new();
        for network in &queue.targets {
            let outcome = self.attempt_on(network, allowance)?;
            if matches!(outcome, SendOutcome::Sent(_)) {
                working.push(network);
            }
            report(queue, Some(&network.name), outcome);
            if self.is_cancelled {
                return Ok(());
            }
        }
        // Only once every network has had its turn is it known which of them are behind.
        for network in working {
            match self.attempt_on(network, Allowance::CatchUp)? {
                SendOutcome::Nothing(_) => {}
                outcome => report(queue, Some(&network.name), outcome),
            }
            if self.is_cancelled {
                break;
            }
        }
        Ok(())
    }

    fn attempt_on(&mut self, network: &Network, allowance: Allowance) -> Result<SendOutcome> {
        let queue = self.selected.queue.on(network);
        let document = self.document.read_as(&queue);
        self.attempt(&queue, &document, Some(&network.name), allowance)
    }

    /// Makes one attempt on `target`, whose settings and rows are `queue` and `document`.
    fn attempt(
        &mut self,
        queue: &Queue,
        document: &Document,
        target: Option<&str>,
        allowance: Allowance,
    ) -> Result<SendOutcome> {
        let workspace = self.selected.workspace;
        let sender = Sender {
            workspace,
            name: &self.selected.name,
            queue,
            document,
            target,
            claim: ClaimId::fresh()?,
            allowance,
        };
        let lock_path = posts::lock_path(workspace, &sender.claim);
        let mut held = None;
        if self.has_synced {
            workspace.ledger.skip_next_pull();
        }
        let claimed = workspace.transact(
            Consistency::Exclusive(Fallback::Stop),
            |transaction, policy| {
                let claimed = sender.claim(transaction, policy)?;
                if claimed.is_ok() && held.is_none() {
                    let lock = Lock::acquire(&lock_path, workspace.journal.sharing)?;
                    lock.stamp(&lock_path);
                    held = Some(lock);
                    if self.supervisor.is_none() {
                        self.supervisor = Some(Supervisor::new()?);
                    }
                }
                Ok(claimed)
            },
        );
        self.has_synced = true;
        let outcome = match (claimed, held.as_ref().zip(self.supervisor.as_mut())) {
            (Ok(Ok(mut claimed)), Some((lock, supervisor))) => {
                claimed.offered.tell_of_clock(workspace);
                let (ending, url) = command::run(&sender, &claimed, self.request, lock, supervisor);
                claimed.post.url = url;
                self.is_cancelled = matches!(ending, Ending::Cancelled { .. })
                    || supervisor.cancellation().is_some();
                record::record(self.selected, &sender, claimed, ending, self.request)
            }
            (Ok(nothing), _) => Ok(SendOutcome::Nothing(nothing.err().unwrap_or_default())),
            (Err(error), _) => Err(error.within(match target {
                None => "nothing was sent".into(),
                Some(name) if allowance == Allowance::CatchUp => {
                    format!("no second row was sent to {name}")
                }
                Some(name) => format!("nothing was sent to {name}"),
            })),
        };
        // Recording a post's receipt removes the lock file. If the receipt could not be written, the file stays, and shows
        // that the job has ended.
        if held.is_some() && !matches!(&outcome, Ok(SendOutcome::Sent(_))) {
            let _ = fs::remove_file(lock_path);
        }
        outcome
    }
}
