//! What is live, what has shipped, and how deploys have gone.

pub mod changes;
mod shipped;
pub mod stats;
pub(crate) mod tip;

use foldhash::HashMap;
use serde::Serialize;

use self::tip::Tip;
use super::graph::ChannelGraph;
use super::rules::releases::holds::{self, HoldStatus};
use super::rules::releases::{self, CommitGraph, way_back};
use crate::config::{Channel, Config};
use crate::deploy::rules::deploys::{self, Ended};
use crate::error::{Error, Result};
use crate::ledger::Snapshot;
use crate::ledger::state::{Deployed, PerTarget, State};
use crate::model::ChannelName;
use crate::sys::text::join;
use crate::time::Instant;
use crate::workspace::Workspace;
use crate::workspace::rules::subjects::channel_names;

/// What one target of one channel is running.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    pub channel: ChannelName,
    /// The target's name; `None` on a channel without targets.
    pub target: Option<String>,
    pub commit: Option<String>,
    /// The time since which `commit` has been live; `None` if nothing has ever succeeded.
    pub at: Option<Instant>,
    pub last_success_at: Option<Instant>,
    /// Whether the live commit was deployed from a worktree with uncommitted changes to tracked files.
    pub dirty: bool,
    /// The last good commit whose files differ from the live ones.
    pub previous: Option<String>,
    /// The commit that was rolled back, for as long as that keeps something out.
    pub rolled_back: Option<String>,
    /// Whether the live commit brings back a rolled-back change that nobody has mended.
    #[serde(skip)]
    pub is_revival: bool,
    /// Whether a run is going now.
    pub running: bool,
    /// The number of changes in `compared_with` that the live commit lacks; `None` if unknown.
    pub behind: Option<usize>,
    /// `HEAD`, or the branch that the live commit was compared with instead.
    pub compared_with: Option<String>,
    /// Whether a later attempt failed or left no result, and so may have changed things.
    pub later_failure: bool,
    /// The reason why a field of this row is unknown, and how to fix that.
    pub unknown: Option<String>,
    /// The id and subject of the first few changes that are not yet live.
    #[serde(skip)]
    pub waiting: Vec<String>,
    #[serde(flatten)]
    pub shipped: Option<Shipped>,
}

/// Whether a commit that was asked about is live on a target.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shipped {
    /// Whether the commit is live on the target; `None` if unknown.
    pub contains: Option<bool>,
    /// Whether the live history contains both the commit and a revert of it.
    pub reverted: bool,
    /// The time of the first successful deploy that contained the commit, even if it has been rolled back since.
    pub first_live_at: Option<Instant>,
}

/// What is live on one channel or on all and, if a revision is `asked` about, whether that revision is live.
pub fn live(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    asked: Option<&str>,
) -> Result<Vec<Live>> {
    let (config, snapshot) = workspace.read_for_comparison()?;
    let names = deploying(&config, snapshot.state()?, only)?;
    let all = of_channels(workspace, &config, &snapshot, &names)?;
    let Some(revision) = asked else {
        return Ok(all);
    };
    let commit = workspace.commits().resolve(revision)?;
    let _shown = workspace.busy("looking for the commit");
    shipped::look_for(commit, all, workspace, &config, &snapshot)
}

/// What was live at the time `at`, on one channel or on all.
pub fn live_at(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    at: Instant,
) -> Result<Vec<Live>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let mut all = Vec::new();
    for name in deploying(&config, snapshot.state()?, only)? {
        let channel = config.channel(&name);
        let deployments = replay(&snapshot, &name, Instant::default()..=at)?;
        let graph = ChannelGraph::new(workspace.commits().offline(), &channel);
        for (target, _) in deployments.each(&channel.targets) {
            all.push(Live::of(&name, target, &deployments, &graph));
        }
    }
    Ok(all)
}

/// The channel named by `only`, or else the watched channels that do not belong to a queue.
fn chosen(config: &Config, state: &State, only: Option<&ChannelName>) -> Result<Vec<ChannelName>> {
    let watched = channel_names(config, state);
    match only.map(|name| state.name_now(name)) {
        Some(name) if watched.contains(name) || state.channels.contains_key(name) => {
            Ok(vec![name.clone()])
        }
        Some(name) => Err(Error::new(format!("there is no channel {name:?}"))
            .hint(format!("the channels are: {}", join(watched, ", ")))),
        None => Ok(watched
            .into_iter()
            .filter(|name| !config.queues.contains_key(&**name))
            .collect()),
    }
}

/// As [`chosen`], without the jobs, which ship no commit.
fn deploying(
    config: &Config,
    state: &State,
    only: Option<&ChannelName>,
) -> Result<Vec<ChannelName>> {
    let mut names = chosen(config, state, only)?;
    names.retain(|name| !config.channel(name).is_job());
    match only {
        Some(job) if names.is_empty() => Err(Error::new(format!(
            "{job} is a job, so no commit is live on it"
        ))),
        _ => Ok(names),
    }
}

/// A row for each target of these channels: the configured ones, or else those that receipts name.
pub(crate) fn of_channels(
    workspace: &Workspace,
    config: &Config,
    snapshot: &Snapshot,
    names: &[ChannelName],
) -> Result<Vec<Live>> {
    let own = tip::own(workspace.commits());
    let mut all = Vec::new();
    for name in names {
        let state = snapshot.state()?.channel(name);
        let channel = config.channel(name);
        let open = state
            .unfinished
            .as_ref()
            .and_then(|run| state.open_runs.get(run));
        let is_alive = super::retry::is_running(workspace, snapshot, name, &channel);
        let backlog = ChannelGraph::of_backlog(workspace.commits(), config, &channel);
        let graph = ChannelGraph::new(workspace.commits().offline(), &channel);
        let tip = tip::newest(workspace.commits(), &channel, own.as_ref());
        let held = tip
            .as_ref()
            .and_then(|tip| hold_on(&channel, &state.deployments, tip, &graph));
        // Targets mostly run the same commit, so each commit is compared once.
        let mut comparisons = HashMap::default();
        for (target, deployed) in state.deployments.each(&channel.targets) {
            let live = deployed
                .current()
                .and_then(|release| backlog.commit_of(release));
            let comparison = comparisons
                .entry(live)
                .or_insert_with(|| Comparison::new(live, tip.as_ref(), &backlog));
            let is_open = open.is_some_and(|run| {
                run.targets.is_empty()
                    || target.is_none_or(|target| run.targets.iter().any(|it| it == target))
            });
            let known = Live::of(name, target, &state.deployments, &graph);
            all.push(Live {
                behind: comparison.behind,
                compared_with: tip.as_ref().map(|tip| tip.name.clone()),
                waiting: comparison.waiting.clone(),
                unknown: comparison.unknown.clone(),
                rolled_back: known.rolled_back.clone().or(held.clone()),
                running: is_open && is_alive,
                later_failure: known.later_failure || is_open && !is_alive,
                ..known
            });
        }
    }
    Ok(all)
}

/// What a tip has that a live commit lacks.
#[derive(Default)]
struct Comparison {
    behind: Option<usize>,
    waiting: Vec<String>,
    unknown: Option<String>,
}

impl Comparison {
    fn new(live: Option<&str>, tip: Option<&Tip>, graph: &ChannelGraph<'_>) -> Self {
        let (Some(live), Some(tip)) = (live, tip) else {
            return Self::default();
        };
        match graph.lacking(live, &tip.commit.to_string()) {
            Ok(lacking) => Self {
                behind: Some(lacking.len()),
                waiting: releases::listed(&lacking, graph),
                unknown: None,
            },
            Err(why) => Self {
                unknown: Some(why),
                ..Self::default()
            },
        }
    }
}

/// The rolled-back commit that keeps `tip` from being deployed, if one does.
fn hold_on(
    channel: &Channel,
    all: &PerTarget<Deployed>,
    tip: &Tip,
    graph: &dyn CommitGraph,
) -> Option<String> {
    if !channel.guards_releases() {
        return None;
    }
    let commit = tip.commit.to_string();
    let mut standing = holds::standing(all, &channel.targets).into_iter();
    let hold =
        standing.find(|hold| matches!(hold.judge(&commit, graph), Ok(HoldStatus::Revives(_))))?;
    Some(hold.bad.into())
}

impl Live {
    /// What the journal says of a target, before any comparison with a tip.
    fn of(
        channel: &ChannelName,
        target: Option<&str>,
        all: &PerTarget<Deployed>,
        graph: &dyn CommitGraph,
    ) -> Self {
        let deployed = all.of(target);
        // A clone that lacks the commits cannot compare their files, and goes by their ids.
        let previous = way_back::before_live(all, target, graph)
            .unwrap_or_else(|_| way_back::before_live_by_id(all, target));
        Self {
            channel: channel.clone(),
            target: target.map(String::from),
            commit: deployed.commit().map(String::from),
            at: deployed.live_since(),
            last_success_at: deployed.current().map(|release| release.last),
            dirty: deployed.current().is_some_and(|release| release.dirty),
            previous: previous.map(String::from),
            rolled_back: deployed
                .live_return()
                .and_then(|it| it.replaced.last().cloned()),
            is_revival: deployed.current().is_some_and(|release| release.is_revival),
            running: false,
            behind: None,
            compared_with: None,
            later_failure: deployed.failure().is_some(),
            unknown: None,
            waiting: Vec::new(),
            shipped: None,
        }
    }
}

/// A channel's full deploy history in `period`, read from the journal with no limit on its length.
pub(crate) fn replay(
    snapshot: &Snapshot,
    name: &ChannelName,
    period: std::ops::RangeInclusive<Instant>,
) -> Result<PerTarget<Deployed>> {
    let results = snapshot.results(&[(name, *period.start())])?;
    let by_then = results
        .iter()
        .flatten()
        .filter(|it| it.placed_at() <= *period.end());
    Ok(PerTarget::of_results(by_then))
}

/// Each channel's successes and failures since `since`, oldest first.
pub(crate) fn results(
    snapshot: &Snapshot,
    names: &[&ChannelName],
    since: Instant,
) -> Result<Vec<Vec<Ended>>> {
    let channels = Vec::from_iter(names.iter().map(|name| (*name, since)));
    Ok(snapshot
        .results(&channels)?
        .into_iter()
        .map(deploys::ended)
        .collect())
}
