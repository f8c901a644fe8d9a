//! One channel's receipts, folded: its successes, its failures, and the runs still open.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::SKEW;
use super::live::Deployments;
use super::sends::Sends;
use super::streak::Streak;
use super::successes::LatestSuccesses;
use crate::config::MOST_PER_DAY;
use crate::journal::Place;
use crate::model::{
    Cause, ClaimId, Receipt, Record, Retry, RetryEvent, RunId, Status, WorkSubject,
};
use crate::time::{Instant, Span};

/// Runs that never finished are forgotten beyond this many, oldest first.
const MOST_OPEN_RUNS: usize = 256;
const MOST_CLAIMS: usize = 8;
const DAY: Span = Span::days(1);
const WEEK: i64 = 7 * 86_400;

/// What one channel's records add up to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelState {
    pub successes: LatestSuccesses,
    pub deployments: Deployments,
    /// When the success that began last began.
    pub last_success_began: Instant,
    pub last_result: Option<LastResult>,
    pub failures_in_a_row: u32,
    /// The date of the earliest receipt that is dated in the future.
    pub earliest_future: Option<Instant>,
    /// When the earliest success that is dated in the future says that it began.
    pub future_success: Option<Instant>,
    pub(super) sighting: Sighted,
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// The last run to start, until it is known how it ended.
    pub unfinished: Option<RunId>,
    /// The run of the last attempt to start.
    last_attempt: Option<RunId>,
    /// By subject; the empty key is for attempts without one.
    streaks: BTreeMap<WorkSubject, Streak>,
    pub first_receipt_at: Option<Instant>,
    /// Whether any receipt is for something other than a post.
    pub has_deploys: bool,
    /// When the last day's attempts began, in Unix seconds and in the order of their records.
    starts: VecDeque<i64>,
    /// The claims of the last few attempts.
    claims: VecDeque<ClaimId>,
    /// The unsettled attempts of the queue that has this channel's name.
    pub sends: Sends,
    /// For each week, the first offset in the file of a receipt dated or labelled in it.
    weeks: BTreeMap<i64, u64>,
}

/// Whether the records that are dated in the future have been noticed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Sighted {
    #[default]
    NothingToSee,
    NotYet,
    At(Instant),
}

/// How the channel's latest run ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LastResult {
    pub at: Instant,
    /// When the work began.
    pub began: Instant,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub cause: Option<Cause>,
    pub duration_ms: Option<u64>,
    pub place: Place,
}

/// A run that has started and has no result yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenRun {
    pub at: Instant,
    pub attempt: Option<u32>,
    pub subject: Option<WorkSubject>,
    pub claim: Option<ClaimId>,
    pub(super) commit: Option<String>,
    deadline: Option<Instant>,
    targets: Vec<String>,
    /// Whether a `retry reset` has followed it.
    pub dismissed: bool,
    seq: u64,
}

impl OpenRun {
    /// How long it may take: as its start says, or else `default`.
    pub fn time_limit(&self, default: Span) -> Span {
        self.deadline.map_or(default, |deadline| deadline - self.at)
    }
}

impl ChannelState {
    pub(super) fn index(&mut self, record: &Record, receipt: &Receipt, place: Place) {
        let label = receipt.work.post.as_ref().and_then(|post| post.label);
        let date = label.map_or(record.at, |label| label.max(record.at));
        let first = self.weeks.entry(date.unix() / WEEK).or_insert(place.offset);
        *first = place.offset.min(*first);
    }

    pub(super) fn apply(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        place: Place,
        future: bool,
        is_sealed: bool,
    ) {
        self.count_start(record, receipt, future);
        let earliest = if future {
            &mut self.earliest_future
        } else {
            &mut self.first_receipt_at
        };
        *earliest = Some(earliest.map_or(record.at, |earliest| earliest.min(record.at)));
        self.has_deploys |= receipt.work.post.is_none();
        self.sends.settle(receipt);
        if receipt.origin.within.is_some() {
            return;
        }
        if !receipt.status.is_terminal() {
            return self.start(record, receipt);
        }
        let opened = self.close(receipt);
        if !future {
            self.count_outcome(record, receipt, opened.as_ref(), place);
        } else if receipt.is_success() {
            let began = receipt.began(record.at);
            self.future_success = Some(self.future_success.map_or(began, |known| known.min(began)));
        }
        if receipt.notes.original.is_some() {
            return;
        }
        match &opened {
            Some(run) if run.attempt.is_some() => self
                .streak_mut(run.subject.as_ref())
                .finish(record, receipt, run, is_sealed),
            _ if receipt.is_success() => {
                self.succeed_by_hand(record, receipt.work.subject.as_ref())
            }
            _ => {}
        }
    }

    /// A voided receipt is no evidence either way, but whoever voided it knows that the run is over.
    pub(super) fn apply_voided(&mut self, record: &Record, receipt: &Receipt, future: bool) {
        self.count_start(record, receipt, future);
        self.sends.settle(receipt);
        if receipt.status.is_terminal() {
            self.close(receipt);
        }
    }

    /// Notes an attempt's start, for the daily budget. Nothing takes it back.
    fn count_start(&mut self, record: &Record, receipt: &Receipt, future: bool) {
        let is_new = receipt
            .origin
            .claim
            .as_ref()
            .is_none_or(|claim| !self.claims.contains(claim));
        if receipt.status == Status::Started && receipt.attempt.is_some() && is_new {
            let oldest = if future {
                0
            } else {
                (record.at - DAY - SKEW).unix()
            };
            self.starts.push_back(record.at.unix());
            self.claims.extend(receipt.origin.claim.clone());
            while self.starts.len() > MOST_PER_DAY || self.starts[0] < oldest {
                self.starts.pop_front();
            }
            self.claims
                .drain(..self.claims.len().saturating_sub(MOST_CLAIMS));
        }
    }

    /// Whether `receipt` is `run`'s own word on an attempt that it started.
    pub(super) fn has_started(&self, receipt: &Receipt) -> bool {
        let is_open = || {
            self.open_runs
                .get(&receipt.run)
                .is_some_and(|run| run.claim == receipt.origin.claim)
        };
        receipt
            .origin
            .claim
            .as_ref()
            .is_some_and(|claim| self.claims.contains(claim) || is_open())
    }

    /// If there have been `most` attempts in the last 24 hours, when there will be fewer.
    pub fn over_budget_until(&self, most: u32, now: Instant) -> Option<Instant> {
        let mut ends: Vec<_> = self
            .starts
            .iter()
            .map(|at| self.believe(Instant::from_unix(*at), now) + DAY)
            .collect();
        ends.sort_unstable();
        ends.into_iter()
            .rev()
            .nth(most.checked_sub(1)? as usize)
            .filter(|end| *end > now)
    }

    fn start(&mut self, record: &Record, receipt: &Receipt) {
        // A run that went on offline may find that the remote had taken its start after all.
        let claim = &receipt.origin.claim;
        if claim.is_some()
            && self
                .open_runs
                .get(&receipt.run)
                .is_some_and(|run| run.claim == *claim)
        {
            return;
        }
        if receipt.attempt.is_some() {
            self.last_attempt = Some(receipt.run.clone());
            self.streak_mut(receipt.work.subject.as_ref())
                .start(record, receipt);
        }
        let subject = receipt.work.subject.clone();
        let run = OpenRun {
            at: record.at,
            attempt: receipt.attempt,
            subject,
            claim: claim.clone(),
            commit: receipt.origin.commit.clone(),
            deadline: receipt.timing.deadline,
            targets: receipt
                .target_names()
                .into_iter()
                .map(String::from)
                .collect(),
            dismissed: false,
            seq: record.seq,
        };
        // Another script's start and end say nothing of an attempt that died.
        let attempt_is_open = self
            .unfinished
            .as_ref()
            .and_then(|run| self.open_runs.get(run)?.attempt)
            .is_some();
        if receipt.attempt.is_some() || !attempt_is_open {
            self.unfinished = Some(receipt.run.clone());
        }
        self.open_runs.insert(receipt.run.clone(), run);
        if self.open_runs.len() > MOST_OPEN_RUNS {
            let oldest = self.open_runs.values().map(|run| run.seq).min();
            self.open_runs
                .retain(|_, run| Some(run.seq) != oldest || run.seq == record.seq);
        }
    }

    fn close(&mut self, receipt: &Receipt) -> Option<OpenRun> {
        let open = self.open_runs.get(&receipt.run)?;
        let names = receipt.target_names();
        let is_for_others = !names.is_empty()
            && !open.targets.is_empty()
            && receipt.attempt.is_none()
            && !open
                .targets
                .iter()
                .any(|target| names.contains(target.as_str()));
        if is_for_others
            || receipt
                .attempt
                .is_some_and(|attempt| Some(attempt) < open.attempt)
        {
            return None;
        }
        self.unfinished.take_if(|run| *run == receipt.run);
        self.open_runs.remove(&receipt.run)
    }

    fn count_outcome(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        opened: Option<&OpenRun>,
        place: Place,
    ) {
        let at = record.at;
        // A failure names only the targets that were done, so its start says which it may have touched.
        let touched = opened
            .filter(|_| !receipt.is_success())
            .map(|run| run.targets.iter().map(String::as_str).collect());
        let result = receipt
            .is_success()
            .then_some(receipt.origin.commit.as_deref())
            .ok_or(());
        self.deployments.add(
            &touched.unwrap_or_else(|| receipt.target_names()),
            at,
            result,
        );
        if receipt.is_success() {
            self.successes.add(record, receipt, place);
            let began = opened.map_or(
                at - Span::millis(receipt.timing.duration_ms.unwrap_or(0)),
                |run| run.at,
            );
            self.last_success_began = self.last_success_began.max(began);
        }
        // An older receipt says nothing about how things stand now, whether it was back-dated or came
        // late from a clone that was offline. But a failure is not dismissed for a slow clock.
        let is_latest = |last: LastResult| match record.recorded_at {
            Some(_) => last.at <= at,
            None => last.at <= at + SKEW || receipt.status == Status::Failure,
        };
        if self.last_result.is_none_or(is_latest) {
            let status = receipt.status;
            self.last_result = Some(LastResult {
                at,
                began: receipt.began(at),
                status,
                exit_code: receipt.observed.exit_code,
                cause: receipt.observed.cause,
                duration_ms: receipt
                    .duration(at)
                    .map(|span| (span.as_seconds() * 1000.0) as u64),
                place,
            });
            self.failures_in_a_row = if status == Status::Failure {
                self.failures_in_a_row.saturating_add(1)
            } else {
                0
            };
        }
    }

    /// A success that `run` did not make still ends the need to retry.
    fn succeed_by_hand(&mut self, record: &Record, subject: Option<&WorkSubject>) {
        let follows = |at: Instant| record.recorded_at.is_none() || at <= record.at;
        let open_runs = &self.open_runs;
        self.unfinished.take_if(|run| {
            open_runs
                .get(run)
                .is_none_or(|run| run.subject.as_ref() == subject && follows(run.at))
        });
        if let Some(streak) = self
            .streaks
            .get_mut(key_of(subject))
            .filter(|streak| follows(streak.last_at))
        {
            streak.succeed(subject.is_some());
        }
    }

    pub(super) fn apply_retry(&mut self, record: &Record, retry: &Retry) {
        let subject = retry.subject.as_ref();
        let concerns = |other: Option<&WorkSubject>| subject.is_none() || subject == other;
        match retry.event {
            RetryEvent::Armed => {
                self.streak_mut(subject).armed = retry.available_at.map(|at| (record.id, at))
            }
            RetryEvent::Blocked => {}
            RetryEvent::Stopped => {
                self.streak_mut(subject);
                let concerned = self
                    .streaks
                    .iter_mut()
                    .filter(|(key, _)| concerns(Some(key)));
                concerned.for_each(|(_, streak)| streak.stop(record.at));
            }
            RetryEvent::Reset => {
                self.streaks
                    .retain(|key, streak| !concerns(Some(key)) || streak.reset());
                for (id, run) in self
                    .open_runs
                    .iter_mut()
                    .filter(|(_, run)| concerns(run.subject.as_ref()))
                {
                    run.dismissed = true;
                    self.unfinished.take_if(|unfinished| unfinished == id);
                }
            }
        }
    }

    fn streak_mut(&mut self, subject: Option<&WorkSubject>) -> &mut Streak {
        self.streaks.entry(key_of(subject).into()).or_default()
    }

    /// The streak of one subject, or of the attempts that have none.
    pub fn streak(&self, subject: Option<&WorkSubject>) -> Streak {
        self.streaks
            .get(key_of(subject))
            .cloned()
            .unwrap_or_default()
    }

    /// Every streak, with its subject.
    pub fn streaks(&self) -> impl Iterator<Item = (Option<&WorkSubject>, &Streak)> {
        self.streaks
            .iter()
            .map(|(subject, streak)| (Some(subject).filter(|s| !s.is_empty()), streak))
    }

    /// The last attempt to start, if it has no result yet. No other attempt can still be running.
    pub fn open_attempt(&self) -> Option<(&RunId, &OpenRun)> {
        self.open_runs.get_key_value(self.last_attempt.as_ref()?)
    }

    /// When to take a record of this channel to have happened. One that is dated in the future
    /// happened, as far as this clock can tell, when it was first seen. So a wrong clock does not
    /// end a wait early, and does not make it longer than its rule says.
    pub fn believe(&self, at: Instant, now: Instant) -> Instant {
        match self.sighting {
            _ if at <= now + SKEW => at,
            Sighted::At(seen) => seen,
            Sighted::NothingToSee | Sighted::NotYet => now,
        }
    }

    /// Whether a record is dated in the future, and no record says yet when that was first seen.
    pub fn needs_sighting(&self) -> bool {
        self.sighting == Sighted::NotYet
    }

    /// Where in the file to begin, to meet every receipt that is dated or labelled `since` or later.
    pub(crate) fn offset_since(&self, since: Instant) -> Option<u64> {
        self.weeks
            .range(since.unix() / WEEK..)
            .map(|(_, offset)| *offset)
            .min()
    }
}

fn key_of(subject: Option<&WorkSubject>) -> &str {
    subject.map_or("", |subject| subject)
}
