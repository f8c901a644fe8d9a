//! Claiming a row and its slot, so that no other job sends either.

use crate::config::Queue;
use crate::error::Result;
use crate::ledger::Transaction;
use crate::ledger::policy::Effective;
use crate::model::{Body, ClaimId, QueueName, SendChange, SendEvent};
use crate::queue::next::{self, Offered};
use crate::queue::rules::admission::{self, Allowance};
use crate::queue::{Document, LoadedQueue, SendState, Sent, posts, recorded_text};
use crate::workspace::{Workspace, note_sighting};

/// One job's request to send a post.
pub(crate) struct Sender<'a> {
    pub workspace: &'a Workspace,
    pub name: &'a QueueName,
    pub queue: &'a Queue,
    pub document: &'a Document,
    /// The network to send to, in a queue that has `targets`.
    pub target: Option<&'a str>,
    pub claim: ClaimId,
    pub allowance: Allowance,
}

/// A row that a job has claimed.
pub(crate) struct Claimed {
    pub offered: Offered,
    /// The post to record if the command succeeds.
    pub post: Sent,
    /// The number of times that the row has failed before.
    pub(super) failures: u32,
    /// Whether another row has failed on this network since its last post.
    pub(super) is_network_failing: bool,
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
        let all = posts::before_posting(workspace, transaction, name, queue, document)?;
        let now = transaction.now;
        let loaded = LoadedQueue::new(queue, document, all, self.target, now);
        let state = loaded.state(queue);
        let (index, row) = match admission::choose(&state, self.allowance) {
            Ok(selected) => selected,
            Err(why) => return Ok(Err(why)),
        };

        let offered = next::offer(workspace, transaction, name, &state, index, row)?;
        let post = Sent {
            claim: Some(self.claim.clone()),
            retry_key: Some(state.retry_key(index, row, self.target)),
            target: self.target.map(String::from),
            ..Sent::posted(state.key_of(row), row.text.clone(), now)
        };
        let earlier = state.sent_from(index);
        let event = SendEvent::Claimed {
            post: Box::new(post.key.clone()),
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
        let sends = &transaction.known_state().channel(&name.channel()).sends;
        Ok(Ok(Claimed {
            is_network_failing: sends.is_other_row_failing(&post.key.id, self.target),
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
