//! Streaks: the consecutive attempts that have made no progress on one subject of one channel.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{OpenRun, PerTarget};
use crate::model::{Cause, Receipt, Record, RecordId, RunId, Status, Target, same_version};
use crate::time::Instant;

/// The retry state of one subject of one channel: its streaks and its pending retries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    pub streaks: PerTarget<Streak>,
    /// The pending retries. No two are for the same target.
    pub armed: Vec<Armed>,
}

/// A retry that a detached process is waiting to make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Armed {
    /// The id of the record that armed the retry.
    pub by: RecordId,
    pub due: Instant,
    /// The targets to retry. An empty list means every target.
    pub targets: Vec<String>,
}

impl Tries {
    /// Changes the streaks of `targets`, and cancels any retry that is waiting for one of them.
    pub(super) fn update(&mut self, targets: &BTreeSet<&str>, change: impl FnMut(&mut Streak)) {
        self.streaks.update(targets, change);
        let is_apart = |armed: &Armed| {
            !targets.is_empty()
                && !armed.targets.is_empty()
                && !armed.targets.iter().any(|it| targets.contains(&**it))
        };
        self.armed.retain(is_apart);
    }

    /// Resets every count, keeping up to `unseen` attempts that the writer of the reset had not seen. `keeps_stop`
    /// keeps a stop that the writer had not seen. Returns whether any state is left to remember.
    pub(super) fn reset(&mut self, unseen: u32, keeps_stop: bool) -> bool {
        self.update(&BTreeSet::new(), |streak| {
            let stopped_at = if keeps_stop { streak.stopped_at } else { None };
            streak.reset(unseen);
            streak.stopped_at = stopped_at;
        });
        self.streaks.values_mut().any(|streak| {
            streak.unprobed.is_some() || streak.attempts > 0 || streak.stopped_at.is_some()
        })
    }
}

/// The counts that the retry cap checks, for one target. A reset or a new version of the subject clears them. So does a
/// success, except that the attempts on a subject stay counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    version: Option<String>,
    /// The number of attempts. Each is counted when it starts, so that an attempt that dies is counted too.
    pub attempts: u32,
    pub failures: u32,
    /// When the last attempt failed, if it did.
    pub failed_at: Option<Instant>,
    pub stopped_at: Option<Instant>,
    /// Whether the last attempt succeeded and none has been refused since. While that holds, reaching the retry cap is
    /// not reported as a problem.
    pub is_settled: bool,
    pub unprobed: Option<Unprobed>,
    /// When an attempt last started or ended.
    pub last_at: Instant,
}

/// Work that was done, and whose probes have not passed yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unprobed {
    /// When the work began.
    pub began: Instant,
    /// When the work's probes first failed.
    pub at: Instant,
    pub run: RunId,
    pub commit: Option<String>,
    /// The commit at HEAD before the command ran. It differs from `commit` if the command moved HEAD.
    pub started_on: Option<String>,
    pub targets: Vec<Target>,
    pub job: Option<String>,
    /// Whether a `retry reset` came after the work.
    pub dismissed: bool,
}

impl Streak {
    /// The streak that an attempt on `version` would join: a new version starts afresh.
    pub fn on_version(self, version: Option<&str>) -> Self {
        match (self.version.as_deref(), version) {
            (Some(known), Some(version)) if same_version(known, version) => self,
            (None, _) | (_, None) => Self {
                version: version.map(String::from),
                ..self
            },
            _ => Self {
                version: version.map(String::from),
                ..Self::default()
            },
        }
    }

    pub(super) fn start(&mut self, record: &Record, receipt: &Receipt) {
        let earlier = if receipt.work.afresh {
            Self::default()
        } else {
            std::mem::take(self)
        };
        let streak = earlier.on_version(receipt.work.version.as_deref());
        let only_probes = receipt.observed.cause == Some(Cause::ProbesOnly);
        *self = Self {
            attempts: streak.attempts.saturating_add(1),
            failed_at: None,
            stopped_at: None,
            is_settled: false,
            unprobed: if only_probes { streak.unprobed } else { None },
            last_at: record.at,
            ..streak
        };
    }

    /// Folds in an attempt's result. Under a seal a cancelled attempt stays counted; otherwise a caller could evade the
    /// cap by cancelling each attempt that is about to fail.
    pub(super) fn finish(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        run: &OpenRun,
        is_sealed: bool,
    ) {
        let has_subject = run.subject.is_some();
        // A reset during the run removed the run's start from the count, so count the attempt again.
        self.attempts = self.attempts.saturating_add(run.dismissed.into());
        self.last_at = record.at;
        match receipt.status {
            Status::Success => return self.succeed(has_subject),
            Status::Failure => {
                self.failures = self.failures.saturating_add(1);
                self.failed_at = Some(record.at);
            }
            Status::Cancelled => {
                if !has_subject && !is_sealed {
                    self.attempts = self.attempts.saturating_sub(1);
                }
                if receipt.is_stopped_by_hand() {
                    self.stop(record.at);
                }
            }
            Status::Started => {}
        }
        if receipt.work_is_done() {
            self.unprobed.get_or_insert_with(|| Unprobed {
                began: receipt.began(record.at),
                at: record.at,
                run: receipt.run.clone(),
                commit: receipt.origin.commit.clone(),
                started_on: run.deployment.commit.clone(),
                targets: receipt.work.targets.clone(),
                job: receipt.work.job.clone(),
                dismissed: false,
            });
        }
    }

    /// Clears the streak after a success. With a subject the attempt count is kept, because succeeding on an unchanged
    /// version is not progress.
    pub(super) fn succeed(&mut self, has_subject: bool) {
        let attempts = if has_subject { self.attempts } else { 0 };
        *self = Self {
            version: self.version.take(),
            attempts,
            is_settled: true,
            last_at: self.last_at,
            ..Self::default()
        };
    }

    /// Clears the counts, except for up to `unseen` attempts. Unprobed work is kept, because a reset does not undo it.
    fn reset(&mut self, unseen: u32) {
        let unprobed = self.unprobed.take().map(|work| Unprobed {
            dismissed: true,
            ..work
        });
        *self = Self {
            unprobed,
            version: self.version.take(),
            attempts: self.attempts.min(unseen),
            failures: self.failures.min(unseen),
            failed_at: if unseen > 0 { self.failed_at } else { None },
            is_settled: self.is_settled,
            ..Self::default()
        };
    }

    pub(super) fn stop(&mut self, at: Instant) {
        self.stopped_at = Some(at);
    }
}
