//! Sending one post: claim the row and the slot, run the command, and record how it ended.

use std::time::{Duration, Instant};

use super::Chosen;
use super::done::{self, Identified, PostRecorded};
use super::next::{self, Offered};
use super::posts;
use crate::config::{FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Body, ClaimId, QueueName, SendChange, SendEvent};
use crate::ops::{Workspace, note_sighting};
use crate::policy::Effective;
use crate::process::child::Supervisor;
use crate::queue::{Document, Fate, Sent, Situation, recorded_text};
use crate::rules::sending::{self, Delivery};
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};

/// How to send.
#[derive(Debug, Clone, Copy, Default)]
pub struct SendRequest {
    /// Whether to send even though the slot has had its post.
    pub force: bool,
    /// Whether the command's output goes to standard error, to keep standard output for the result.
    pub divert_output: bool,
}

/// What became of a call to send.
pub enum SendOutcome {
    /// Nothing was tried, as this sentence explains.
    Nothing(String),
    Sent(PostRecorded),
    /// The command did not post, so the row and the slot are free again, unless the row has now failed
    /// so often that it is `set_aside`.
    Failed {
        id: String,
        message: String,
        failures: u32,
        set_aside: bool,
    },
    /// The command was stopped, and may have posted.
    Unknown {
        id: String,
        message: String,
    },
}

/// One job's wish to send a post.
pub(in crate::ops) struct Sender<'a> {
    pub workspace: &'a Workspace,
    pub name: &'a QueueName,
    pub queue: &'a Queue,
    pub document: &'a Document,
    pub claim: ClaimId,
    pub force: bool,
}

/// A row that a job has claimed.
pub(in crate::ops) struct Claimed {
    pub offered: Offered,
    /// The post that it will be, if the command succeeds.
    pub post: Sent,
    /// How often the row has failed before.
    failures: u32,
}

/// Sends the row that is ready, once among all clones.
pub fn send(chosen: &Chosen<'_>, request: SendRequest) -> Result<SendOutcome> {
    let Chosen {
        workspace,
        name,
        queue,
    } = chosen;
    if queue.command.is_empty() {
        return Err(
            Error::new(format!("there is no command to send {name} with"))
                .hint(format!("set `command` under [queue.{name}] in {FILE_NAME}")),
        );
    }
    workspace.policy().require_file()?;
    let document = next::read_for_posting(chosen)?;
    let sender = Sender {
        workspace,
        name,
        queue,
        document: &document,
        claim: ClaimId::fresh()?,
        force: request.force,
    };

    let lock_path = posts::lock_path(workspace, &sender.claim);
    let mut held = None;
    let claimed = workspace.transact(
        Consistency::Exclusive(Fallback::Stop),
        |transaction, policy| {
            let claimed = sender.claim(transaction, policy)?;
            if claimed.is_ok() && held.is_none() {
                held = Some((
                    Lock::acquire(&lock_path, workspace.journal.sharing)
                        .inspect(|lock| lock.stamp(&lock_path))?,
                    Supervisor::new()?,
                ));
            }
            Ok(claimed)
        },
    );
    let outcome = match (claimed, &mut held) {
        (Ok(Ok(claimed)), Some((lock, supervisor))) => {
            let ending = run_command(chosen, &claimed.offered, request, lock, supervisor);

            record(chosen, &sender, claimed, ending)
        }
        (Ok(nothing), _) => Ok(SendOutcome::Nothing(nothing.err().unwrap_or_default())),
        (Err(error), _) => Err(error.within("nothing was sent")),
    };
    // A post's receipt takes the lock's file away. Without one it stays, and shows that the job is over.
    if held.is_some() && !matches!(&outcome, Ok(SendOutcome::Sent(_))) {
        let _ = std::fs::remove_file(lock_path);
    }
    outcome
}

impl Sender<'_> {
    /// Claims the row that is ready, and its slot. The inner error says why there is nothing to send.
    pub(in crate::ops) fn claim(
        &self,
        transaction: &mut Transaction,
        policy: &Effective,
    ) -> Result<Result<Claimed, String>> {
        let Self {
            workspace,
            name,
            queue,
            document,
            ..
        } = *self;
        transaction.recheck()?;
        next::admit(workspace, transaction, policy, name)?;
        note_sighting(transaction, &name.channel())?;
        let (sent, now) = (
            posts::bearing_on(workspace, transaction, name, queue, document)?,
            transaction.now,
        );
        let situation = Situation {
            queue,
            document,
            sent: &sent,
            now,
        };
        let (index, row) = match sending::choose(&situation, self.force) {
            Ok(chosen) => chosen,
            Err(why) => return Ok(Err(why)),
        };

        let offered = next::offer(&situation, index, row)?;
        let post = Sent {
            claim: Some(self.claim.clone()),
            ..Sent::posted(situation.key_of(row), row.text.clone(), now)
        };
        let earlier = situation.sent_from(index);
        let event = SendEvent::Claimed {
            post: post.key.clone(),
            text: recorded_text(&post.text),
            deadline: now + queue.timeout,
            replaces: earlier.and_then(|earlier| earlier.claim.clone()),
        };
        self.add(transaction, event)?;
        let failures = match earlier.map(|earlier| earlier.fate) {
            Some(Fate::Failed(times)) => times,
            _ => 0,
        };
        Ok(Ok(Claimed {
            offered,
            post,
            failures,
        }))
    }

    /// Adds an event of this job's attempt.
    pub(in crate::ops) fn add(
        &self,
        transaction: &mut Transaction,
        event: SendEvent,
    ) -> Result<()> {
        let change = SendChange {
            queue: self.name.clone(),
            claim: self.claim.clone(),
            event,
        };
        transaction.add(Body::Send(change)).map(drop)
    }
}

fn run_command(
    chosen: &Chosen<'_>,
    offered: &Offered,
    request: SendRequest,
    lock: &Lock,
    supervisor: &mut Supervisor,
) -> Ending {
    let (workspace, queue) = (chosen.workspace, &chosen.queue);
    let root = workspace
        .repo
        .worktree()
        .map_or_else(|| workspace.config_root(), Into::into);
    let mut command = process::command_in(&queue.command, &root);
    workspace.clock.share_with(&mut command);
    if request.divert_output {
        command.stdout(std::io::stderr());
    }
    let input = serde_json::to_vec(offered).map_err(std::io::Error::from);
    match input.and_then(|input| process::feed(&mut command, &input)) {
        Ok(()) => supervisor.run(
            &mut command,
            Some(lock),
            Instant::now() + Duration::from(queue.timeout),
        ),
        Err(cause) => Ending::NotStarted {
            program: queue.command[0].clone(),
            cause,
        },
    }
}

fn record(
    chosen: &Chosen<'_>,
    sender: &Sender<'_>,
    claimed: Claimed,
    ending: Ending,
) -> Result<SendOutcome> {
    let (workspace, queue, id) = (chosen.workspace, &chosen.queue, claimed.offered.id);
    let (is_failure, message) = match sending::delivery(ending, queue.timeout) {
        Delivery::Posted => return record_post(chosen, id, claimed.post).map(SendOutcome::Sent),
        Delivery::Failed(message) => (true, message),
        Delivery::Unknown(message) => (false, message),
    };
    let event = match is_failure {
        true => SendEvent::Failed {
            message: message.clone(),
        },
        false => SendEvent::Unknown {
            message: message.clone(),
        },
    };
    let recorded = workspace.transact(Consistency::Shared, |transaction, _| {
        sender.add(transaction, event.clone())
    });
    recorded.map_err(|error| {
        error.within(format!(
            "{id} was not sent ({message}), and that could not be recorded"
        ))
    })?;
    let failures = claimed.failures + 1;
    Ok(match is_failure {
        true => SendOutcome::Failed {
            id,
            message,
            failures,
            set_aside: failures >= queue.max_failures.get(),
        },
        false => SendOutcome::Unknown { id, message },
    })
}

/// Writes the receipt, then takes the row out of the file as that is now.
fn record_post(chosen: &Chosen<'_>, id: String, post: Sent) -> Result<PostRecorded> {
    let (workspace, store) = (chosen.workspace, chosen.store()?);
    let blank = done::blank_receipt(chosen)?;
    let receipt = workspace.transact(Consistency::Shared, |transaction, _| {
        // The command may have called `queue done` itself.
        let state = transaction.known_state().channel(&blank.channel);
        let is_open = state
            .sends
            .iter()
            .any(|attempt| Some(&attempt.claim) == post.claim.as_ref());
        let all = posts::since(workspace, transaction, &chosen.name, post.at)?;
        let is_recorded = !is_open
            && all.iter().any(|sent| {
                sent.fate == Fate::Posted && sent.key == post.key && sent.at == post.at
            });
        (!is_recorded)
            .then(|| posts::record(transaction, &blank, &post))
            .transpose()
    });

    let lock = store.lock();
    let document = store.read();
    let snapshot = workspace.read(Consistency::Local);
    let sent = document
        .as_ref()
        .ok()
        .zip(snapshot.ok())
        .and_then(|(document, snapshot)| chosen.sent(&snapshot, document).ok());
    let found = Identified {
        id,
        sent: sent.unwrap_or_default(),
        new: Some(post),
    };
    let rewritten = lock.and_then(|_held| done::take_out(chosen, document.as_ref(), &found));
    done::conclude(chosen, &found, receipt, rewritten, document.is_ok())
}
