//! One channel's receipts, folded: its successes, its failures, and the runs still open.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::SKEW;
use super::streak::Streak;
use crate::journal::Place;
use crate::model::record::{Cause, Id, PLANNED_FOR, Receipt, Record, Retry, RetryEvent, Status};
use crate::time::{self, Instant, Span, UTC};

/// Runs that never finished are forgotten beyond this many, oldest first.
const MOST_OPEN_RUNS: usize = 256;
const WEEK: i64 = 7 * 86_400;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelState {
    /// The latest success that names no target, and so stands for all.
    for_all: Option<Success>,
    by_target: BTreeMap<String, Success>,
    /// When the success that began last began.
    pub last_success_began: Instant,
    pub last_terminal: Option<Terminal>,
    pub failures_in_a_row: u32,
    pub earliest_future: Option<Instant>,
    /// By run id.
    pub open_runs: BTreeMap<String, OpenRun>,
    /// The last run to start, until it is known how it ended.
    pub unfinished: Option<String>,
    /// By subject; the empty key is for attempts without one.
    streaks: BTreeMap<String, Streak>,
    pub first_receipt_at: Option<Instant>,
    /// For each week, the first offset in the file of a receipt dated or labelled in it.
    weeks: BTreeMap<i64, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Success {
    pub at: Instant,
    pub id: Id,
    pub(crate) place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub at: Instant,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub cause: Option<Cause>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenRun {
    pub at: Instant,
    pub attempt: Option<u32>,
    pub subject: Option<String>,
    /// A `retry reset` has followed it.
    pub dismissed: bool,
    seq: u64,
}

impl ChannelState {
    pub(super) fn index(&mut self, record: &Record, receipt: &Receipt, place: Place) {
        let label = receipt
            .meta
            .get(PLANNED_FOR)
            .and_then(|label| time::parse(label, UTC).ok());
        let date = label.map_or(record.at, |label| label.instant.max(record.at));
        let first = self.weeks.entry(date.unix() / WEEK).or_insert(place.offset);
        *first = place.offset.min(*first);
    }

    pub(super) fn apply(&mut self, record: &Record, receipt: &Receipt, place: Place, future: bool) {
        let earliest = if future {
            &mut self.earliest_future
        } else {
            &mut self.first_receipt_at
        };
        *earliest = Some(earliest.map_or(record.at, |earliest| earliest.min(record.at)));
        if !receipt.status.is_terminal() {
            return self.start(record, receipt);
        }
        let opened = self.close(receipt);
        if !future {
            self.count_outcome(record, receipt, opened.as_ref(), place);
        }
        if receipt.original.is_some() {
            return;
        }
        match &opened {
            Some(run) if run.attempt.is_some() => self
                .streak_mut(run.subject.as_deref())
                .finish(record, receipt, run),
            _ if receipt.is_success() => self.succeed_by_hand(record, receipt.subject.as_deref()),
            _ => {}
        }
    }

    /// A voided receipt is no evidence either way, but whoever voided it knows that the run is over.
    pub(super) fn apply_voided(&mut self, receipt: &Receipt) {
        if receipt.status.is_terminal() {
            self.close(receipt);
        }
    }

    fn start(&mut self, record: &Record, receipt: &Receipt) {
        if receipt.attempt.is_some() {
            self.streak_mut(receipt.subject.as_deref())
                .start(record, receipt);
        }
        let subject = receipt.subject.clone();
        let run = OpenRun {
            at: record.at,
            attempt: receipt.attempt,
            subject,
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
        if receipt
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
        if receipt.is_success() {
            let success = Success {
                at,
                id: record.id,
                place,
            };
            let later =
                |known: Option<Success>| known.filter(|known| known.at > at).unwrap_or(success);
            if receipt.targets.is_empty() {
                self.for_all = Some(later(self.for_all));
            }
            for target in &receipt.targets {
                self.by_target.insert(
                    target.name.clone(),
                    later(self.by_target.get(&target.name).copied()),
                );
            }
            let began = opened.map_or(at - Span::millis(receipt.duration_ms.unwrap_or(0)), |run| {
                run.at
            });
            self.last_success_began = self.last_success_began.max(began);
        }
        // An older receipt says nothing about how things stand now, whether it was back-dated or came
        // late from a clone that was offline. But a failure is not dismissed for a slow clock.
        let is_latest = |last: Terminal| match record.recorded_at {
            Some(_) => last.at <= at,
            None => last.at <= at + SKEW || receipt.status == Status::Failure,
        };
        if self.last_terminal.is_none_or(is_latest) {
            let Receipt {
                status,
                exit_code,
                reason: cause,
                ..
            } = *receipt;
            self.last_terminal = Some(Terminal {
                at,
                status,
                exit_code,
                cause,
            });
            self.failures_in_a_row = if status == Status::Failure {
                self.failures_in_a_row.saturating_add(1)
            } else {
                0
            };
        }
    }

    /// A success that `run` did not make still ends the need to retry.
    fn succeed_by_hand(&mut self, record: &Record, subject: Option<&str>) {
        let follows = |at: Instant| record.recorded_at.is_none() || at <= record.at;
        let open_runs = &self.open_runs;
        self.unfinished.take_if(|run| {
            open_runs
                .get(run)
                .is_none_or(|run| run.subject.as_deref() == subject && follows(run.at))
        });
        if let Some(streak) = self
            .streaks
            .get_mut(subject.unwrap_or_default())
            .filter(|streak| follows(streak.last_at))
        {
            streak.succeed(subject.is_some());
        }
    }

    pub(super) fn apply_retry(&mut self, record: &Record, retry: &Retry) {
        let subject = retry.subject.as_deref();
        let concerns = |other: Option<&str>| subject.is_none() || subject == other;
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
                    .filter(|(_, run)| concerns(run.subject.as_deref()))
                {
                    run.dismissed = true;
                    self.unfinished.take_if(|unfinished| unfinished == id);
                }
            }
        }
    }

    fn streak_mut(&mut self, subject: Option<&str>) -> &mut Streak {
        self.streaks
            .entry(subject.unwrap_or_default().into())
            .or_default()
    }

    pub fn streak(&self, subject: Option<&str>) -> Streak {
        self.streaks
            .get(subject.unwrap_or_default())
            .cloned()
            .unwrap_or_default()
    }

    pub fn streaks(&self) -> impl Iterator<Item = (Option<&str>, &Streak)> {
        self.streaks
            .iter()
            .map(|(subject, streak)| (Some(subject.as_str()).filter(|s| !s.is_empty()), streak))
    }

    pub(super) fn successes(&self) -> impl Iterator<Item = &Success> {
        self.for_all.iter().chain(self.by_target.values())
    }

    /// The latest success of any target.
    pub fn last_success(&self) -> Option<Instant> {
        self.successes().map(|success| success.at).max()
    }

    pub fn last_success_of(&self, target: &str) -> Option<Instant> {
        self.for_all
            .iter()
            .chain(self.by_target.get(target))
            .map(|success| success.at)
            .max()
    }

    pub(crate) fn offset_since(&self, since: Instant) -> Option<u64> {
        self.weeks
            .range(since.unix() / WEEK..)
            .map(|(_, offset)| *offset)
            .min()
    }
}
