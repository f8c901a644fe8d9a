//! What has been deployed to each of a channel's targets, in the order in which it was live.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Deployment, LivePosition, Outcome, PerTarget};
use crate::time::Instant;

/// How many releases of each target the state keeps, and how many failures. Older ones are read from the journal when
/// they are needed.
pub const RECENT_RELEASES: usize = 16;
const MOST_RETURNS: usize = 256;
/// How many returns are kept once their holds have ended. They still say which recent releases were bad.
const MOST_ENDED: usize = 16;

/// What has been deployed to one target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    /// The releases and the failed attempts, oldest first.
    history: Vec<Deployment>,
    /// An attempt that has started and has no result. Rollbacks do not set this field.
    pub(super) unsettled: Option<Deployment>,
    /// The times when the target went back, oldest first.
    returns: Vec<Return>,
    /// Each rolled-back commit whose hold has ended on this target, with the position of the success that ended it.
    ended_holds: Vec<(String, LivePosition)>,
    /// Whether the latest run for the whole channel has named targets in its steps.
    is_all_in_targets: bool,
}

/// A rollback, or another success that went back to an ancestor of what was live.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Return {
    pub position: LivePosition,
    pub restored: String,
    /// The commits that users may have been getting until then, oldest first.
    pub replaced: Vec<String>,
    /// The other commits that were released since `restored` was last live.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    passed_over: Vec<String>,
    /// Whether this is known to be a return. If not, it is one only if git finds `restored` to be an ancestor.
    pub is_certain: bool,
    /// Whether the return was made without the remote, so that other clones may have deployed on in ignorance of it.
    pub is_offline: bool,
}

impl PerTarget<Deployed> {
    /// Folds in a result that has been given its place, and keeps `most` releases of each target.
    pub fn add(&mut self, outcome: &Outcome, most: usize) {
        let targets = BTreeSet::from_iter(outcome.touched.iter().map(String::as_str));
        self.update(&targets, |deployed| deployed.add(outcome, most));
        // The steps of a run for the whole channel show what its parts are, so nothing else is live on it.
        if outcome.is_of_whole && outcome.is_success() && !targets.is_empty() {
            self.update_unnamed(|deployed| deployed.is_all_in_targets = true);
        }
    }

    /// The commits that `outcome`, which has just been added, rolled back.
    pub fn replaced_by<'a>(&'a self, outcome: &'a Outcome) -> BTreeSet<&'a str> {
        let is_its_own =
            |it: &&Return| it.is_certain && it.position == outcome.deployment.position();
        let targets = self.among(&outcome.touched).into_iter();
        let returns = targets.filter_map(|(_, it)| it.returns.last().filter(is_its_own));
        returns
            .flat_map(|it| &it.replaced)
            .map(String::as_str)
            .collect()
    }

    /// The returns of every target. A change that was rolled back on one is kept from them all.
    pub fn all_returns(&self) -> impl Iterator<Item = &Return> {
        self.values().flat_map(|it| &it.returns)
    }

    /// Whether a rollback has replaced `release` or gone back past it, or it brought back what one took away.
    pub fn is_bad(&self, release: &Deployment) -> bool {
        let names_it = |it: &Return| {
            it.replaced
                .iter()
                .chain(&it.passed_over)
                .any(|bad| Some(&**bad) == release.stands_for())
        };
        let mut later = self
            .all_returns()
            .filter(|it| it.is_certain && it.position > release.position());
        release.is_revival || later.any(names_it)
    }

    /// What had been deployed before `time`, as far as that is remembered.
    pub fn before(&self, time: Instant) -> Self {
        let mut then = self.clone();
        for deployed in then.values_mut() {
            deployed.history.retain(|it| it.first < time);
            for deployment in &mut deployed.history {
                deployment.last = deployment.last.min(time);
            }
            deployed.returns.retain(|it| it.position.0 < time);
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

    /// The whole channel's own state, where a deploy to `targets` reaches it and [`Self::each`] leaves it out. A receipt
    /// for one target says nothing of the rest of the channel, which may still have its last release.
    pub fn beside_targets(&self, targets: &[String]) -> Option<&Deployed> {
        let whole = self.of(None);
        let is_left_out = targets.is_empty() && self.targets().next().is_some();
        let is_live = !whole.is_all_in_targets && !self.is_bad(whole.current()?);
        (is_left_out && is_live).then_some(whole)
    }
}

impl Deployed {
    fn add(&mut self, outcome: &Outcome, most: usize) {
        let mut new = outcome.deployment.clone();
        self.is_all_in_targets &= !new.is_success;
        if let Some(commit) = new.stands_for()
            && new.is_success
            && !new.is_rollback
            && !outcome.is_vouched_for
        {
            let is_again = self
                .current()
                .is_some_and(|it| it.is_revival && it.stands_for() == Some(commit));
            let is_held = |it: &Return| {
                it.is_certain
                    && it.position < new.position()
                    && it.replaced.iter().any(|bad| bad == commit)
                    && !self.has_ended(it, commit)
            };
            new.is_revival |=
                is_again || !outcome.has_judged_holds() && self.returns.iter().any(is_held);
        }
        for bad in &outcome.ends_holds {
            self.ended_holds.retain(|(known, _)| known != bad);
            self.ended_holds.push((bad.clone(), new.position()));
        }
        // A result that comes late from a clone that was offline says nothing of an attempt that began after it.
        let later_attempt = self
            .unsettled
            .take_if(|attempt| new.is_offline && attempt.first > new.first);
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
        if later_attempt.is_some() || self.latest_time() <= new.first {
            self.unsettled = later_attempt;
        }
        let is_before_memory = self.history.first().is_some_and(|it| new.first < it.first)
            && self.releases().count() >= most;
        if is_before_memory {
            return;
        }
        let place = self.insert(new);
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
                if new.last >= before.last {
                    *before = Deployment {
                        first: before.first,
                        ..new
                    };
                }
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
        let (earlier, later) = self.history.split_at(index);
        let deployment = &later[0];
        let Some(restored) = deployment.stands_for() else {
            return;
        };
        if !deployment.is_success || !deployment.could_return() {
            return;
        }
        let mut replaced = Vec::from_iter(
            exposed(earlier)
                .filter(|it| *it != restored)
                .map(String::from),
        );
        replaced.dedup();
        // The receipt of what a rollback replaced may have been voided since, and the commit is no better for that.
        if replaced.is_empty() && deployment.is_rollback {
            let is_held = |bad: &String| {
                let mut others = self.returns.iter();
                others.any(|it| it.position != deployment.position() && it.replaced.contains(bad))
            };
            replaced.extend(deployment.undoes.iter().filter(|it| !is_held(it)).cloned());
        }
        let is_certain =
            deployment.is_rollback || replaced.iter().any(|it| deployment.undoes.contains(it));
        if !is_certain && !deployment.may_return {
            replaced.clear();
        }
        let releases = Vec::from_iter(
            earlier
                .iter()
                .filter(|it| it.is_success)
                .filter_map(Deployment::stands_for),
        );
        let since_restored = releases
            .iter()
            .rposition(|it| *it == restored)
            .map_or(&[][..], |last| &releases[last + 1..]);
        let passed_over = since_restored
            .iter()
            .map(|it| it.to_string())
            .filter(|it| !replaced.contains(it));
        let new = Return {
            position: deployment.position(),
            restored: restored.into(),
            passed_over: passed_over.collect(),
            replaced,
            is_certain,
            is_offline: deployment.is_offline,
        };
        // The releases that are undone may have ended earlier holds, which then stand again.
        let restored_at = earlier
            .iter()
            .rfind(|it| it.is_success && it.stands_for() == Some(restored))
            .map(Deployment::position);
        if is_certain && let Some(restored_at) = restored_at {
            self.ended_holds
                .retain(|(_, ended_at)| *ended_at <= restored_at || *ended_at >= new.position);
        }
        self.returns.retain(|known| known.position != new.position);
        if !new.replaced.is_empty() {
            let place = self
                .returns
                .partition_point(|known| known.position < new.position);
            self.returns.insert(place, new);
        }
    }

    /// Whether a success on this target is known to have ended the hold that `of` put on the commit `bad`.
    pub fn has_ended(&self, of: &Return, bad: &str) -> bool {
        self.ended_holds
            .iter()
            .any(|(commit, position)| commit == bad && *position > of.position)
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
        let old = Vec::from_iter(
            self.returns
                .drain(..self.returns.len().saturating_sub(MOST_ENDED)),
        );
        let standing = old
            .into_iter()
            .filter(|it| !it.replaced.iter().all(|bad| self.has_ended(it, bad)));
        let standing = Vec::from_iter(standing);
        self.returns.splice(..0, standing);
        self.returns
            .drain(..self.returns.len().saturating_sub(MOST_RETURNS));
        self.ended_holds
            .drain(..self.ended_holds.len().saturating_sub(MOST_RETURNS));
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
        let unsettled = self.unsettled.as_ref().and_then(Deployment::stands_for);
        exposed(&self.history).chain(unsettled)
    }

    /// Whether the latest attempt failed or left no result, so that the target's contents are unknown.
    pub fn is_uncertain(&self) -> bool {
        self.failure().is_some() || self.unsettled.is_some()
    }

    /// The commit that a rollback has failed to deploy, if that was the latest attempt.
    pub fn failed_rollback(&self) -> Option<&str> {
        self.failure().filter(|it| it.is_rollback)?.stands_for()
    }

    /// The attempts that are remembered, newest first, including one that has left no result.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Deployment> {
        self.unsettled.iter().chain(self.history.iter().rev())
    }

    /// The return that made the live release live, if one did.
    pub fn live_return(&self) -> Option<&Return> {
        let last = self.returns.iter().rfind(|it| it.is_certain)?;
        let mut since = self
            .releases()
            .rev()
            .take_while(|it| it.position() >= last.position);
        since
            .all(|it| it.stands_for() == Some(&last.restored))
            .then_some(last)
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
        .filter_map(Deployment::stands_for)
}
