//! What was rolled back stays out until it is mended.
//!
//! A rollback takes away the commits of the bad release that the restored one does not carry. From then on they are
//! *held* on every target, until a success there carries them.

use std::collections::{BTreeSet, HashSet};

use super::{Answer, CommitGraph, listed};
use crate::config::Channel;
use crate::error::{Error, Refusal};
use crate::ledger::state::{ChannelState, Deployed, LivePosition, PerTarget};
use crate::sys::text::join;

/// The most commits that a hint names one by one.
const MOST_IN_HINT: usize = 10;

/// One commit that a rollback replaced, as one target sees it.
pub struct Hold<'a> {
    pub bad: &'a str,
    restored: &'a str,
    position: LivePosition,
    /// Whether this is known to have been a return, and not only a deploy that was made in ignorance.
    is_certain: bool,
    is_offline: bool,
    target: &'a Deployed,
}

/// What a hold says of one commit.
pub enum HoldStatus {
    /// The commit carries nothing that is held.
    Clear,
    Mended,
    /// The commit would bring these changes back. They are listed newest first.
    Revives(Vec<String>),
}

/// The holds on `targets` that no success is known to have ended.
pub fn standing<'a>(all: &'a PerTarget<Deployed>, targets: &'a [String]) -> Vec<Hold<'a>> {
    let mut holds = Vec::new();
    for (_, target) in all.each(targets) {
        let mut seen = BTreeSet::new();
        for of in all.all_returns() {
            for bad in of.replaced.iter().filter(|bad| !target.has_ended(of, bad)) {
                if seen.insert((of.position, bad)) {
                    holds.push(Hold {
                        bad,
                        restored: &of.restored,
                        position: of.position,
                        is_certain: of.is_certain,
                        is_offline: of.is_offline,
                        target,
                    });
                }
            }
        }
    }
    holds
}

/// The holds that a failed rollback was to bring about. Someone is at work on those targets, so they bind the runs that
/// nobody has asked for.
pub fn attempted<'a>(all: &'a PerTarget<Deployed>, targets: &'a [String]) -> Vec<Hold<'a>> {
    let mut holds = Vec::new();
    for (_, target) in all.each(targets) {
        if let Some((restored, failure)) = target.failed_rollback().zip(target.failure()) {
            let position = failure.position();
            holds.extend(target.exposed().map(|bad| Hold {
                bad,
                restored,
                position,
                is_certain: true,
                is_offline: failure.is_offline,
                target,
            }));
        }
    }
    holds
}

impl<'a> Hold<'a> {
    /// The live commit, if it was deployed after the rollback.
    fn later_release(&self) -> Option<&'a str> {
        let live = self.target.current();
        live.filter(|it| it.position() > self.position)?
            .stands_for()
    }

    /// The commits that the rollback took away, newest first. A merge counts through the commits that it brings in.
    fn taken(&self, graph: &dyn CommitGraph) -> Answer<Vec<String>> {
        if !self.is_certain && !graph.is_ancestor(self.restored, self.bad)?
            || graph.same(self.restored, self.bad)?
        {
            return Ok(Vec::new());
        }
        graph.lacking(self.restored, self.bad)
    }

    /// Those of `taken` that `commit` carries.
    fn carried_by(
        &self,
        commit: &str,
        taken: &[String],
        graph: &dyn CommitGraph,
    ) -> Answer<Vec<String>> {
        if taken.is_empty() {
            return Ok(Vec::new());
        }
        let mut lacking = HashSet::<_>::from_iter(graph.lacking(commit, self.bad)?);
        if taken.iter().any(|it| lacking.contains(it)) {
            // A new file may have been moved since. One that the restored commit has too is only a lookalike.
            let mut moved = graph.lacking_even_moved(self.restored, self.bad)?;
            let still_lacking =
                HashSet::<_>::from_iter(graph.lacking_even_moved(commit, self.bad)?);
            moved.retain(|it| !still_lacking.contains(it));
            lacking.retain(|it| !moved.contains(it));
        }
        Ok(taken
            .iter()
            .filter(|it| !lacking.contains(*it))
            .cloned()
            .collect())
    }

    pub fn judge(&self, commit: &str, graph: &dyn CommitGraph) -> Answer<HoldStatus> {
        if commit == self.restored {
            return Ok(HoldStatus::Clear);
        }
        let taken = self.taken(graph)?;
        let mut carried = self.carried_by(commit, &taken, graph)?;
        // What a later release has brought back is live, so it is past keeping out.
        if !carried.is_empty()
            && let Some(live) = self.later_release()
        {
            let is_back = self.carried_by(live, &taken, graph)?;
            // A clone that knew of the hold would have ended it with such a release.
            let was_unaware = self.is_offline && is_back.len() == taken.len();
            if !was_unaware {
                carried.retain(|it| !is_back.contains(it));
            }
        }
        if carried.is_empty() {
            Ok(HoldStatus::Clear)
        } else if self.is_named_in(commit, &taken, graph)?
            || graph.is_undone_in(commit, &taken, self.restored, self.bad)?
        {
            Ok(HoldStatus::Mended)
        } else {
            Ok(HoldStatus::Revives(carried))
        }
    }

    /// Whether a later commit in `commit` reverts or fixes one of `taken`. It may name the release itself instead, or
    /// the merge, squash or copy that brought one of them in.
    fn is_named_in(&self, commit: &str, taken: &[String], graph: &dyn CommitGraph) -> Answer<bool> {
        let brings_one = |named: &str| -> Answer<bool> {
            let Some(parent) = graph.parents(named)?.into_iter().next() else {
                return Ok(false);
            };
            Ok(self.carried_by(named, taken, graph)?.len()
                > self.carried_by(&parent, taken, graph)?.len())
        };
        let named = graph.named_since(self.bad, commit)?;
        Ok(named.iter().any(|it| it == self.bad || taken.contains(it))
            || named.iter().any(|it| brings_one(it) == Ok(true)))
    }

    /// Whether a success of `commit` ends the hold, because it carries all that was taken away.
    pub fn is_ended_by(&self, commit: &str, graph: &dyn CommitGraph) -> Answer<bool> {
        if commit == self.bad {
            return Ok(true);
        }
        let taken = self.taken(graph)?;
        Ok(self.carried_by(commit, &taken, graph)?.len() == taken.len())
    }
}

/// A live commit that has brought back what a rollback took away, because that rollback was made offline, and its
/// deployer could not know. The receipt of any other such deploy says so itself.
pub fn revived_unawares<'a>(
    all: &'a PerTarget<Deployed>,
    targets: &'a [String],
    graph: &dyn CommitGraph,
) -> Option<&'a str> {
    let mut offline = standing(all, targets)
        .into_iter()
        .filter(|it| it.is_offline);
    offline.find_map(|hold| {
        let live = hold.later_release()?;
        matches!(hold.judge(live, graph), Ok(HoldStatus::Revives(_))).then_some(live)
    })
}

/// The refusal of a commit that would bring back what one of `holds` keeps out of `channel`.
pub fn rolled_back(
    channel: &str,
    commit: &str,
    holds: &[Hold<'_>],
    graph: &dyn CommitGraph,
) -> Option<Error> {
    holds.iter().find_map(|hold| match hold.judge(commit, graph) {
        Ok(HoldStatus::Clear | HoldStatus::Mended) => None,
        Ok(HoldStatus::Revives(carried)) => {
            let message = if commit == hold.bad {
                format!("{commit:.10} was rolled back on {channel}, and nothing has mended it")
            } else {
                format!("{commit:.10} carries what was rolled back on {channel}, and nothing has mended that")
            };
            Some(Error::refused(Refusal::RolledBack, message).details(listed(&carried, graph)).hint(how_to_mend(&carried, graph)))
        }
        Err(why) => {
            let message = format!("{:.10} was rolled back on {channel}, and this clone cannot tell whether {commit:.10} brings it back", hold.bad);
            Some(Error::refused(Refusal::RolledBack, message).details([why]).hint("if that commit is gone for good, ask a person"))
        }
    })
}

fn how_to_mend(carried: &[String], graph: &dyn CommitGraph) -> String {
    let is_plain = |commit: &&String| graph.parents(commit).is_ok_and(|parents| parents.len() < 2);
    let plain = Vec::from_iter(
        carried
            .iter()
            .filter(is_plain)
            .map(|it| format!("{it:.10}")),
    );
    let (to_revert, to_fix) = match &plain[..] {
        [only] => (only.clone(), only.as_str()),
        [_, ..] if plain.len() <= MOST_IN_HINT => (plain.join(" "), "COMMIT"),
        _ => ("COMMIT".into(), "COMMIT"),
    };
    format!(
        "revert it with `git revert {to_revert}`, or commit a change that fixes it with `git commit --trailer 'Fixes: {to_fix}'`; if it was sound, ask a person"
    )
}

/// A sentence about each rollback, successful or failed, that is the last thing to have happened on a target.
pub fn news(channel: &Channel, state: &ChannelState) -> Option<String> {
    let of_target = |(_, deployed): (_, &Deployed)| {
        if let Some(commit) = deployed.failed_rollback() {
            return Some(format!("the rollback to {commit:.10} failed"));
        }
        let last = deployed.live_return()?;
        let at = last.position.0.in_zone(channel.zone);
        Some(format!(
            "{:.10} was rolled back at {at}, and stays out until it is mended",
            last.replaced.last()?
        ))
    };
    let all = BTreeSet::from_iter(
        state
            .deployments
            .each(&channel.targets)
            .into_iter()
            .filter_map(of_target),
    );
    (!all.is_empty() && channel.guards_releases()).then(|| join(all, "; "))
}
