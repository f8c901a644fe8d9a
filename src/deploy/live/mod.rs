//! What is live, what has shipped, and how deploys have gone.

pub mod changes;
mod shipped;
pub mod stats;

use foldhash::HashMap;
use serde::Serialize;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::git::Ancestry;
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::workspace::Workspace;

use crate::deploy::rules::deploys::{self, Ended};
use crate::ledger::state::{Deployed, PerTarget, State};
use crate::sys::text::join;
use crate::time::Instant;
use crate::workspace::rules::subjects::channel_names;

const MOST_WAITING: usize = 10;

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
    /// The last good commit before the live commit.
    pub previous: Option<String>,
    /// The commit that was rolled back, until a fix has been deployed.
    pub rolled_back: Option<String>,
    /// Whether a run is going now.
    pub running: bool,
    /// The number of changes in HEAD that the live commit lacks; `None` if unknown.
    pub behind: Option<usize>,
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
    let (config, snapshot) = workspace.read_for_verdict()?;
    let config = &*config;
    let mut all = of_channels(
        workspace,
        config,
        &snapshot,
        &deploying(config, snapshot.state()?, only)?,
    )?;
    if let Some(commit) = asked
        .map(|revision| workspace.commits().resolve(revision))
        .transpose()?
    {
        let _shown = workspace.busy("looking for the commit");
        shipped::look_for(commit, &mut all, workspace, &snapshot)?;
    }
    Ok(all)
}

/// What was live at the time `at`, on one channel or on all.
pub fn live_at(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    at: Instant,
) -> Result<Vec<Live>> {
    let ((config, snapshot), mut all) = (workspace.read_for_verdict()?, Vec::new());
    for name in deploying(&config, snapshot.state()?, only)? {
        let (deployments, targets) = (
            replay(&snapshot, &name, Instant::default()..=at)?,
            config.channel(&name).targets,
        );
        all.extend(
            deployments
                .each(&targets)
                .into_iter()
                .map(|(target, deployed)| Live::of(&name, target, deployed)),
        );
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
    match only.filter(|_| names.is_empty()) {
        Some(job) => Err(Error::new(format!(
            "{job} is a job, so no commit is live on it"
        ))),
        None => Ok(names),
    }
}

/// A row for each target of these channels: the configured ones, or else those that receipts name.
pub(crate) fn of_channels(
    workspace: &Workspace,
    config: &Config,
    snapshot: &Snapshot,
    names: &[ChannelName],
) -> Result<Vec<Live>> {
    let (head, mut counts, mut all) = (
        workspace.repo.head()?.map(|id| id.to_string()),
        HashMap::default(),
        Vec::new(),
    );
    for name in names {
        let (state, channel) = (snapshot.state()?.channel(name), config.channel(name));
        let open = state
            .unfinished
            .as_ref()
            .and_then(|run| state.open_runs.get(run));
        let is_alive = super::retry::is_running(workspace, snapshot, name, &channel);
        for (target, deployed) in state.deployments.each(&channel.targets) {
            let behind = deployed
                .commit()
                .zip(head.as_deref())
                .map(|(commit, head)| {
                    let count = || {
                        workspace.commits().answer(&[commit, head], |repo, ids| {
                            let changes =
                                repo.changes(ids[0], ids[1], &channel.paths, Ancestry::All)?;
                            Ok((
                                changes.len(),
                                workspace
                                    .commits()
                                    .describe(&changes[..changes.len().min(MOST_WAITING)]),
                            ))
                        })
                    };
                    counts
                        .entry((commit.to_owned(), channel.paths.clone()))
                        .or_insert_with(count)
                        .clone()
                });
            let is_open = open.is_some_and(|run| {
                run.targets.is_empty()
                    || target.is_none_or(|target| run.targets.iter().any(|it| it == target))
            });
            all.push(Live {
                behind: behind.iter().flatten().map(|(count, _)| *count).next(),
                waiting: behind
                    .iter()
                    .flatten()
                    .flat_map(|(_, first)| first.clone())
                    .collect(),
                unknown: behind.and_then(Result::err).map(|gap| gap.to_string()),
                running: is_open && is_alive,
                later_failure: deployed.failure().is_some() || is_open && !is_alive,
                ..Live::of(name, target, deployed)
            });
        }
    }
    Ok(all)
}

impl Live {
    /// What the journal alone says of a target.
    fn of(channel: &ChannelName, target: Option<&str>, deployed: &Deployed) -> Self {
        Self {
            channel: channel.clone(),
            target: target.map(String::from),
            commit: deployed.commit().map(String::from),
            at: deployed.live_since(),
            last_success_at: deployed.current().map(|period| period.last),
            dirty: deployed.current().is_some_and(|period| period.dirty),
            previous: deployed.previous().map(String::from),
            rolled_back: deployed.hold().map(|(_, bad)| bad.into()),
            running: false,
            behind: None,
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
