//! Handing out a channel's results, for the views that look further back than the fold remembers.

use foldhash::HashMap;

use super::Snapshot;
use super::state::{Opening, Order, Outcome, Reading, SKEW};
use crate::error::Result;
use crate::model::{ChannelName, Receipt, Record, RecordId, RunId};
use crate::time::Instant;

/// A collector of one channel's results, which puts them in the order in which they were live.
#[derive(Default)]
pub struct ResultList {
    /// The targets of each run that has started and has no result yet, and whether it is an attempt.
    open: HashMap<RunId, (Vec<String>, bool)>,
    outcomes: Vec<Outcome>,
}

impl ResultList {
    /// Takes the channel's next receipt, and returns how it was read.
    pub fn push(&mut self, snapshot: &Snapshot, record: &Record, receipt: &Receipt) -> Reading {
        let reading = snapshot.known_state().reading(record, receipt);
        match reading {
            Reading::Void | Reading::Withdrawn | Reading::Nested => {}
            Reading::Start => {
                let targets = receipt.target_names().into_iter().map(String::from);
                let start = (targets.collect(), receipt.attempt.is_some());
                self.open.insert(receipt.run.clone(), start);
            }
            Reading::Result => {
                let start = self.open.remove(&receipt.run);
                let opening = start.as_ref().map(|(targets, is_attempt)| Opening {
                    targets,
                    is_attempt: *is_attempt,
                });
                let is_future = record.at > snapshot.now + SKEW;
                self.outcomes
                    .push(Outcome::of(record, receipt, opening, is_future));
            }
        }
        reading
    }

    /// Takes out the results whose places are before `end`, oldest first. Every receipt that is dated earlier must have
    /// been pushed.
    pub fn take_before(&mut self, end: Instant) -> Vec<Outcome> {
        let taken = Self {
            open: HashMap::default(),
            outcomes: std::mem::take(&mut self.outcomes),
        };
        let mut outcomes = taken.in_order();
        self.outcomes = outcomes.split_off(outcomes.partition_point(|it| it.placed_at() < end));
        outcomes
    }

    /// Whether the result with this id has been pushed, and not yet taken out.
    pub fn has(&self, id: RecordId) -> bool {
        self.outcomes.iter().any(|outcome| outcome.key.1 == id)
    }

    /// The results, oldest first.
    pub fn in_order(self) -> Vec<Outcome> {
        let mut outcomes = self.outcomes;
        outcomes.sort_by_key(|outcome| outcome.key);
        outcomes.dedup_by_key(|outcome| outcome.key);
        // One attempt's result may be in several records, for lack of room.
        outcomes.dedup_by(|part, first| {
            let is_part =
                part.claim.is_some() && part.claim == first.claim && part.status == first.status;
            if is_part && first.is_success() {
                first.touched.append(&mut part.touched);
            }
            is_part
        });
        let mut order = Order::default();
        outcomes.retain_mut(|outcome| order.place(outcome));
        outcomes.sort_by_key(Outcome::placed_at);
        outcomes
    }
}

impl Snapshot {
    /// The results of each channel from its own time on, oldest first. The journal is read once for them all.
    pub fn results(&self, wanted: &[(&ChannelName, Instant)]) -> Result<Vec<Vec<Outcome>>> {
        let mut lists = Vec::from_iter(wanted.iter().map(|_| ResultList::default()));
        self.receipts_of_each(wanted, |number, record, receipt| {
            lists[number].push(self, record, receipt);
        })?;
        let since_start = |(list, (_, since)): (ResultList, &(_, Instant))| {
            let mut outcomes = list.in_order();
            outcomes.retain(|outcome| outcome.at.max(outcome.placed_at()) >= *since);
            outcomes
        };
        Ok(lists.into_iter().zip(wanted).map(since_start).collect())
    }

    /// Visits, in file order, at least those of a channel's posts that are dated or labelled `since` or later. A post
    /// has gone out whatever its date says, and whichever run it was sent from.
    pub fn posts(
        &self,
        channel: &ChannelName,
        since: Instant,
        mut visit: impl FnMut(&Record, &Receipt),
    ) -> Result<()> {
        self.receipts_of_each(&[(channel, since)], |_, record, receipt| {
            let is_post = receipt.work.post.is_some() && receipt.is_success();
            if is_post && !self.known_state().is_void(record) {
                visit(record, receipt);
            }
        })
    }
}
