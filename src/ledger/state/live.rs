//! What has been deployed to each of a channel's targets, in the order in which it was live.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Outcome, PerTarget};
use crate::model::{Override, Receipt, Record};
use crate::time::Instant;

/// How many releases of each target the state keeps, and how many failures. Older ones are read from the journal when
/// they are needed.
pub const RECENT_RELEASES: usize = 16;
const MOST_RETURNS: usize = 256;

/// What has been deployed to one target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    /// The releases and the failed attempts, oldest first.
    history: Vec<Deployment>,
    /// An attempt that has started and has no result. Rollbacks do not set this field.
    pub(super) unsettled: Option<Deployment>,
    /// The times when the target went back, oldest first.
    returns: Vec<Return>,
}

/// One attempt to deploy a commit, or several in a row that were alike. One that succeeded is a *release*.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Instant>,
    /// The place of the first of these attempts in the order of what was live. `last` is that of the last.
    pub first: Instant,
    pub last: Instant,
    pub is_success: bool,
    /// Whether tracked files differed from the commit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rollback: bool,
    /// Whether the attempt was made without the remote's knowledge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_offline: bool,
    /// The live commits that the writer knew to descend from this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undoes: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_vouched_for: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_chosen: bool,
}

/// A rollback, or another success that went back to an ancestor of what was live.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Return {
    pub at: Instant,
    pub restored: String,
    /// The commits that users may have been getting until then, oldest first.
    pub replaced: Vec<String>,
}

impl Deployment {
    /// The attempt that `receipt` is about, placed by the date of its record.
    pub(super) fn of(record: &Record, receipt: &Receipt) -> Self {
        Self {
            commit: receipt.origin.commit.clone(),
            committed_at: receipt.origin.committed_at,
            first: record.at,
            last: record.at,
            is_success: receipt.is_success(),
            dirty: receipt.origin.dirty,
            is_rollback: receipt.work.rollback.is_some(),
            is_offline: receipt.origin.offline,
            undoes: receipt.work.undoes.clone(),
            is_vouched_for: receipt.work.overrides.contains(&Override::RolledBack),
            is_chosen: receipt.work.rollback == Some(crate::model::Rollback::Chosen),
        }
    }

    /// Whether `other` is a repeat, which the history need not list by itself.
    fn is_like(&self, other: &Self) -> bool {
        let as_if_at_once = Self {
            first: self.first,
            last: self.last,
            ..other.clone()
        };
        !self.is_rollback && *self == as_if_at_once
    }
}

impl PerTarget<Deployed> {
    /// Folds in a result that has been given its place, and keeps `most` releases of each target.
    pub fn add(&mut self, outcome: &Outcome, most: usize) {
        let targets = BTreeSet::from_iter(outcome.touched.iter().map(String::as_str));
        self.update(&targets, |deployed| deployed.add(&outcome.deployment, most));
    }

    /// The commits that `outcome`, which has just been added, rolled back.
    pub fn replaced_by<'a>(&'a self, outcome: &'a Outcome) -> BTreeSet<&'a str> {
        let is_its_own = |it: &&Return| {
            outcome.is_success()
                && it.at == outcome.placed_at()
                && Some(&it.restored) == outcome.deployment.commit.as_ref()
        };
        let returns = self
            .among(&outcome.touched)
            .into_iter()
            .filter_map(|(_, it)| it.returns.last().filter(is_its_own));
        returns
            .flat_map(|it| &it.replaced)
            .map(String::as_str)
            .collect()
    }

    /// What had been deployed before `time`, as far as that is remembered.
    pub fn before(&self, time: Instant) -> Self {
        let mut then = self.clone();
        for deployed in then.values_mut() {
            deployed.history.retain(|it| it.first < time);
            for deployment in &mut deployed.history {
                deployment.last = deployment.last.min(time);
            }
            deployed.returns.retain(|it| it.at < time);
            deployed.unsettled = None;
        }
        then
    }

    /// What these results, which are oldest first, have deployed.
    pub fn of_results<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let mut all = Self::default();
        for outcome in outcomes {
            all.add(outcome, usize::MAX);
        }
        all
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
    fn add(&mut self, new: &Deployment, most: usize) {
        // A rollback also replaces whatever an attempt that died has left.
        if new.is_rollback
            && let Some(died) = self.unsettled.take()
        {
            let at = died.first.max(self.latest_time()).min(new.first);
            self.insert(Deployment {
                first: at,
                last: at,
                ..died
            });
        }
        if self.latest_time() <= new.first {
            self.unsettled = None;
        }
        let is_before_memory = self.history.first().is_some_and(|it| new.first < it.first)
            && self.releases().count() >= most;
        if is_before_memory {
            return;
        }
        let place = self.insert(new.clone());
        // What a rollback replaced follows from the order, so a result that arrives late changes it.
        let next_release =
            (place + 1..self.history.len()).find(|later| self.history[*later].is_success);
        for index in [place].into_iter().chain(next_release) {
            self.note_return(index);
        }
        if self.history.len() > most {
            self.forget_beyond(most);
        }
    }

    /// Puts a deployment in its place, and returns its index. One that is back-dated may belong between two others, or
    /// amid a series of repeats.
    fn insert(&mut self, new: Deployment) -> usize {
        let place = self.history.partition_point(|it| it.first <= new.first);
        let (earlier, later) = self.history.split_at_mut(place);
        match (earlier.last_mut(), later.first_mut()) {
            (Some(before), _) if before.is_like(&new) => {
                before.last = before.last.max(new.last);
                return place - 1;
            }
            (Some(cut), _) if cut.last > new.first => {
                let rest = Deployment {
                    first: cut.last,
                    ..cut.clone()
                };
                cut.last = cut.first;
                self.history.splice(place..place, [new, rest]);
            }
            (_, Some(after)) if after.is_like(&new) => after.first = new.first,
            _ => self.history.insert(place, new),
        }
        place
    }

    /// Notes what the deployment at `index` replaced, if it is a return.
    fn note_return(&mut self, index: usize) {
        let (earlier, deployment) = (&self.history[..index], &self.history[index]);
        let could_return =
            deployment.is_success && (deployment.is_rollback || !deployment.undoes.is_empty());
        let (true, Some(restored)) = (could_return, &deployment.commit) else {
            return;
        };
        let is_replaced = |commit: &&str| {
            commit != restored
                && (deployment.is_rollback || deployment.undoes.iter().any(|it| it == commit))
        };
        let replaced = Vec::from_iter(exposed(earlier).filter(is_replaced).map(String::from));
        let at = deployment.first;
        self.returns
            .retain(|known| known.at != at || known.restored != *restored);
        if !replaced.is_empty() {
            let place = self.returns.partition_point(|known| known.at <= at);
            self.returns.insert(
                place,
                Return {
                    at,
                    restored: restored.clone(),
                    replaced,
                },
            );
        }
    }

    fn forget_beyond(&mut self, most: usize) {
        let surplus = self.releases().count().saturating_sub(most);
        if surplus > 0 {
            let mut releases = self
                .history
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_success);
            let oldest_kept = releases.nth(surplus).map_or(0, |(index, _)| index);
            self.history.drain(..oldest_kept);
        }
        let surplus = (self.history.len() - self.releases().count()).saturating_sub(most);
        self.history
            .extract_if(.., |it| !it.is_success)
            .take(surplus)
            .for_each(drop);
        self.returns
            .drain(..self.returns.len().saturating_sub(MOST_RETURNS));
    }

    /// The place of the latest result.
    pub fn latest_time(&self) -> Instant {
        self.history.last().map(|it| it.last).unwrap_or_default()
    }

    /// The releases and failed attempts that are remembered, oldest first.
    pub fn history(&self) -> &[Deployment] {
        &self.history
    }

    /// The releases that are remembered, oldest first.
    pub fn releases(&self) -> impl DoubleEndedIterator<Item = &Deployment> {
        self.history.iter().filter(|it| it.is_success)
    }

    /// The times when the target went back, oldest first.
    pub fn returns(&self) -> &[Return] {
        &self.returns
    }

    /// The release that is live.
    pub fn current(&self) -> Option<&Deployment> {
        self.releases().next_back()
    }

    /// The commit that is live.
    pub fn commit(&self) -> Option<&str> {
        self.current()?.commit.as_deref()
    }

    /// The time since which the live commit has been live.
    pub fn live_since(&self) -> Option<Instant> {
        let alike = self
            .releases()
            .rev()
            .take_while(|it| it.commit.as_deref() == self.commit());
        alike.last().map(|release| release.first)
    }

    /// The latest attempt, if it ended without success.
    pub fn failure(&self) -> Option<&Deployment> {
        self.history.last().filter(|it| !it.is_success)
    }

    /// The commits that users may be getting: the live commit, and that of a later attempt that failed or left no
    /// result.
    pub fn exposed(&self) -> impl Iterator<Item = &str> {
        let unsettled = self.unsettled.as_ref().and_then(|it| it.commit.as_deref());
        exposed(&self.history).chain(unsettled)
    }

    /// Whether the latest attempt failed or left no result, so that the target's contents are unknown.
    pub fn is_uncertain(&self) -> bool {
        self.failure().is_some() || self.unsettled.is_some()
    }

    /// The commit that a rollback has failed to deploy, if that was the latest attempt.
    pub fn failed_rollback(&self) -> Option<&str> {
        self.failure()
            .filter(|it| it.is_rollback && !it.is_chosen)?
            .commit
            .as_deref()
    }

    /// Whether `commit` has been rolled back on this target.
    pub fn is_bad(&self, commit: &str) -> bool {
        let Some(last) = self
            .returns
            .iter()
            .rfind(|it| it.replaced.iter().any(|bad| bad == commit))
        else {
            return false;
        };
        !self.releases().any(|it| {
            it.is_vouched_for && it.first >= last.at && it.commit.as_deref() == Some(commit)
        })
    }

    /// The latest rollback, until a deploy of another commit has followed it.
    pub fn hold(&self) -> Option<(Instant, &str)> {
        let last = self.returns.last()?;
        let is_fix = |release: &Deployment| {
            let commit = release.commit.as_deref().unwrap_or_default();
            let is_new = commit != last.restored && !self.is_bad(commit);
            release.first >= last.at && !release.is_rollback && (is_new || release.is_vouched_for)
        };
        let mut since = self
            .releases()
            .rev()
            .take_while(|it| !(it.first == last.at && it.commit.as_ref() == Some(&last.restored)));
        (!since.any(is_fix)).then_some((last.at, last.replaced.last()?))
    }

    /// The last good commit before the live one. After a rollback, the search is limited to the time before the live
    /// commit was first deployed, so that a second rollback goes further back, and never forward.
    pub fn previous(&self) -> Option<&str> {
        let current = self.current()?;
        let is_return = self
            .returns
            .iter()
            .any(|it| Some(&it.restored) == current.commit.as_ref());
        self.releases()
            .take_while(|it| !is_return || it.commit != current.commit)
            .filter(|it| !is_return || it.committed_at <= current.committed_at)
            .filter_map(|it| it.commit.as_deref())
            .filter(|commit| Some(*commit) != self.commit() && !self.is_bad(commit))
            .last()
    }
}

/// The commits that users may be getting after `history`: that of its last release, and that of the latest attempt
/// since then which was no rollback.
fn exposed(history: &[Deployment]) -> impl Iterator<Item = &str> {
    let live = history.iter().rfind(|it| it.is_success);
    let mut failures = history.iter().rev().take_while(|it| !it.is_success);
    let failed = failures.find(|it| !it.is_rollback);
    live.into_iter()
        .chain(failed)
        .filter_map(|it| it.commit.as_deref())
}
