//! A simulation of the posting job, which applies the selection rule at one moment after another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::projection::SAME_ID_GAP;
use crate::config::Queue;
use crate::queue::rules::checks::similar::Shingles;
use crate::queue::{Post, Sent, Skip};
use crate::time::{Instant, Schedule, Span};

/// The number of times that a row may be deferred as a duplicate before the projection gives it no slot.
const MOST_WAITS: u8 = 64;

/// A simulation of the posting job. A row is identified by its rank, which is its index in `pending`.
pub(super) struct SimulatedJob<'a> {
    queue: &'a Queue,
    pending: &'a [(usize, &'a Post)],
    /// Rows whose time has not come, soonest first.
    waiting: BinaryHeap<Reverse<(Instant, usize)>>,
    ready: BinaryHeap<Reverse<usize>>,
    waits: Vec<u8>,
    /// Whether each row had expired when its turn came.
    missed: Vec<bool>,
    /// The recent real posts and the simulated posts, oldest first.
    gone: Vec<EarlierPost<'a>>,
}

struct EarlierPost<'a> {
    at: Instant,
    id: &'a str,
    text: Option<&'a Shingles>,
}

impl<'a> SimulatedJob<'a> {
    pub fn new(
        queue: &'a Queue,
        pending: &'a [(usize, &'a Post)],
        withheld: &HashMap<usize, Skip>,
        recent: &'a [(&Sent, Shingles)],
    ) -> Self {
        let fit = pending
            .iter()
            .enumerate()
            .filter(|(_, (index, post))| post.unfit().is_none() && !withheld.contains_key(index));
        Self {
            queue,
            pending,
            waiting: fit
                .map(|(rank, (_, post))| Reverse((post.due(), rank)))
                .collect(),
            ready: BinaryHeap::new(),
            waits: vec![0; pending.len()],
            missed: vec![false; pending.len()],
            gone: recent
                .iter()
                .map(|(sent, text)| EarlierPost {
                    at: sent.at,
                    id: &sent.key.id,
                    text: Some(text),
                })
                .collect(),
        }
    }

    /// Runs the job at `first` and each later slot, sending up to `most` rows at each. Returns each row's time, by rank.
    pub fn run(
        &mut self,
        slots: &Schedule,
        first: Option<Instant>,
        most: usize,
    ) -> Vec<Option<Instant>> {
        let mut times = vec![None; self.pending.len()];
        let mut next_slot = first;
        while let Some(slot) = next_slot {
            let fired = self.fire(slot, most);
            for rank in &fired {
                times[*rank] = Some(slot);
            }
            next_slot = if fired.is_empty() {
                self.waiting
                    .peek()
                    .and_then(|Reverse((due, _))| slots.at_or_after(*due))
            } else {
                slots.after(slot)
            };
        }
        times
    }

    /// Looks at each row that is ready at `now`, to learn which of them would be skipped. Nothing is sent.
    pub fn inspect(&mut self, now: Instant) {
        while self.pick(now).is_some() {}
    }

    /// Why the simulated job has passed over the row of this rank, if it has.
    pub fn skip(&self, rank: usize) -> Option<Skip> {
        if self.missed[rank] {
            Some(Skip::WillExpire)
        } else if self.waits[rank] > 0 {
            Some(Skip::Duplicate)
        } else {
            None
        }
    }

    /// Sends up to `most` rows at one moment, and returns their ranks.
    pub fn fire(&mut self, now: Instant, most: usize) -> Vec<usize> {
        std::iter::from_fn(|| self.pick(now).inspect(|rank| self.send(*rank, now)))
            .take(most)
            .collect()
    }

    fn pick(&mut self, now: Instant) -> Option<usize> {
        while let Some(&Reverse((_, rank))) =
            self.waiting.peek().filter(|Reverse((due, _))| *due <= now)
        {
            self.waiting.pop();
            self.ready.push(Reverse(rank));
        }
        loop {
            let Reverse(rank) = self.ready.pop()?;
            if self.pending[rank].1.is_expired(now, self.queue) {
                self.missed[rank] = true;
                continue;
            }
            let Some(until) = self.held_until(self.pending[rank].1, now) else {
                return Some(rank);
            };
            self.waits[rank] += 1;
            if self.waits[rank] < MOST_WAITS {
                self.waiting.push(Reverse((until, rank)));
            }
        }
    }

    pub fn held_until(&self, post: &Post, now: Instant) -> Option<Instant> {
        let within = |window: Span| {
            let since = now - window;
            self.gone
                .iter()
                .rev()
                .take_while(move |gone| gone.at > since)
        };
        let threshold = if post.repost {
            None
        } else {
            self.queue.similarity
        };
        let twin = threshold.and_then(|threshold| {
            within(self.queue.recent).find(|gone| {
                gone.text
                    .is_some_and(|text| text.resembles(post.shingles(), threshold))
            })
        });
        let namesake = within(SAME_ID_GAP).find(|gone| gone.id == post.id);
        twin.map(|gone| gone.at + self.queue.recent)
            .max(namesake.map(|gone| gone.at + SAME_ID_GAP))
    }

    fn send(&mut self, rank: usize, at: Instant) {
        let post = self.pending[rank].1;
        self.gone.push(EarlierPost {
            at,
            id: &post.id,
            text: self.queue.similarity.map(|_| post.shingles()),
        });
    }
}
