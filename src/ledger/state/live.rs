//! The commit last deployed to each of a channel's targets, and the commits that have been rolled back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::PerTarget;
use crate::model::{Override, Receipt, Rollback};
use crate::time::Instant;

/// How many periods of each target the state keeps. Older ones are read from the journal when needed.
pub const RECENT_PERIODS: usize = 16;
const MOST_BAD_COMMITS: usize = 256;

/// What has been deployed to one target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    /// The periods in which each commit was live, oldest first.
    periods: Vec<LivePeriod>,
    /// The latest attempt that ended without success, unless a success has followed.
    pub failure: Option<FailedAttempt>,
    /// The commit of an attempt that has started and has no result. Rollbacks do not set this field.
    pub(super) unsettled: Option<String>,
    /// The commits that were rolled back, oldest first.
    bad: Vec<String>,
    /// The latest rollback, until a deploy of another commit has followed it.
    pub hold: Option<Hold>,
}

/// A series of consecutive successes that all deployed the same commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LivePeriod {
    pub commit: Option<String>,
    pub committed_at: Option<Instant>,
    /// The time of the period's first success. `last` is the time of its last success.
    pub first: Instant,
    pub last: Instant,
    /// Whether the last success came from a worktree whose tracked files differed from the commit.
    pub dirty: bool,
    /// Whether the period began by undoing a later commit.
    is_return: bool,
}

/// An attempt that may have changed a target without making its commit live.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedAttempt {
    pub at: Instant,
    /// The commit of the latest failed attempt that was not a rollback.
    pub commit: Option<String>,
    /// The last good commit, if a rollback has since tried to deploy it and failed.
    pub rollback_to: Option<String>,
}

/// A rollback that unattended runs must not deploy over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub at: Instant,
    /// The commit that was rolled back.
    pub bad: String,
}

impl PerTarget<Deployed> {
    /// Folds in a result for `targets`, or for every target if `targets` is empty, and keeps `most` periods of each.
    /// `is_future` says that the result's date, `at`, is in the future.
    pub fn add(
        &mut self,
        targets: &BTreeSet<&str>,
        (at, is_future): (Instant, bool),
        receipt: &Receipt,
        most: usize,
    ) {
        self.update(targets, |deployed| {
            let Some(at) = deployed.time_of(at, is_future, receipt) else {
                return;
            };
            match receipt.is_success() {
                true => deployed.succeed(at, receipt),
                false => deployed.fail(at, receipt),
            }
            deployed
                .unsettled
                .take_if(|_| receipt.is_success() || receipt.work.rollback.is_none());
            deployed
                .periods
                .drain(..deployed.periods.len().saturating_sub(most));
        });
    }

    /// The deployment state of each of `targets` or, if `targets` is empty, of each target that a receipt has named.
    /// The state of the whole channel is returned only if the channel has never had a target.
    pub fn each<'a>(&'a self, targets: &'a [String]) -> Vec<(Option<&'a str>, &'a Deployed)> {
        let mut all = self.among(targets);
        if all.len() > 1 {
            all.retain(|(target, _)| target.is_some());
        }
        all
    }
}

impl Deployed {
    /// The effective time of a result, or `None` if the result is to be ignored. Runs are serialized, so a result
    /// written by `run` comes after the live deploy, whatever the clocks of two machines say.
    fn time_of(&self, at: Instant, is_future: bool, receipt: &Receipt) -> Option<Instant> {
        let is_in_turn = receipt.origin.claim.is_some() && !receipt.origin.offline;
        match (
            self.current().map(|period| period.last),
            is_in_turn,
            is_future,
        ) {
            (_, false, true) => None,
            (_, false, false) | (None, true, _) => Some(at),
            (Some(last), true, true) => Some(last),
            (Some(last), true, false) => Some(last.max(at)),
        }
    }

    fn fail(&mut self, at: Instant, receipt: &Receipt) {
        let latest = self
            .current()
            .map(|period| period.last)
            .max(self.failure.as_ref().map(|failure| failure.at));
        if latest > Some(at) {
            return;
        }
        let commit = receipt.origin.commit.clone();
        self.failure = Some(match receipt.work.rollback {
            Some(rollback) => FailedAttempt {
                at,
                commit: self.failure.take().and_then(|failure| failure.commit),
                rollback_to: commit.filter(|_| rollback != Rollback::Chosen),
            },
            None => FailedAttempt {
                at,
                commit,
                rollback_to: None,
            },
        });
    }

    fn succeed(&mut self, at: Instant, receipt: &Receipt) {
        let is_latest = self.current().is_none_or(|period| period.last <= at);
        let is_return = is_latest && self.mark_bad(at, receipt);
        self.failure
            .take_if(|failure| failure.at <= at || receipt.origin.claim.is_some() && is_latest);
        self.insert(LivePeriod {
            commit: receipt.origin.commit.clone(),
            committed_at: receipt.origin.committed_at,
            first: at,
            last: at,
            dirty: receipt.origin.dirty,
            is_return,
        });
    }

    /// Updates the bad commits and the hold after a success. Returns whether the success undid a commit.
    fn mark_bad(&mut self, at: Instant, receipt: &Receipt) -> bool {
        let commit = receipt.origin.commit.as_deref();
        let undone: Vec<String> = self
            .exposed()
            .filter(|exposed| receipt.work.undoes.iter().any(|undone| undone == exposed))
            .map(String::from)
            .collect();
        let is_vouched_for = receipt.work.overrides.contains(&Override::RolledBack);
        if is_vouched_for {
            self.bad.retain(|bad| Some(&**bad) != commit);
        }
        let is_new = commit != self.commit() && !commit.is_some_and(|commit| self.is_bad(commit));
        if receipt.work.rollback.is_none() && (is_new || is_vouched_for) {
            self.hold = None;
        }
        for bad in &undone {
            self.bad.retain(|known| known != bad);
            self.bad.push(bad.clone());
            self.hold = Some(Hold {
                at,
                bad: bad.clone(),
            });
        }
        self.bad
            .drain(..self.bad.len().saturating_sub(MOST_BAD_COMMITS));
        !undone.is_empty()
    }

    /// Adds a success to the periods. A back-dated success may belong between two others.
    fn insert(&mut self, new: LivePeriod) {
        let (at, place) = (
            new.first,
            self.periods
                .partition_point(|period| period.first <= new.first),
        );
        let is_same = |period: &&mut LivePeriod| period.commit == new.commit;
        let (earlier, later) = self.periods.split_at_mut(place);
        if let Some(period) = earlier.last_mut().filter(is_same) {
            if period.last <= at {
                (period.last, period.dirty) = (at, new.dirty);
            }
        } else if let Some(cut) = earlier.last_mut().filter(|period| period.last > at) {
            let rest = LivePeriod {
                first: cut.last,
                ..cut.clone()
            };
            cut.last = cut.first;
            self.periods.splice(place..place, [new, rest]);
        } else if let Some(period) = later.first_mut().filter(is_same) {
            period.first = at;
        } else {
            self.periods.insert(place, new);
        }
    }

    /// The periods that are remembered, oldest first.
    pub fn periods(&self) -> &[LivePeriod] {
        &self.periods
    }

    /// The period of the commit that is live.
    pub fn current(&self) -> Option<&LivePeriod> {
        self.periods.last()
    }

    /// The commit that is live.
    pub fn commit(&self) -> Option<&str> {
        self.current()?.commit.as_deref()
    }

    /// The commits that users may be getting: the live commit, and that of any later attempt that failed or left no
    /// result.
    pub fn exposed(&self) -> impl Iterator<Item = &str> {
        let failed = self
            .failure
            .as_ref()
            .and_then(|failure| failure.commit.as_deref());
        self.commit()
            .into_iter()
            .chain(failed)
            .chain(self.unsettled.as_deref())
    }

    /// Whether the latest attempt failed or left no result, so that the target's contents are unknown.
    pub fn is_uncertain(&self) -> bool {
        self.failure.is_some() || self.unsettled.is_some()
    }

    /// The commit that a rollback has failed to deploy, if that was the latest attempt.
    pub fn failed_rollback(&self) -> Option<&str> {
        self.failure.as_ref()?.rollback_to.as_deref()
    }

    /// Whether `commit` has been rolled back on this target.
    pub fn is_bad(&self, commit: &str) -> bool {
        self.bad.iter().any(|bad| bad == commit)
    }

    /// The last good commit before the live one. After a rollback, the search is limited to the time before the live
    /// commit was first deployed, so that a second rollback goes further back, and never forward.
    pub fn previous(&self) -> Option<&str> {
        let current = self.current()?;
        let is_return = self
            .periods
            .iter()
            .any(|period| period.commit == current.commit && period.is_return);
        let is_earlier =
            |period: &&LivePeriod| !is_return || period.committed_at <= current.committed_at;
        let before = self
            .periods
            .iter()
            .take_while(|period| !is_return || period.commit != current.commit);
        let commits = before
            .filter(is_earlier)
            .filter_map(|period| period.commit.as_deref());
        commits
            .filter(|commit| Some(*commit) != self.commit() && !self.is_bad(commit))
            .last()
    }
}
