//! The attempts in a row that have made no progress, for one subject of one channel.

use serde::{Deserialize, Serialize};

use std::collections::BTreeSet;

use super::{OpenRun, PerTarget};
use crate::model::same_version;
use crate::model::{Cause, Receipt, Record, RecordId, RunId, Status, Target};
use crate::time::Instant;

/// The attempts on one subject of one channel.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    pub streaks: PerTarget<Streak>,
    /// The retries that are waiting. No two are for the same target.
    pub armed: Vec<Armed>,
}

/// A retry that a detached process is waiting to make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Armed {
    /// The record that armed it.
    pub by: RecordId,
    pub due: Instant,
    /// Empty for every target.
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

    /// Forgets every count, but for as many attempts as the writer of the reset had not seen, and a stop
    /// that it had not seen. Returns whether there is anything left to remember.
    pub(super) fn reset(&mut self, unseen: u32, keeps_stop: bool) -> bool {
        self.update(&BTreeSet::new(), |streak| {
            let stopped_at = streak.stopped_at.filter(|_| keeps_stop);
            streak.reset(unseen);
            streak.stopped_at = stopped_at;
        });
        self.streaks.values_mut().any(|streak| {
            streak.unprobed.is_some() || streak.attempts > 0 || streak.stopped_at.is_some()
        })
    }
}

/// What the retry cap counts, for one target. A success, a reset or a new version of the subject starts it afresh.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    version: Option<String>,
    /// Counted when they start, so that one that dies has been counted.
    pub attempts: u32,
    pub failures: u32,
    /// When the last attempt failed, if it did.
    pub failed_at: Option<Instant>,
    pub stopped_at: Option<Instant>,
    /// Whether the last attempt succeeded and none has been refused since, so that a full count is no trouble yet.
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
    /// When its probes first failed.
    pub at: Instant,
    pub run: RunId,
    pub commit: Option<String>,
    /// HEAD before the command ran. It differs from `commit` if the command moved it.
    pub started_on: Option<String>,
    pub targets: Vec<Target>,
    pub job: Option<String>,
    /// A `retry reset` has followed it.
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
        let earlier = Some(std::mem::take(self)).filter(|_| !receipt.work.afresh);
        let streak = earlier
            .unwrap_or_default()
            .on_version(receipt.work.version.as_deref());
        *self = Self {
            attempts: streak.attempts.saturating_add(1),
            failed_at: None,
            stopped_at: None,
            is_settled: false,
            unprobed: streak
                .unprobed
                .filter(|_| receipt.observed.cause == Some(Cause::ProbesOnly)),
            last_at: record.at,
            ..streak
        };
    }

    /// Under a seal a cancelled attempt counts, or a caller could cancel each one that is about to fail.
    pub(super) fn finish(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        run: &OpenRun,
        is_sealed: bool,
    ) {
        let has_subject = run.subject.is_some();
        // A reset came while it ran, so its start is not in the count.
        self.attempts = self.attempts.saturating_add(run.dismissed.into());
        self.last_at = record.at;
        match receipt.status {
            Status::Success => return self.succeed(has_subject),
            Status::Failure => {
                (self.failures, self.failed_at) = (self.failures.saturating_add(1), Some(record.at))
            }
            Status::Cancelled => {
                self.attempts = self
                    .attempts
                    .saturating_sub((!has_subject && !is_sealed).into());
                self.stop(record.at);
            }
            Status::Started => {}
        }
        if receipt.work_is_done() {
            self.unprobed.get_or_insert_with(|| Unprobed {
                began: receipt.began(record.at),
                at: record.at,
                run: receipt.run.clone(),
                commit: receipt.origin.commit.clone(),
                started_on: run.commit.clone(),
                targets: receipt.work.targets.clone(),
                job: receipt.work.job.clone(),
                dismissed: false,
            });
        }
    }

    /// With a subject the count stays: succeeding on an unchanged version is no progress.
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

    /// Work that was done stays done.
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
            failed_at: self.failed_at.filter(|_| unseen > 0),
            is_settled: self.is_settled,
            ..Self::default()
        };
    }

    pub(super) fn stop(&mut self, at: Instant) {
        self.stopped_at = Some(at);
    }
}
