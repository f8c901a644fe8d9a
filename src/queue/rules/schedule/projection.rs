//! The selection rule of the posting job, and the projection that applies the rule to each upcoming slot.
//!
//! The rule: of the pending rows whose label has come and that have not expired, send the first in the queue's `order`,
//! skipping any row that is unreadable, has a placeholder, is too long or duplicates a recent post. All code that needs
//! to know when a row goes out asks [`Situation`].

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::config::Queue;
use crate::error::{Error, Result};
use crate::queue::Document;
use crate::queue::file::row::{Post, Row, Skip};
use crate::queue::rules::checks::similar::Shingles;
use crate::queue::rules::schedule::order;
use crate::queue::rules::sending::sent::{self, SendState, Sent};
use crate::time::{Instant, Schedule, Span};

/// The minimum gap between posts with the same id. A second `queue done ID` within it is taken for a repeated call.
pub const SAME_ID_GAP: Span = Span::minutes(10);
/// The number of times that a row may be deferred as a duplicate before the projection gives it no slot.
const MOST_WAITS: u8 = 64;

/// When a row will really go out. Freshness is judged by this, never by a `Label`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Projected(pub Instant);

/// A queue at one moment.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub queue: &'a Queue,
    pub document: &'a Document,
    pub sent: &'a [Sent],
    pub now: Instant,
}

/// A simulation of a queue from one moment: every unsent row, and when it will go out.
pub struct Projection<'a> {
    pub situation: Situation<'a>,
    /// The rows that take a slot, in order, and then the rest.
    pub entries: Vec<Entry<'a>>,
}

/// The projected outcome for one row.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub index: usize,
    pub row: &'a Row,
    pub at: Option<Projected>,
    /// The reason why the row is skipped. A duplicate may also have a time in `at`, because it is skipped only until
    /// the post that it resembles is no longer recent.
    pub skip: Option<Skip>,
}

impl Entry<'_> {
    /// How long after its label the row will go out.
    pub fn drift(&self) -> Option<Span> {
        Some(self.at?.0 - self.row.post()?.labelled_at()?)
    }
}

impl Projected {
    /// The age that a source will have when the row is sent, allowing for the job's usual `delay`.
    pub fn age_of(self, source: Instant, queue: &Queue) -> Span {
        self.0 + queue.delay - source
    }

    /// Whether news published at `source` would be stale at this projected time.
    pub fn is_too_late_for(self, source: Instant, queue: &Queue) -> bool {
        self.age_of(source, queue) > queue.timely_max_age
    }
}

impl<'a> Situation<'a> {
    /// The queue as its file alone shows it, with no post known to have gone out.
    pub fn of_file(queue: &'a Queue, document: &'a Document, now: Instant) -> Self {
        Self {
            queue,
            document,
            sent: &[],
            now,
        }
    }

    /// The same situation, in which `sent` have gone out or been tried.
    pub fn with_posts(self, sent: &'a [Sent]) -> Self {
        Self { sent, ..self }
    }

    /// The same situation with another version of the queue's file.
    pub fn with<'b>(&self, document: &'b Document) -> Situation<'b>
    where
        'a: 'b,
    {
        Situation { document, ..*self }
    }

    /// Splits the file's pending rows into those without a receipt, in send order, and the indices of
    /// those with a receipt.
    pub fn unsent_and_sent(&self) -> (Vec<(usize, &'a Post)>, Vec<usize>) {
        let by_row = sent::by_row(self.sent, self.document, self.queue);
        let has_receipt = |index: &usize| {
            by_row
                .get(index)
                .is_some_and(|sent| sent.state == SendState::Posted)
        };
        let (sent, mut pending): (Vec<_>, Vec<_>) = self
            .document
            .posts()
            .partition(|(index, _)| has_receipt(index));
        pending.sort_by(|one, other| order::compare(self.queue, *one, *other));
        (pending, sent.into_iter().map(|(index, _)| index).collect())
    }

    /// The rows to send, sorted by the queue's `order`, each with its index in the file.
    pub fn pending(&self) -> Vec<(usize, &'a Post)> {
        let mut unsent = self.unsent_and_sent().0;
        unsent.retain(|(_, post)| !post.is_expired(self.now, self.queue));
        unsent
    }

    /// The rows that have expired without being sent.
    pub fn expired(&self) -> Vec<(usize, &'a Post)> {
        let can_expire = self.queue.expire_after.is_some() || self.queue.fields.expires.is_some();
        let mut unsent = if can_expire {
            self.unsent_and_sent().0
        } else {
            Vec::new()
        };
        unsent.retain(|(_, post)| post.is_expired(self.now, self.queue));
        unsent
    }

    /// Whether the queue's `slots` are only the times at which its job looks for a row that is due.
    pub fn is_polled(&self) -> bool {
        let labels = self
            .document
            .posts()
            .filter_map(|(_, post)| post.labelled_at());
        self.queue
            .slots
            .as_ref()
            .is_some_and(|slots| only_polls(slots, labels.collect(), self.now))
    }

    /// The slots for the planner to fill.
    pub fn slots_to_fill(&self) -> Result<&'a Schedule> {
        match self.is_polled() {
            true => Err(Error::new("`slots` come far more often than the rows do, so the job only polls, and filling each would send them all at once")
                .hint("set `slots` to the times of day at which posts should go out, and `delay` to the time between polls")),
            false => self.queue.require_slots(),
        }
    }

    /// The row to send now.
    pub fn next(&self) -> Option<(usize, &'a Post)> {
        let index = self.picks(1).pop()?;
        Some((index, self.document.rows[index].post()?))
    }

    /// The indices of the rows that a job would send now, one after another, up to `most`.
    pub fn picks(&self, most: usize) -> Vec<usize> {
        let (pending, recent) = (self.pending(), self.recent());
        let mut executor = Executor::new(self.queue, &pending, &self.withheld(), &recent);
        executor
            .fire(self.now, most)
            .into_iter()
            .map(|rank| pending[rank].0)
            .collect()
    }

    /// For each row of `pending`, whether a recent real post with the same id or a similar text holds it back at `at`.
    pub(in crate::queue) fn held_back(&self, pending: &[(usize, &Post)], at: Instant) -> Vec<bool> {
        let recent = self.recent();
        let executor = Executor::new(self.queue, pending, &self.withheld(), &recent);
        pending
            .iter()
            .map(|(_, post)| executor.held_until(post, at).is_some())
            .collect()
    }

    /// Simulates the posting job at each upcoming slot. In a queue without slots, no row gets a time.
    pub fn project(&self) -> Projection<'a> {
        let mut projection = self.project_posts();
        let unreadable = |(index, _)| Entry {
            index,
            row: &self.document.rows[index],
            at: None,
            skip: Some(Skip::Unreadable),
        };
        projection
            .entries
            .extend(self.document.bad_rows().map(unreadable));
        projection
    }

    /// As [`Self::project`], without the rows that cannot be read.
    pub(in crate::queue) fn project_posts(&self) -> Projection<'a> {
        let (pending, recent) = (self.pending(), self.recent());
        let withheld = self.withheld();
        let mut executor = Executor::new(self.queue, &pending, &withheld, &recent);
        let mut times = vec![None; pending.len()];
        if let Some(slots) = &self.queue.slots {
            // A job that is late by less than `delay` has yet to use its slot.
            let is_awaited =
                |slot: &Instant| self.now < *slot + self.queue.delay && self.used_slot().is_none();
            let mut next_slot = slots
                .at_or_before(self.now)
                .filter(is_awaited)
                .or_else(|| slots.after(self.now));
            while let Some(slot) = next_slot {
                let fired = executor.fire(slot, self.queue.per_slot.most());
                fired
                    .iter()
                    .for_each(|rank| times[*rank] = Some(Projected(slot)));
                next_slot = match fired.is_empty() {
                    false => slots.after(slot),
                    true => executor
                        .waiting
                        .peek()
                        .and_then(|Reverse((due, _))| slots.at_or_after(*due)),
                };
            }
        } else {
            while executor.pick(self.now).is_some() {}
        }
        let rows = &self.document.rows;
        let posts = pending.iter().enumerate().map(|(rank, &(index, post))| {
            let skip = post
                .unfit()
                .or(withheld.get(&index).copied())
                .or(executor.missed[rank].then_some(Skip::WillExpire))
                .or((executor.waits[rank] > 0).then_some(Skip::Duplicate));
            Entry {
                index,
                row: &rows[index],
                at: times[rank],
                skip,
            }
        });
        let mut entries: Vec<_> = posts.collect();
        entries.sort_by_key(|entry| {
            (
                entry.at.is_none(),
                entry.at,
                entry.at.is_none() && entry.skip.is_some(),
            )
        });
        Projection {
            situation: *self,
            entries,
        }
    }

    /// The rows that are blocked by a running, unknown or repeatedly failed send attempt, by their index in the file.
    pub(in crate::queue) fn withheld(&self) -> HashMap<usize, Skip> {
        let by_row = sent::by_row(self.sent, self.document, self.queue).into_iter();
        by_row
            .filter_map(|(index, sent)| Some((index, sent.withholds(self.queue)?)))
            .collect()
    }

    fn recent(&self) -> Vec<(&'a Sent, Shingles)> {
        let window = self.queue.recent.max(SAME_ID_GAP);
        let mut recent: Vec<_> = self
            .sent
            .iter()
            .filter(|sent| sent.may_be_out() && sent.at + window > self.now)
            .collect();
        recent.sort_by_key(|sent| sent.at);
        recent
            .into_iter()
            .map(|sent| (sent, Shingles::of(&sent.text)))
            .collect()
    }
}

/// Whether a job on this schedule only polls for rows that are due: the job runs at least hourly, and at least six
/// times in the median gap between `labels`.
pub fn only_polls(schedule: &Schedule, mut labels: Vec<Instant>, now: Instant) -> bool {
    let usual_gap = |times: &[Instant]| {
        let mut gaps = Vec::from_iter(times.array_windows().map(|[one, next]| *next - *one));
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).copied()
    };
    labels.sort_unstable();
    labels.dedup();
    let gaps = usual_gap(&Vec::from_iter(schedule.coming(now).take(25))).zip(usual_gap(&labels));
    gaps.is_some_and(|(runs, rows)| {
        runs <= Span::hours(1) && rows.as_seconds() >= 6.0 * runs.as_seconds()
    })
}

/// A simulation of the posting job. A row is identified by its rank, which is its index in `pending`.
struct Executor<'a> {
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

impl<'a> Executor<'a> {
    fn new(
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

    /// Sends up to `most` rows at one moment, and returns their ranks.
    fn fire(&mut self, now: Instant, most: usize) -> Vec<usize> {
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

    fn held_until(&self, post: &Post, now: Instant) -> Option<Instant> {
        let within = |window: Span| {
            let since = now - window;
            self.gone
                .iter()
                .rev()
                .take_while(move |gone| gone.at > since)
        };
        let twin = self
            .queue
            .similarity
            .filter(|_| !post.repost)
            .and_then(|threshold| {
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
