//! Recording that a post has gone out, and taking its row out of the queue.

use serde::Serialize;

use super::{QueueSelector, SelectedQueue, posts};
use crate::error::{Error, Result};
use crate::ledger::policy::{Condition, Purpose};
use crate::ledger::{Consistency, Snapshot};
use crate::model::{Offer, PostKey, Receipt, RecordId};
use crate::queue::rules::sending::posting::{self, NamedPost};
use crate::queue::text::sending::row_command;
use crate::queue::{Document, LoadedQueue, SendState, Sent};
use crate::time::{Instant, Zoned};
use crate::workspace::Workspace;
use crate::workspace::enclosing::Enclosing;

/// What was done about a post that has gone out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PostRecorded {
    pub id: String,
    pub planned_for: Option<Zoned>,
    pub posted_at: Option<Zoned>,
    pub receipt: Option<RecordId>,
    pub url: Option<String>,
    /// Whether the post had already been recorded.
    pub repeated: bool,
    /// Whether the queue's file was rewritten.
    pub written: bool,
    /// Whether this call failed to write the receipt or to rewrite the queue.
    #[serde(skip)]
    pub is_partial: bool,
}

/// The journal's posts, with the one that this call is about.
pub(super) struct PostToRecord {
    pub id: String,
    pub sent: Vec<Sent>,
    /// The post to record; `None` if the call repeats an earlier call.
    pub new: Option<Sent>,
}

/// Records the post that `id` names. The post is already published, so each step is tried even if the previous step
/// failed.
pub fn done(
    workspace: &Workspace,
    selector: &QueueSelector,
    id: &str,
    target: Option<&str>,
    dry_run: bool,
) -> Result<PostRecorded> {
    let selected = selector.one(workspace, Purpose::Fact)?;
    let store = selected.store()?;
    let target = selected.target(target)?;
    let lock = if dry_run { None } else { Some(store.lock()) };
    let document = store.read();
    let blank = blank_receipt(&selected)?;
    let look_up = |snapshot: &Snapshot| -> Result<_> {
        let offers = &snapshot.known_state().channel(&blank.channel).offers;
        Ok((
            posts::since(
                workspace,
                snapshot,
                &selected.name,
                &selected.queue,
                Instant::default(),
            )?,
            offers.of(id).cloned(),
        ))
    };
    let identify =
        |known, now| identify(&selected, (id, target), document.as_ref().ok(), known, now);

    let mut found = None;
    let receipt = if dry_run {
        Ok(None)
    } else {
        workspace.transact(Consistency::Shared, |transaction, _| {
            let found = found.insert(identify(look_up(transaction)?, transaction.now)?);
            found
                .new
                .as_ref()
                .map(|new| posts::record(transaction, &blank, new))
                .transpose()
        })
    };
    let found = match found {
        Some(found) => found,
        None => {
            let sent = workspace
                .read(Consistency::Local)
                .and_then(|snapshot| look_up(&snapshot));
            identify(sent.unwrap_or_default(), workspace.now())?
        }
    };
    let rewritten = lock.map_or(Ok(false), |lock| {
        lock.and_then(|_held| take_out(&selected, document.as_ref(), &found))
    });
    conclude(&selected, &found, receipt, rewritten, document.is_ok())
}

/// A receipt for one of this queue's posts, from this worktree.
pub(super) fn blank_receipt(selected: &SelectedQueue<'_>) -> Result<Receipt> {
    let mut blank = selected.workspace.blank_receipt(selected.name.channel())?;
    let outer = Enclosing::find(selected.workspace).ok().flatten();
    blank.origin.within = outer.and_then(|outer| outer.run_on(&blank.channel));
    Ok(blank)
}

fn identify(
    selected: &SelectedQueue<'_>,
    (id, target): (&str, Option<&str>),
    file: Option<&Document>,
    (sent, offer): (Vec<Sent>, Option<(Instant, Offer)>),
    now: Instant,
) -> Result<PostToRecord> {
    let queue = &selected.queue;
    let empty = Document::default();
    let loaded = LoadedQueue::new(queue, file.unwrap_or(&empty), sent.clone(), target, now);
    posts::require_one_attempt(&loaded.sent, id)?;
    let state = loaded.state(queue);
    let is_position = id
        .strip_prefix('@')
        .is_some_and(|digits| digits.parse::<usize>().is_ok());
    let new = match posting::post_named(&state, id, offer.as_ref()) {
        NamedPost::Unrecorded(post) => Some(Sent {
            target: target.map(String::from).or(post.target.clone()),
            ..*post
        }),
        NamedPost::Recorded => None,
        NamedPost::Nothing if is_position => {
            return Err(Error::new("`done` takes an id, because positions shift")
                .hint("use the id that `queue next` gave"));
        }
        NamedPost::Nothing if file.is_none_or(|file| file.bad_rows().next().is_some()) => {
            selected.workspace.warn(format!(
                "no readable row has the id {id:?}; taking it to be one that cannot be read"
            ));
            Some(Sent::posted(
                PostKey {
                    id: id.into(),
                    ..PostKey::default()
                },
                String::new(),
                now,
            ))
        }
        NamedPost::Nothing => {
            return Err(Error::new(format!(
                "{} has no pending row {id:?}, and none has been sent",
                queue.path
            )));
        }
    };
    Ok(PostToRecord {
        id: id.into(),
        sent,
        new,
    })
}

/// Removes or marks every row that has been posted, and says whether the file changed. The caller
/// holds the queue's lock.
pub(super) fn take_out(
    selected: &SelectedQueue<'_>,
    document: Result<&Document, &Error>,
    found: &PostToRecord,
) -> Result<bool> {
    if let Condition::Broken(_) = selected.workspace.policy().condition() {
        return Err(Error::new(
            "only the config can say whether to remove or mark it",
        ));
    }
    let store = selected.store()?;
    let document = document.map_err(Error::clone)?;
    let posts = found.sent.iter().chain(&found.new).cloned().collect();
    let loaded = LoadedQueue::new(
        &selected.queue,
        document,
        posts,
        None,
        selected.workspace.now(),
    );
    store.retire(&loaded.state(&selected.queue))
}

/// Combines the results of writing the receipt and rewriting the queue. Either write is enough to keep the row from
/// being sent again.
pub(super) fn conclude(
    selected: &SelectedQueue<'_>,
    found: &PostToRecord,
    receipt: Result<Option<RecordId>>,
    rewritten: Result<bool>,
    could_read: bool,
) -> Result<PostRecorded> {
    let workspace = selected.workspace;
    let id = &found.id;
    let zone = selected.queue.zone;
    let is_partial = match (&receipt, &rewritten) {
        (Err(_), _) if found.new.is_none() => false,
        (Err(error), Err(_) | Ok(false)) => {
            let target = found.new.as_ref().and_then(|post| post.target.as_deref());
            let command = row_command(&selected.queue, "done", id, target);
            let hint =
                format!("the post is recorded nowhere: run `{command}` again before the next job");
            return Err(error.clone().hint(hint));
        }
        (Err(error), Ok(true)) => {
            workspace.warn(
                error
                    .clone()
                    .within("the row is out of the queue, but has no receipt"),
            );
            true
        }
        (Ok(_), Err(error)) => {
            workspace.warn(
                error
                    .clone()
                    .within("the post is recorded, but its row stays in the file for now"),
            );
            // Another row's fault is no failure of this call.
            could_read && error.refusal.is_none()
        }
        (Ok(_), Ok(_)) => false,
    };
    let receipt = receipt.ok().flatten();
    if let Some(claim) = receipt
        .and(found.new.as_ref())
        .and_then(|post| post.claim.as_ref())
    {
        let _ = std::fs::remove_file(posts::lock_path(workspace, claim));
    }
    let earlier = || {
        found
            .sent
            .iter()
            .rfind(|sent| sent.state == SendState::Posted && sent.key.id == *id)
    };
    let post = found.new.as_ref().or_else(earlier);
    Ok(PostRecorded {
        id: id.clone(),
        planned_for: post
            .and_then(|post| post.key.label)
            .map(|label| label.in_zone(zone)),
        posted_at: post.map(|post| post.at.in_zone(zone)),
        receipt,
        url: post.and_then(|post| post.url.clone()),
        repeated: found.new.is_none(),
        written: rewritten.unwrap_or(false),
        is_partial,
    })
}
