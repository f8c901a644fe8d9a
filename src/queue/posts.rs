//! What the journal knows of a queue's posts. Their receipts are on the channel of the queue's name.

use std::borrow::Borrow;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use unicode_normalization::UnicodeNormalization;

use crate::config::Queue;
use crate::error::{Error, Refusal, Result};
use crate::ledger::journal::LockFile;
use crate::ledger::state::{SendAttempt, SendStage};
use crate::ledger::{Consistency, Snapshot, Transaction};
use crate::model::{Body, ChannelName, ClaimId, QueueName, Receipt, RecordId, Status, Target};
use crate::queue::rules::sending::posting;
use crate::queue::{
    Document, LoadedQueue, Post, QueueState, SendState, Sent, following_time, note_waits,
    recorded_text,
};
use crate::sys;
use crate::sys::lock::Lock;
use crate::sys::text::shell_word;
use crate::time::{Instant, Span};
use crate::workspace::{Workspace, note_sighting};

/// Whether the job that made a claim is alive; `None` if that job was in another clone.
fn is_alive(workspace: &Workspace, claim: &ClaimId) -> Option<bool> {
    let path = lock_path(workspace, claim);
    Lock::is_stamped(&path).then(|| Lock::is_held(&path))
}

/// The lock that a job holds while it sends. Its file exists until the attempt is settled.
pub(super) fn lock_path(workspace: &Workspace, claim: &ClaimId) -> PathBuf {
    workspace.journal.beside(&LockFile::send(claim))
}

/// Removes the lock files that killed jobs have left. A file stays while its attempt has time left, since until then
/// only the file shows that the job has ended.
pub(super) fn sweep_locks(workspace: &Workspace) -> Result<()> {
    let prefix = workspace.journal.beside(&LockFile::send_prefix());
    let entries = fs::read_dir(sys::path::parent(&prefix))
        .into_iter()
        .flatten()
        .flatten();
    let mut left = Vec::from_iter(entries.map(|entry| entry.path()));
    left.retain(|path| {
        path.as_os_str()
            .as_bytes()
            .starts_with(prefix.as_os_str().as_bytes())
            && !Lock::is_held(path)
    });
    if left.is_empty() {
        return Ok(());
    }
    let snapshot = workspace.read(Consistency::Local)?;
    let attempts = snapshot
        .known_state()
        .channels
        .values()
        .flat_map(|channel| channel.sends.iter());
    let open = attempts
        .filter(|attempt| attempt.stage == SendStage::Claimed && snapshot.now <= attempt.deadline);
    let needed = Vec::from_iter(open.map(|attempt| lock_path(workspace, &attempt.claim)));
    for path in left.iter().filter(|path| !needed.contains(path)) {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

/// An id that tells this clone from every other, and from a copy of itself.
pub(super) fn clone_id(workspace: &Workspace) -> String {
    Lock::identity(workspace.repo.common_dir(), true).unwrap_or_default()
}

/// As [`on_any_target`], for a job that is about to pick a row. The rows that `queue next` has just given to other
/// clones count as being sent.
pub(super) fn before_posting(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    queue: &Queue,
    document: &Document,
) -> Result<Vec<Sent>> {
    let mut posts = on_any_target(workspace, snapshot, name, queue, document)?;
    let offers = &snapshot.known_state().channel(&name.channel()).offers;
    let held = posting::held_elsewhere(offers.iter(), &clone_id(workspace), &posts, snapshot.now);
    posts.extend(held);
    Ok(posts)
}

/// Pairs a queue's `document` with the posts and attempts that bear on it, as the queue as a whole sees them.
pub(crate) fn open<D: Borrow<Document>>(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    queue: &Queue,
    document: D,
) -> Result<LoadedQueue<D>> {
    let posts = on_any_target(workspace, snapshot, name, queue, document.borrow())?;
    Ok(LoadedQueue::new(queue, document, posts, None, snapshot.now))
}

/// Whether some networks may have had the queue's overdue rows without this clone's knowledge: it shares no journal, and
/// has never sent from this queue itself.
pub(super) fn may_miss_posts(workspace: &Workspace, state: &QueueState<'_>) -> bool {
    let is_overdue =
        |(_, post): (_, &Post)| post.labelled_at().is_some_and(|label| label <= state.now);
    state.queue.targets.len() > 1
        && !workspace.ledger.is_shared()
        && !workspace.policy().rules().is_only_clone
        && state.on_any_network.is_empty()
        && state.document.posts().any(is_overdue)
}

/// Refuses to guess which network is meant, where several have an unsettled attempt on the row `id`.
pub(super) fn require_one_attempt(sent: &[Sent], id: &str) -> Result<()> {
    let unsettled = sent
        .iter()
        .filter(|sent| sent.key.id == id && sent.is_unsettled());
    match &Vec::from_iter(unsettled.filter_map(|sent| sent.target.as_deref()))[..] {
        several @ [_, _, ..] => Err(Error::new(format!(
            "{id} is unsettled on {}",
            several.join(" and ")
        ))
        .hint(format!(
            "name the network, as in `--target {}`",
            shell_word(several[0])
        ))),
        _ => Ok(()),
    }
}

/// A list that includes every post and attempt relevant to `document`: recent posts, the current slot's post, and the
/// posts of rows that are still in the document under any label.
pub(super) fn on_any_target(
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
    since(
        workspace,
        snapshot,
        name,
        queue,
        earliest - following_time(queue),
    )
}

/// Every post that has a receipt, oldest first.
pub(crate) fn all_posted(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    queue: &Queue,
) -> Result<Vec<Sent>> {
    let mut sent = since(workspace, snapshot, name, queue, Instant::default())?;
    sent.retain(|sent| sent.state == SendState::Posted);
    sent.sort_by_key(|sent| sent.at);
    Ok(sent)
}

/// A list that includes every post since `start`, and every unsettled attempt. Posts from the same file under another
/// queue name count too, if they precede this queue's first post.
pub(super) fn since(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    queue: &Queue,
    start: Instant,
) -> Result<Vec<Sent>> {
    let own = name.channel();
    let policy = workspace.policy();
    let state = snapshot.known_state();
    let mut sent = of_channel(workspace, snapshot, &own, start)?;
    let is_ours = |file: &Option<String>| file.as_ref().is_none_or(|file| *file == queue.path);
    for (other, channel) in state
        .channels
        .iter()
        .filter(|(other, _)| **other != own && !policy.rules().queues.contains_key(&***other))
    {
        if channel
            .post_files
            .iter()
            .chain(channel.sends.iter().map(|attempt| &attempt.post.file))
            .any(is_ours)
        {
            let is_earlier = |post: &Sent| {
                state
                    .channel(&own)
                    .first_receipt_at
                    .is_none_or(|first| post.at <= first)
            };
            sent.extend(
                of_channel(workspace, snapshot, other, start)?
                    .into_iter()
                    .filter(|post| is_ours(&post.key.file) && is_earlier(post)),
            );
        }
    }
    // Rows' ids are read in composed form, and older receipts may have them decomposed.
    for post in &mut sent {
        post.key.id = post.key.id.nfc().collect();
    }
    // `queue` may have been narrowed to one network.
    note_waits(&mut sent, policy.rules().queues.get(name).unwrap_or(queue));
    Ok(sent)
}

fn of_channel(
    workspace: &Workspace,
    snapshot: &Snapshot,
    channel: &ChannelName,
    start: Instant,
) -> Result<Vec<Sent>> {
    let state = snapshot.known_state().channel(channel);
    let now = snapshot.now;
    let mut sent = Vec::new();
    snapshot.posts(channel, start, |record, receipt| {
        if let Some(key) = &receipt.work.post {
            let text = receipt.notes.message.clone().unwrap_or_default();
            let post = Sent::posted(
                (**key).clone(),
                text,
                state.believe(receipt.began(record.at), now),
            );
            sent.push(Sent {
                target: receipt
                    .work
                    .targets
                    .first()
                    .map(|target| target.name.clone()),
                ..post
            });
        }
    })?;

    let as_sent = |attempt: &SendAttempt| {
        let at = state.believe(attempt.at, now);
        let has_time = now <= at + (attempt.deadline - attempt.at);
        let state = match attempt.stage {
            SendStage::Claimed if is_alive(workspace, &attempt.claim).unwrap_or(has_time) => {
                SendState::Sending
            }
            SendStage::Claimed | SendStage::Unknown => SendState::Unknown,
            SendStage::Failed => SendState::Failed(attempt.failures),
        };
        Sent {
            waited: Span::ZERO,
            last_id: None,
            key: attempt.post.clone(),
            text: attempt.text.clone(),
            at,
            state,
            claim: Some(attempt.claim.clone()),
            retry_key: attempt.key.clone(),
            has_failed_lately: attempt.has_failed_lately,
            target: attempt.target.clone(),
            url: None,
        }
    };
    sent.extend(state.sends.iter().map(as_sent));
    Ok(sent)
}

/// Adds `blank` as the receipt of a post, with its text and both clocks.
pub(crate) fn record(
    transaction: &mut Transaction,
    blank: &Receipt,
    sent: &Sent,
) -> Result<RecordId> {
    let mut receipt = Receipt {
        status: Status::Success,
        ..blank.clone()
    };
    receipt.notes.message = Some(recorded_text(&sent.text)).filter(|text| !text.is_empty());
    if sent.at < transaction.now {
        receipt.timing.started_at = Some(sent.at);
    }
    receipt.origin.claim.clone_from(&sent.claim);
    receipt.observed.url.clone_from(&sent.url);
    receipt
        .work
        .targets
        .extend(sent.target.clone().map(|name| Target {
            name,
            url: sent.url.clone(),
        }));
    receipt.work.post = Some(Box::new(sent.key.clone()));
    note_sighting(transaction, &receipt.channel)?;
    let stored = transaction
        .add(Body::Receipt(receipt.clone()))
        .or_else(|error| {
            // Under a seal and without a key, the post cannot count as a success of its channel, but it was still
            // published and must be recorded.
            receipt.origin.within = Some(receipt.run.clone());
            match error.refusal {
                Some(Refusal::Sealed) => transaction.add(Body::Receipt(receipt)),
                _ => Err(error),
            }
        });
    Ok(stored?.record.id)
}
