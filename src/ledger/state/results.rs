//! How the latest runs ended, for one target or for a channel as a whole.

use serde::{Deserialize, Serialize};

use super::{Outcome, PerTarget, SKEW};
use crate::ledger::journal::Place;
use crate::model::{Cause, Receipt, Record, Status};
use crate::time::Instant;

/// The latest results of one target or of a whole channel.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub last: Option<LastResult>,
    /// The latest failure, unless a success has followed it.
    pub last_failure: Option<LastResult>,
    pub failures_in_a_row: u32,
    /// The time of the first of the current consecutive failures, and the channel's success count at that time.
    pub failing_since: Option<(Instant, u64)>,
    /// The time of the latest success that ended a series of failures.
    pub recovered_at: Option<Instant>,
    /// The start time of the most recently started run that succeeded.
    pub last_success_began: Instant,
    /// How many attempts have begun under a seal since the last success or reset, whatever their subjects.
    pub sealed_attempts: u32,
    /// How many rollbacks have started since the last reset, or since the last success that was not a rollback.
    pub rollbacks: u32,
}

/// How the latest run ended.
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
    pub is_step_back: bool,
    /// The result's place in the order of what was live.
    placed_at: Instant,
    is_offline: bool,
}

/// Whether a failure that named no target lasts until a success that names none.
///
/// It does, unless the channel is only ever deployed target by target. Then no such success will come, and the failure
/// is over once each target has succeeded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct WholeFailure {
    has_succeeded_whole: bool,
    outlasts_targets: bool,
}

impl WholeFailure {
    /// Takes the next result, before it is applied to `targets`.
    pub fn note<T: Clone>(&mut self, outcome: &Outcome, is_failed: bool, targets: &PerTarget<T>) {
        if is_failed && outcome.targets().is_empty() {
            self.outlasts_targets = self.has_succeeded_whole || targets.targets().next().is_none();
        }
        self.has_succeeded_whole |= outcome.is_success() && outcome.is_of_whole;
    }

    /// The values that say whether a channel is failing, given the targets that its config lists.
    pub fn parts<'a, T: Clone>(
        self,
        values: &'a PerTarget<T>,
        listed: &'a [String],
    ) -> Vec<(Option<&'a str>, &'a T)> {
        let mut parts = values.among(listed);
        if !self.outlasts_targets {
            parts.retain(|(target, _)| target.is_some());
        }
        parts
    }
}

impl Results {
    /// Folds in the result of a run that started at `started`. `successes` is the channel's success count.
    pub(super) fn add(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        outcome: &Outcome,
        started: Instant,
        successes: u64,
        place: Place,
    ) {
        let at = record.at;
        let status = receipt.status;
        if receipt.is_success() {
            self.last_success_began = self.last_success_began.max(started);
        }
        let placed_at = outcome.placed_at();
        let is_offline = outcome.deployment.is_offline;
        // An older receipt says nothing about how things stand now, whether it was back-dated or came
        // late from a clone that was offline. But a failure is not dismissed for a slow clock.
        let is_latest = |last: LastResult| {
            if record.recorded_at.is_some() || is_offline || last.is_offline {
                last.placed_at <= placed_at
            } else {
                last.placed_at <= placed_at + SKEW || status == Status::Failure
            }
        };
        if !self.last.is_none_or(is_latest) {
            return;
        }
        self.last = Some(LastResult {
            at,
            began: receipt.began(at),
            status,
            exit_code: receipt.observed.exit_code,
            cause: receipt.observed.cause,
            duration_ms: receipt
                .duration(at)
                .map(|span| (span.as_seconds() * 1000.0) as u64),
            place,
            is_step_back: outcome.is_step_back(),
            placed_at,
            is_offline,
        });
        match status {
            Status::Failure => {
                self.failing_since.get_or_insert((at, successes));
                self.last_failure = self.last;
                self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            }
            Status::Success => {
                if self.failing_since.take().is_some() {
                    self.recovered_at = Some(at);
                }
                self.last_failure = None;
                self.failures_in_a_row = 0;
                // A rollback needs no key, so a successful rollback must not reset the counts that the retry cap
                // checks.
                if receipt.work.rollback.is_none() {
                    self.sealed_attempts = 0;
                    self.rollbacks = 0;
                }
            }
            // A cancelled run does not clear earlier failures.
            Status::Cancelled | Status::Started => {}
        }
    }
}
