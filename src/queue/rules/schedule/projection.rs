//! The selection rule of the posting job, and the projection that applies the rule to each upcoming slot.
//!
//! The rule: of the pending rows whose label has come and that have not expired, send the first in the queue's `order`,
//! skipping any row that is unreadable, has a placeholder, is too long or duplicates a recent post. All code that needs
//! to know when a row goes out asks [`QueueState`].

use foldhash::HashMap;

use crate::config::Queue;
use crate::error::{Error, Result};
use crate::queue::Document;
use crate::queue::file::row::{Post, Row, Skip};
use crate::queue::rules::checks::similar::Shingles;
use crate::queue::rules::schedule::order;
use crate::queue::rules::schedule::simulation::SimulatedJob;
use crate::queue::rules::sending::sent::{self, SendState, Sent};
use crate::time::{Instant, Schedule, Span};

/// The minimum gap between posts with the same id. A second `queue done ID` within it is taken for a repeated call.
pub const SAME_ID_GAP: Span = Span::minutes(10);

/// When a row will really go out. Freshness is judged by this, never by a `Label`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Projected(pub Instant);

/// A queue at one moment.
#[derive(Clone, Copy)]
pub struct QueueState<'a> {
    pub queue: &'a Queue,
    pub document: &'a Document,
    /// The posts and attempts that count for one network, or for the queue as a whole.
    pub sent: &'a [Sent],
    /// The posts and attempts of all networks.
    pub on_any_network: &'a [Sent],
    pub now: Instant,
}

/// A simulation of a queue from one moment: every unsent row, and when it will go out.
pub struct Projection<'a> {
    pub state: QueueState<'a>,
    /// The rows that take a slot, in order, and then the rest.
    pub entries: Vec<Entry<'a>>,
}

/// The projected outcome for one row.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub index: usize,
    pub row: &'a Row,
    /// When the row first goes out or, if it is partly sent, when the networks that are behind get it.
    pub at: Option<Projected>,
    /// Whether some of the queue's networks have had the row. Such a row takes no slot from the rows after it.
    pub is_partly_sent: bool,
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

impl<'a> QueueState<'a> {
    /// The queue as its file alone shows it, with no post known to have gone out.
    pub fn of_file(queue: &'a Queue, document: &'a Document, now: Instant) -> Self {
        Self {
            queue,
            document,
            sent: &[],
            on_any_network: &[],
            now,
        }
    }

    /// The same state, in which `sent` have gone out or been tried.
    pub fn with_posts(self, sent: &'a [Sent]) -> Self {
        Self {
            sent,
            on_any_network: sent,
            ..self
        }
    }

    /// The same state with another version of the queue's file.
    pub fn with<'b>(&self, document: &'b Document) -> QueueState<'b>
    where
        'a: 'b,
    {
        QueueState { document, ..*self }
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
        if self.is_polled() {
            Err(Error::new("`slots` come far more often than the rows do, so the job only polls, and filling each would send them all at once")
                .hint("set `slots` to the times of day at which posts should go out, and `delay` to the time between polls"))
        } else {
            self.queue.require_slots()
        }
    }

    /// The row to send now.
    pub fn next(&self) -> Option<(usize, &'a Post)> {
        let index = self.picks(1).pop()?;
        Some((index, self.document.rows[index].post()?))
    }

    /// The indices of the rows that a job would send now, one after another, up to `most`.
    pub fn picks(&self, most: usize) -> Vec<usize> {
        let pending = self.pending();
        let recent = self.recent();
        let mut job = SimulatedJob::new(self.queue, &pending, &self.withheld(), &recent);
        job.fire(self.now, most)
            .into_iter()
            .map(|rank| pending[rank].0)
            .collect()
    }

    /// For each row of `pending`, whether a recent real post with the same id or a similar text holds it back at `at`.
    pub(in crate::queue) fn held_back(&self, pending: &[(usize, &Post)], at: Instant) -> Vec<bool> {
        let recent = self.recent();
        let job = SimulatedJob::new(self.queue, pending, &self.withheld(), &recent);
        pending
            .iter()
            .map(|(_, post)| job.held_until(post, at).is_some())
            .collect()
    }

    /// Simulates the posting job at each upcoming slot. In a queue without slots, no row gets a time.
    pub fn project(&self) -> Projection<'a> {
        let mut projection = self.project_posts();
        let unreadable = |(index, _)| Entry {
            index,
            row: &self.document.rows[index],
            at: None,
            is_partly_sent: false,
            skip: Some(Skip::Unreadable),
        };
        projection
            .entries
            .extend(self.document.bad_rows().map(unreadable));
        projection
    }

    /// As [`Self::project`], without the rows that cannot be read.
    pub(in crate::queue) fn project_posts(&self) -> Projection<'a> {
        let partly_sent = self.partly_sent();
        let mut unsent = self.pending();
        let behind =
            Vec::from_iter(unsent.extract_if(.., |(index, _)| partly_sent.contains_key(index)));
        let per_slot = self.queue.per_slot;
        let mut entries = self.simulate(&unsent, per_slot.most());
        if !behind.is_empty() {
            let catching_up = self
                .simulate(&behind, per_slot.most_when_behind())
                .into_iter();
            entries.extend(catching_up.map(|entry| Entry {
                is_partly_sent: true,
                ..entry
            }));
        }
        entries.sort_by_key(|entry| {
            let is_never_sent = entry.at.is_none() && entry.skip.is_some();
            (
                entry.at.is_none(),
                !entry.is_partly_sent,
                entry.at,
                is_never_sent,
            )
        });
        Projection {
            state: *self,
            entries,
        }
    }

    /// What becomes of the rows of `pending` under a job that sends up to `most` of them at each slot.
    fn simulate(&self, pending: &[(usize, &'a Post)], most: usize) -> Vec<Entry<'a>> {
        let recent = self.recent();
        let withheld = self.withheld();
        let mut job = SimulatedJob::new(self.queue, pending, &withheld, &recent);
        let times = match &self.queue.slots {
            Some(slots) => job.run(
                slots,
                self.awaited_slot().or_else(|| slots.after(self.now)),
                most,
            ),
            None => {
                job.inspect(self.now);
                vec![None; pending.len()]
            }
        };
        let entry = |(rank, &(index, post)): (usize, &(usize, &Post))| Entry {
            index,
            row: &self.document.rows[index],
            at: times[rank].map(Projected),
            is_partly_sent: false,
            skip: post
                .unfit()
                .or(withheld.get(&index).copied())
                .or(job.skip(rank)),
        };
        pending.iter().enumerate().map(entry).collect()
    }

    /// The current slot, if the job has yet to use it and is late by less than `delay`.
    fn awaited_slot(&self) -> Option<Instant> {
        let (slot, used) = self.slot_usage()?;
        (self.now < slot + self.queue.delay && used < self.queue.per_slot.most()).then_some(slot)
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
            .map(|sent| (sent, sent.shingles()))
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
