//! Whether a deploy moves the live commit forward or backward, which commits it undoes, and which a rollback restores.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Channel;
use crate::error::Error;
use crate::ledger::state::{ChannelState, Deployed, Deployment};
use crate::model::{Origin, Receipt};
use crate::sys::text::{count, join};
use crate::time::Instant;

/// The most commits that a message lists by name.
const MOST_NAMED: usize = 10;

/// The first few of `commits`, followed by a line that counts the rest.
pub fn first_few(commits: &[String]) -> Vec<String> {
    let more =
        (commits.len() > MOST_NAMED).then(|| format!("and {} more", commits.len() - MOST_NAMED));
    commits
        .iter()
        .take(MOST_NAMED)
        .cloned()
        .chain(more)
        .collect()
}

/// What git can say about two commits. An error says why this clone cannot tell.
pub trait CommitGraph {
    /// How a deploy of `commit` would change a target whose live commit is `live`.
    fn compare(&self, commit: &str, live: &str) -> Result<Movement, String>;
    /// Whether two commits differ in `paths`, or anywhere if `paths` is empty.
    fn differ(&self, one: &str, other: &str, paths: &[String]) -> Result<bool, String>;
}

/// How a deploy changes what is live.
#[derive(Debug, Clone, Default)]
pub struct Movement {
    /// Whether the commit is a strict ancestor of the live one.
    pub is_backward: bool,
    /// The id and subject of each live change that the commit lacks, newest first.
    pub leaving: Vec<String>,
    /// The reason why git could not compare the commits, if their commit times had to be compared instead.
    pub doubt: Option<String>,
}

impl Movement {
    /// How a deploy from `origin` would move a target that has `live`; `None` if either commit is
    /// unknown, or they are the same.
    pub fn of(origin: &Origin, live: &Deployment, graph: &dyn CommitGraph) -> Option<Self> {
        let (commit, other) = origin
            .commit
            .as_deref()
            .zip(live.commit.as_deref())
            .filter(|(commit, other)| commit != other)?;
        Some(graph.compare(commit, other).unwrap_or_else(|why| {
            Self {
                is_backward: origin
                    .committed_at
                    .zip(live.committed_at)
                    .is_some_and(|(own, live)| own < live),
                leaving: Vec::new(),
                doubt: Some(why),
            }
        }))
    }

    /// The detail lines to show under a message about the movement.
    pub fn details(&self) -> Vec<String> {
        let doubt = self
            .doubt
            .iter()
            .map(|why| format!("this goes by the commits' times, since {why}"));
        first_few(&self.leaving).into_iter().chain(doubt).collect()
    }

    /// The warning for a deploy that replaces `live` with `commit`; `None` if the deploy clearly moves forward.
    pub fn warning(&self, commit: &str, live: &str) -> Option<Error> {
        let message = match self {
            Self {
                is_backward: true, ..
            } => format!(
                "{commit:.10} is older than {live:.10}, which was live and now counts as rolled back"
            ),
            Self { doubt: Some(_), .. } => {
                format!("{commit:.10} is taken to be newer than {live:.10}, which was live")
            }
            Self { leaving, .. } if !leaving.is_empty() => {
                format!(
                    "{commit:.10} has diverged from {live:.10}, which was live, and takes {} away",
                    count(leaving.len(), "commit")
                )
            }
            Self { .. } => return None,
        };
        Some(Error::new(message).details(self.details()))
    }
}

/// How a deploy from `origin` moves `targets`, for each different commit that is live on them.
pub fn movements<'a>(
    origin: &Origin,
    targets: &'a [String],
    state: &'a ChannelState,
    graph: &dyn CommitGraph,
) -> Vec<(&'a str, Movement)> {
    let periods = state
        .deployments
        .each(targets)
        .into_iter()
        .filter_map(|(_, deployed)| deployed.commit().zip(deployed.current()));
    let periods = BTreeMap::from_iter(periods).into_iter();
    periods
        .filter_map(|(live, period)| Some((live, Movement::of(origin, period, graph)?)))
        .collect()
}

/// Records in a successful receipt, dated `at`, the commits that it undoes and so marks as bad. Returns the warnings
/// for the receipt's writer.
pub fn note_undone(
    receipt: &mut Receipt,
    at: Instant,
    channel: &Channel,
    state: &ChannelState,
    graph: &dyn CommitGraph,
) -> Vec<Error> {
    let counts = receipt.is_success() && receipt.origin.within.is_none() && !channel.is_job();
    let Some(commit) = receipt.origin.commit.as_deref().filter(|_| counts) else {
        return Vec::new();
    };
    let targets = Vec::from_iter(receipt.target_names().into_iter().map(String::from));
    let deployed = state.deployments.each(&targets);
    let is_superseded =
        |(_, deployed): &(_, &Deployed)| deployed.current().is_some_and(|period| period.last > at);
    if receipt.origin.claim.is_none() && deployed.iter().all(is_superseded) {
        return Vec::new();
    }
    let (undone, warnings): (BTreeSet<&str>, _) = match receipt.work.rollback {
        Some(_) => (
            deployed
                .iter()
                .flat_map(|(_, deployed)| deployed.exposed())
                .filter(|other| *other != commit)
                .collect(),
            Vec::new(),
        ),
        None => {
            let all = movements(&receipt.origin, &targets, state, graph);
            let warnings = all
                .iter()
                .filter(|(_, movement)| movement.is_backward || movement.doubt.is_none());
            let warnings = warnings
                .filter_map(|(live, movement)| movement.warning(commit, live))
                .collect();
            (
                all.iter()
                    .filter(|(_, movement)| movement.is_backward)
                    .map(|(live, _)| *live)
                    .collect(),
                warnings,
            )
        }
    };
    receipt.work.undoes = undone.into_iter().map(String::from).collect();
    warnings
}

/// The commit that a rollback deploys to a target: the last good commit before the live one. If the latest attempt
/// failed or left no result, the live commit is deployed again, or the commit that a failed rollback was to restore.
pub fn way_back(deployed: &Deployed) -> Option<&str> {
    let again = deployed
        .failed_rollback()
        .or(deployed.commit().filter(|_| deployed.is_uncertain()));
    again
        .filter(|commit| !deployed.is_bad(commit))
        .or(deployed.previous())
}

/// The targets of a rollback with no `--target`: those that have the most recently deployed commit. So a target that a
/// canary never reached, or that has been rolled back already, is left unchanged.
pub fn last_deployed<'a>(
    mut all: Vec<(Option<&'a str>, &'a Deployed)>,
) -> Vec<(Option<&'a str>, &'a Deployed)> {
    let rank = |deployed: &Deployed| {
        let (period, failed_at) = (
            deployed.current(),
            deployed.failure().map(|failure| failure.last),
        );
        (
            deployed.is_uncertain(),
            deployed.hold().is_none(),
            period.map(|it| it.first).max(failed_at),
            period.and_then(|it| it.committed_at),
        )
    };
    let newest = all.iter().map(|(_, deployed)| rank(deployed)).max();
    let latest = Vec::from_iter(
        all.iter()
            .filter(|(_, it)| Some(rank(it)) == newest)
            .map(|(_, it)| it.exposed().last()),
    );
    all.retain(|(_, deployed)| latest.contains(&deployed.exposed().last()));
    all
}

/// A sentence about a rollback, successful or failed, that blocks automatic runs on `targets`.
pub fn rollback_news(
    channel: &Channel,
    targets: &[String],
    state: &ChannelState,
) -> Option<String> {
    let news = |(_, deployed): (_, &Deployed)| {
        if let Some(commit) = deployed.failed_rollback() {
            return Some(format!(
                "the rollback to {commit:.10} failed, and automatic runs wait for a person"
            ));
        }
        let (at, bad) = deployed.hold()?;
        Some(format!(
            "{:.10} was rolled back at {}, and automatic runs wait for a person to deploy a fix",
            bad,
            at.in_zone(channel.zone)
        ))
    };
    let all = BTreeSet::from_iter(state.deployments.each(targets).into_iter().filter_map(news));
    (!all.is_empty() && !channel.is_job()).then(|| join(all, "; "))
}
