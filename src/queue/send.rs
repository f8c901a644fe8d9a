//! Sending one post: claim the row and the slot, run the command, and record how it ended.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use super::Chosen;
use super::done::{self, Identified, PostRecorded};
use super::next::{self, Offered};
use super::posts;
use crate::config::{FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::ledger::policy::Effective;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Body, ClaimId, QueueName, SendChange, SendEvent};
use crate::process::child::Supervisor;
use crate::queue::Loaded;
use crate::queue::rules::admission::{self, Delivery};
use crate::queue::{Document, SendState, Sent, recorded_text};
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};
use crate::workspace::{Workspace, note_sighting};

use crate::sys::{http, secrets};

const LONGEST_URL: i64 = 2048;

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
    /// The command did not post, so the row and the slot are free again, unless the row has now failed
    /// so often that it is `set_aside`.
    Failed {
        id: String,
        message: String,
        failures: u32,
        set_aside: bool,
        max_failures: u32,
    },
    /// The service is down or out of quota, so the row waits, and the attempt does not count as a failure.
    Deferred {
        id: String,
    },
    /// The command was stopped, and may have posted.
    Unknown {
        id: String,
        message: String,
    },
}

/// One job's request to send a post.
pub(crate) struct Sender<'a> {
    pub workspace: &'a Workspace,
    pub name: &'a QueueName,
    pub queue: &'a Queue,
    pub document: &'a Document,
    /// The network to send to, in a queue that has `targets`.
    pub target: Option<&'a str>,
    pub claim: ClaimId,
    pub force: bool,
}

/// A row that a job has claimed.
pub(crate) struct Claimed {
    pub offered: Offered,
    /// The post to record if the command succeeds.
    pub post: Sent,
    /// The number of times that the row has failed before.
    failures: u32,
}

/// Sends the row of the worktree's queue that is ready, and calls `report` for each target.
pub fn send(
    chosen: &Chosen<'_>,
    request: SendRequest,
    report: &mut dyn FnMut(Option<&str>, SendOutcome),
) -> Result<()> {
    require_command(chosen)?;
    to_each_target(chosen, &next::read_for_posting(chosen)?, request, report)
}

/// Sends each target the row of `document` that is ready for it, once among all clones.
pub(super) fn to_each_target(
    chosen: &Chosen<'_>,
    document: &Document,
    request: SendRequest,
    report: &mut dyn FnMut(Option<&str>, SendOutcome),
) -> Result<()> {
    require_command(chosen)?;
    let Chosen {
        workspace,
        name,
        queue,
    } = chosen;
    let mut supervisor = None;
    let mut attempt = |queue: &Queue, document: &Document, target: Option<&str>| {
        let sender = Sender {
            workspace,
            name,
            queue,
            document,
            target,
            claim: ClaimId::fresh()?,
            force: request.force,
        };
        let (outcome, is_cancelled) = attempt(chosen, &sender, request, &mut supervisor)?;
        report(target, outcome);
        Ok(is_cancelled)
    };
    if queue.targets.is_empty() {
        return attempt(queue, document, None).map(drop);
    }
    for network in &queue.targets {
        let own = queue.on(network);
        if attempt(&own, &document.read_as(&own), Some(&network.name))? {
            break;
        }
    }
    Ok(())
}

fn require_command(chosen: &Chosen<'_>) -> Result<()> {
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
    workspace.policy().require_file()
}

/// Makes one target's attempt. Returns its outcome, and whether a signal has cancelled the job.
fn attempt(
    chosen: &Chosen<'_>,
    sender: &Sender<'_>,
    request: SendRequest,
    supervisor: &mut Option<Supervisor>,
) -> Result<(SendOutcome, bool)> {
    let (workspace, mut is_cancelled) = (chosen.workspace, false);
    let lock_path = posts::lock_path(workspace, &sender.claim);
    let mut held = None;
    let claimed = workspace.transact(
        Consistency::Exclusive(Fallback::Stop),
        |transaction, policy| {
            let claimed = sender.claim(transaction, policy)?;
            if claimed.is_ok() && held.is_none() {
                held = Some(
                    Lock::acquire(&lock_path, workspace.journal.sharing)
                        .inspect(|lock| lock.stamp(&lock_path))?,
                );
                if supervisor.is_none() {
                    *supervisor = Some(Supervisor::new()?);
                }
            }
            Ok(claimed)
        },
    );
    let outcome = match (claimed, held.as_ref().zip(supervisor.as_mut())) {
        (Ok(Ok(mut claimed)), Some((lock, supervisor))) => {
            let ending;
            (ending, claimed.post.url) = run_command(sender, &claimed, request, lock, supervisor);
            is_cancelled =
                matches!(ending, Ending::Cancelled { .. }) || supervisor.cancellation().is_some();
            record(chosen, sender, claimed, ending, request)
        }
        (Ok(nothing), _) => Ok(SendOutcome::Nothing(nothing.err().unwrap_or_default())),
        (Err(error), _) => Err(error.within("nothing was sent")),
    };
    // Recording a post's receipt removes the lock file. If the receipt could not be written, the file stays, and shows
    // that the job has ended.
    if held.is_some() && !matches!(&outcome, Ok(SendOutcome::Sent(_))) {
        let _ = std::fs::remove_file(lock_path);
    }
    outcome.map(|outcome| (outcome, is_cancelled))
}

impl Sender<'_> {
    /// Claims the row that is ready, and its slot. The inner error says why there is nothing to send.
    pub(crate) fn claim(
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
        let all = posts::on_any_target(workspace, transaction, name, queue, document)?;
        let now = transaction.now;
        let loaded = Loaded::new(queue, document, all, self.target, now);
        let situation = loaded.situation(queue);
        let (index, row) = match admission::choose(&situation, self.force) {
            Ok(chosen) => chosen,
            Err(why) => return Ok(Err(why)),
        };

        let offered = next::offer(&situation, index, row)?;
        let post = Sent {
            claim: Some(self.claim.clone()),
            retry_key: Some(situation.retry_key(index, row, self.target)),
            target: self.target.map(String::from),
            ..Sent::posted(situation.key_of(row), row.text.clone(), now)
        };
        let earlier = situation.sent_from(index);
        let event = SendEvent::Claimed {
            post: post.key.clone(),
            text: recorded_text(&post.text),
            deadline: now + queue.timeout,
            target: post.target.clone(),
            key: post.retry_key.clone(),
            replaces: earlier.and_then(|earlier| earlier.claim.clone()),
        };
        self.add(transaction, event)?;
        let failures = match earlier.map(|earlier| earlier.state) {
            Some(SendState::Failed(times)) => times,
            _ => 0,
        };
        Ok(Ok(Claimed {
            offered,
            post,
            failures,
        }))
    }

    /// Adds an event of this job's attempt.
    pub(crate) fn add(&self, transaction: &mut Transaction, event: SendEvent) -> Result<()> {
        let change = SendChange {
            queue: self.name.clone(),
            claim: self.claim.clone(),
            event,
        };
        transaction.add(Body::Send(change)).map(drop)
    }
}

/// Runs the queue's command. Returns how it ended, and its last line of output if that is a URL.
fn run_command(
    sender: &Sender<'_>,
    claimed: &Claimed,
    request: SendRequest,
    lock: &Lock,
    supervisor: &mut Supervisor,
) -> (Ending, Option<String>) {
    let (workspace, queue) = (sender.workspace, sender.queue);
    let root = workspace
        .repo
        .worktree()
        .map_or_else(|| workspace.config_root(), Into::into);
    let mut command = process::command_in(&queue.command, &root);
    workspace.clock.share_with(&mut command);
    command.envs(sender.target.map(|target| ("KITTYCLAW_TARGET", target)));
    command.envs(
        claimed
            .post
            .retry_key
            .iter()
            .map(|key| ("KITTYCLAW_POST_KEY", key)),
    );
    // The output goes to a file, since a pipe would stop the command in the middle of a post if this process died.
    let mut prepare = || {
        process::feed(&mut command, &serde_json::to_vec(&claimed.offered)?)?;
        let output = tempfile::tempfile()?;
        command.stdout(output.try_clone()?);
        Ok(output)
    };
    let mut output = match prepare() {
        Ok(output) => output,
        Err(cause) => return (Ending::not_started(&command, cause), None),
    };
    let ending = supervisor.run(
        &mut command,
        &[lock],
        Instant::now() + Duration::from(queue.timeout),
    );
    let _ = output.rewind().and_then(|()| match request.divert_output {
        true => io::copy(&mut output, &mut io::stderr()),
        false => io::copy(&mut output, &mut io::stdout()),
    });
    let mut end = Vec::new();
    let _ = output
        .seek(SeekFrom::End(-LONGEST_URL))
        .or_else(|_| output.seek(SeekFrom::Start(0)))
        .and_then(|_| output.read_to_end(&mut end));
    let end = String::from_utf8_lossy(&end);
    let last = end
        .trim_end()
        .lines()
        .next_back()
        .map(str::trim)
        .filter(|line| !line.contains(' ') && http::parse_url(line).is_ok());
    (ending, last.map(secrets::mask_url))
}

fn record(
    chosen: &Chosen<'_>,
    sender: &Sender<'_>,
    claimed: Claimed,
    ending: Ending,
    request: SendRequest,
) -> Result<SendOutcome> {
    let (workspace, queue, id) = (chosen.workspace, &chosen.queue, claimed.offered.id);
    let (failures, max_failures) = (claimed.failures + 1, queue.max_failures.get());
    let (event, outcome) = match admission::delivery(ending, queue.timeout) {
        Delivery::Posted => {
            return record_post(chosen, id, claimed.post, request).map(SendOutcome::Sent);
        }
        Delivery::Failed(message) => (
            SendEvent::Failed {
                message: message.clone(),
                deferred: false,
            },
            SendOutcome::Failed {
                id: id.clone(),
                message,
                failures,
                set_aside: failures >= max_failures,
                max_failures,
            },
        ),
        Delivery::Deferred => (
            SendEvent::Failed {
                message: "the service is down or out of quota".into(),
                deferred: true,
            },
            SendOutcome::Deferred { id: id.clone() },
        ),
        Delivery::Unknown(message) => (
            SendEvent::Unknown {
                message: message.clone(),
            },
            SendOutcome::Unknown {
                id: id.clone(),
                message,
            },
        ),
    };
    let recorded = workspace.transact(Consistency::Shared, |transaction, _| {
        sender.add(transaction, event.clone())
    });
    recorded.map(|()| outcome).map_err(|error| {
        error.within(format!(
            "the command did not succeed with {id}, and that could not be recorded"
        ))
    })
}

/// Writes the receipt, then rereads the queue's file and removes the row from it.
fn record_post(
    chosen: &Chosen<'_>,
    id: String,
    post: Sent,
    request: SendRequest,
) -> Result<PostRecorded> {
    let (workspace, store) = (chosen.workspace, chosen.store()?);
    let blank = done::blank_receipt(chosen)?;
    let receipt = workspace.transact(Consistency::Shared, |transaction, _| {
        // The command may have called `queue done` itself.
        let state = transaction.known_state().channel(&blank.channel);
        let is_open = state
            .sends
            .iter()
            .any(|attempt| Some(&attempt.claim) == post.claim.as_ref());
        let all = posts::since(workspace, transaction, &chosen.name, &chosen.queue, post.at)?;
        let is_recorded = !is_open
            && all.iter().any(|sent| {
                sent.state == SendState::Posted
                    && sent.key == post.key
                    && sent.at == post.at
                    && sent.target == post.target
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
        .and_then(|(document, snapshot)| {
            posts::on_any_target(workspace, &snapshot, &chosen.name, &chosen.queue, document).ok()
        });
    let found = Identified {
        id,
        sent: sent.unwrap_or_default(),
        new: Some(post),
    };
    // Without a receipt, only the file can keep the row from being sent again.
    let is_left = request.leaves_file && receipt.is_ok();
    let rewritten = if is_left {
        Ok(false)
    } else {
        lock.and_then(|_held| done::take_out(chosen, document.as_ref(), &found))
    };
    done::conclude(chosen, &found, receipt, rewritten, document.is_ok())
}
