//! The attempts of `queue send` that have no receipt, and the rows that `queue next` has offered.

use serde::{Deserialize, Serialize};

use crate::model::{ClaimId, Offer, PostKey, Record, RecordId, SendChange, SendEvent};
use crate::time::Instant;

/// The most failed attempts that are remembered. The oldest are forgotten first, since their rows were dropped long
/// ago.
const MOST_FAILED: usize = 256;

/// The number of offers that are remembered, besides those that still hold their rows.
const MOST_OFFERS: usize = 4;

/// The rows of one queue that `queue next` has recently offered, each with the time of the offer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Offers(Vec<(Instant, Offer)>);

impl Offers {
    /// The last offer of the row that had this id.
    pub fn of(&self, id: &str) -> Option<&(Instant, Offer)> {
        self.0.iter().find(|(_, offer)| offer.post.id == id)
    }

    /// Every offer that is remembered, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &(Instant, Offer)> {
        self.0.iter()
    }

    pub(super) fn apply(&mut self, record: &Record, offer: &Offer) {
        self.0
            .retain(|(_, earlier)| earlier.post.id != offer.post.id);
        self.0.push((record.at, offer.clone()));
        let older = self.0.len().saturating_sub(MOST_OFFERS);
        let has_lapsed = |offer: &Offer| {
            offer
                .hold
                .as_ref()
                .is_none_or(|hold| hold.until <= record.at)
        };
        self.0
            .extract_if(..older, |(_, offer)| has_lapsed(offer))
            .for_each(drop);
    }
}

/// One queue's unsettled attempts, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sends(Vec<SendAttempt>);

/// One attempt to send one row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SendAttempt {
    /// The id of the record that claimed the row for this attempt.
    id: RecordId,
    pub claim: ClaimId,
    pub post: PostKey,
    pub text: String,
    pub target: Option<String>,
    /// What the command got as `KITTYCLAW_POST_KEY`.
    pub key: Option<String>,
    pub at: Instant,
    /// The time at which the sending job will stop the command.
    pub deadline: Instant,
    pub stage: SendStage,
    /// The number of failures that count against the row, including this attempt once it has failed.
    pub failures: u32,
    /// Whether the row has failed since its network last took a post.
    pub has_failed_lately: bool,
    /// Whether the row had been tried before.
    is_retry: bool,
}

/// The last recorded stage of a send attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SendStage {
    Claimed,
    Failed,
    Unknown,
}

impl Sends {
    /// Every unsettled attempt.
    pub fn iter(&self) -> impl Iterator<Item = &SendAttempt> {
        self.0.iter()
    }

    fn of(&self, claim: &ClaimId) -> Option<&SendAttempt> {
        self.0.iter().find(|attempt| attempt.claim == *claim)
    }

    /// Whether a row other than `id` has failed on `target` since its last post. A failure that goes on from one row to
    /// the next is the network's, and does not count against the row.
    pub fn is_other_row_failing(&self, id: &str, target: Option<&str>) -> bool {
        self.0.iter().any(|other| {
            other.has_failed_lately && other.target.as_deref() == target && other.post.id != id
        })
    }

    /// Notes that `target`, or else every network, has taken a post.
    pub(super) fn note_post(&mut self, target: Option<&str>) {
        for attempt in &mut self.0 {
            if target.is_none() || attempt.target.as_deref() == target {
                attempt.has_failed_lately = false;
            }
        }
    }

    fn forget_oldest_failure(&mut self) {
        let has_failed = |attempt: &SendAttempt| attempt.stage == SendStage::Failed;
        if self.0.iter().filter(|attempt| has_failed(attempt)).count() > MOST_FAILED
            && let Some(oldest) = self.0.iter().position(has_failed)
        {
            self.0.remove(oldest);
        }
    }

    pub(super) fn apply(&mut self, record: &Record, change: &SendChange) {
        let is_networks_fault = self.of(&change.claim).is_some_and(|attempt| {
            self.is_other_row_failing(&attempt.post.id, attempt.target.as_deref())
        });
        let known = self
            .0
            .iter_mut()
            .find(|attempt| attempt.claim == change.claim);
        match (&change.event, known) {
            (
                SendEvent::Claimed {
                    post,
                    text,
                    deadline,
                    replaces,
                    target,
                    key,
                },
                None,
            ) => {
                let earlier = replaces.as_ref().and_then(|claim| self.remove(claim));
                self.0.push(SendAttempt {
                    id: record.id,
                    claim: change.claim.clone(),
                    post: PostKey::clone(post),
                    text: text.clone(),
                    target: target.clone(),
                    key: key.clone(),
                    at: record.at,
                    deadline: *deadline,
                    stage: SendStage::Claimed,
                    is_retry: earlier.is_some(),
                    has_failed_lately: earlier
                        .as_ref()
                        .is_some_and(|earlier| earlier.has_failed_lately),
                    failures: earlier.map_or(0, |earlier| earlier.failures),
                });
            }
            (SendEvent::Failed { deferred, .. }, Some(attempt)) => {
                attempt.stage = SendStage::Failed;
                if !deferred {
                    attempt.has_failed_lately = true;
                    attempt.failures += u32::from(!is_networks_fault);
                }
                self.forget_oldest_failure();
            }
            (SendEvent::Unknown { .. }, Some(attempt)) => attempt.stage = SendStage::Unknown,
            (SendEvent::Claimed { .. } | SendEvent::Released, Some(_)) | (_, None) => {}
        }
    }

    /// Forgets the attempts in `claims`, which were claimed but never made. A row keeps its earlier failures and its key.
    pub(super) fn withdraw(&mut self, claims: &[RecordId]) {
        self.0.retain_mut(|attempt| {
            let is_withdrawn = attempt.stage == SendStage::Claimed && claims.contains(&attempt.id);
            if is_withdrawn {
                attempt.stage = SendStage::Failed;
            }
            !is_withdrawn || attempt.is_retry
        });
    }

    /// Frees the row of the attempt with this claim. The attempt is kept, so that the next try has the same key.
    pub(super) fn release(&mut self, claim: &ClaimId) {
        if let Some(attempt) = self.0.iter_mut().find(|attempt| attempt.claim == *claim) {
            attempt.stage = SendStage::Failed;
            attempt.failures = 0;
        }
    }

    /// Removes the attempt with this claim, as its receipt calls for.
    pub(super) fn remove(&mut self, claim: &ClaimId) -> Option<SendAttempt> {
        let index = self.0.iter().position(|attempt| attempt.claim == *claim)?;
        Some(self.0.remove(index))
    }
}
