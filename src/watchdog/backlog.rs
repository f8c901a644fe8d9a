//! The oldest change that a channel with `max_behind` has yet to deploy.

use foldhash::{HashMap, HashSet};

use crate::config::{Channel, Config};
use crate::deploy::graph::ChannelGraph;
use crate::deploy::live::tip::{self, Tip};
use crate::deploy::rules::releases::CommitGraph;
use crate::git::{Gap, Graph, ObjectId, Paths};
use crate::ledger::state::{Deployed, Deployment, State};
use crate::model::ChannelName;
use crate::time::Instant;
use crate::watchdog::rules::channel_verdict::Undeployed;
use crate::workspace::commits::Commits;

/// A change that is not live yet.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    since: Instant,
    what: String,
}

struct Backlog<'a> {
    graph: ChannelGraph<'a>,
    /// The branch that the channel deploys.
    branch: Tip,
}

/// The change that has waited longest for any of the channel's targets.
pub(super) fn of_channel(
    commits: Commits<'_>,
    config: &Config,
    state: &State,
    name: &ChannelName,
    channel: &Channel,
) -> Undeployed {
    if channel.max_behind.is_none() || !channel.guards_releases() {
        return Undeployed::Nothing;
    }
    match oldest(commits, config, state, name, channel) {
        Ok(None) => Undeployed::Nothing,
        Ok(Some(Waiting { since, what })) => Undeployed::Waiting { since, what },
        Err(gap) => Undeployed::Unknown(gap.to_string()),
    }
}

fn oldest(
    commits: Commits<'_>,
    config: &Config,
    state: &State,
    name: &ChannelName,
    channel: &Channel,
) -> Result<Option<Waiting>, Gap> {
    let backlog = Backlog {
        graph: ChannelGraph::of_backlog(commits, config, channel),
        branch: tip::watched_branch(commits, channel)?,
    };
    // Targets mostly run the same commit, so each commit is looked at once.
    let mut waits = HashMap::default();
    for (_, deployed) in state.channel(name).deployments.each(&channel.targets) {
        let live = deployed.current();
        let key = live.map(|it| it.commit.as_deref().ok_or(it.last));
        if waits.contains_key(&key) {
            continue;
        }
        let waiting = match &channel.requires {
            Some(upstream) => {
                let targets = config.channel(upstream).targets;
                let sources = state
                    .channel(upstream)
                    .deployments
                    .each(&targets)
                    .into_iter();
                // A commit can be promoted only once every target upstream has it.
                let waits: Option<Vec<_>> = sources
                    .map(|(_, source)| backlog.on_upstream(live, upstream, source))
                    .collect();
                waits.into_iter().flatten().max()
            }
            None => backlog.on_branch(live)?,
        };
        waits.insert(key, waiting);
    }
    Ok(waits.into_values().flatten().min())
}

impl Backlog<'_> {
    fn first_waiting(&self, live: &str, tip: &str) -> Result<Option<ObjectId>, Gap> {
        self.graph.commits.answer(&[live, tip], |graph, ids| {
            first_waiting(graph, ids[0], ids[1], &self.branch.name, &self.graph.paths)
        })
    }

    fn time_of(&self, commit: ObjectId) -> Result<Instant, Gap> {
        self.graph
            .commits
            .answer(&[&commit.to_string()], |graph, _| {
                Ok(graph.commit(commit)?.time)
            })
    }

    fn on_branch(&self, live: Option<&Deployment>) -> Result<Option<Waiting>, Gap> {
        let branch = &self.branch.name;
        let tip = self.branch.commit.to_string();
        let Some((commit, live)) = live.and_then(|live| Some((self.graph.commit_of(live)?, live)))
        else {
            let since = self.time_of(self.branch.commit)?;
            let is_newer = live.is_none_or(|live| live.last < since);
            return Ok(is_newer.then(|| Waiting {
                since,
                what: format!("{tip:.10} on {branch}"),
            }));
        };
        match self.first_waiting(commit, &tip) {
            Ok(None) => Ok(None),
            Ok(Some(first)) => Ok(Some(Waiting {
                since: self.time_of(first)?,
                what: format!("{} on {branch}", self.graph.describe(&first.to_string())),
            })),
            Err(gap @ Gap::Failed(_)) => Err(gap),
            Err(gap) => {
                let since = self.time_of(self.branch.commit)?;
                let is_newer = since > live.committed_at.ok_or(gap.clone())?;
                Ok(is_newer.then(|| Waiting {
                    since,
                    what: format!("going by the commits' times ({gap}), {tip:.10} on {branch}"),
                }))
            }
        }
    }

    /// The oldest change that waits for promotion, since the channel `upstream` first had something that `live` lacks.
    /// A commit that the branch does not have was only tried there, and waits for nothing until the branch gets it.
    fn on_upstream(
        &self,
        live: Option<&Deployment>,
        upstream: &ChannelName,
        source: &Deployed,
    ) -> Option<Waiting> {
        let tip = self.branch.commit.to_string();
        let releases = source.releases().rev().filter(|it| !it.dirty);
        let named = releases.filter_map(|release| Some((release, release.stands_for()?)));
        let merged = named.filter(|(_, commit)| self.graph.has(&tip, commit) != Ok(false));
        let ahead = merged.take_while(|(release, commit)| {
            let Some((own, live)) = live.and_then(|live| Some((self.graph.commit_of(live)?, live)))
            else {
                return true;
            };
            self.first_waiting(own, commit)
                .map_or(release.committed_at > live.committed_at, |first| {
                    first.is_some()
                })
        });
        let ahead = Vec::from_iter(ahead);
        let (_, newest) = ahead.first()?;
        let mut since = None;
        for (release, commit) in ahead.iter().rev() {
            if since.is_some_and(|since| since <= release.first) {
                break;
            }
            let merged_at = self.graph.commits.answer(&[commit, &tip], |graph, ids| {
                arrival(graph, ids[0], ids[1], &self.branch.name, &self.graph.paths)
            });
            let ready_at = release.first.max(merged_at.unwrap_or_default());
            since = Some(since.unwrap_or(ready_at).min(ready_at));
        }
        Some(Waiting {
            since: since?,
            what: format!("{newest:.10} on {upstream}"),
        })
    }
}

/// The former tip of `branch`, if `id` is a merge of it into other work, as `git pull` makes. Such a merge has the
/// branch's own history as its second parent, and only its subject says so.
fn pulled_tip(graph: &mut Graph, id: ObjectId, branch: &str) -> Result<Option<ObjectId>, Gap> {
    let Some(&second) = graph.commit(id)?.parents.get(1) else {
        return Ok(None);
    };
    let subject = graph.subject(id)?;
    let merged = match subject.split('\'').collect::<Vec<_>>()[..] {
        ["Merge branch ", name, ..] => Some(name),
        ["Merge remote-tracking branch ", name, ..] => name.split_once('/').map(|(_, name)| name),
        _ => None,
    };
    Ok((merged == Some(branch)).then_some(second))
}

/// The commits that `branch` may have pointed at on its way from `live` to `tip`, oldest first.
fn former_tips(
    graph: &mut Graph,
    live: ObjectId,
    tip: ObjectId,
    branch: &str,
) -> Result<Vec<ObjectId>, Gap> {
    let mut after_live = None;
    let mut wanted = HashSet::from_iter([tip]);
    let mut tips = Vec::new();
    for id in graph.range(&[live], &[tip])? {
        if wanted.contains(&id) {
            let commit = graph.commit(id)?;
            tips.push((commit.time, id));
            wanted.extend(commit.parents.first());
            let Some(pulled) = pulled_tip(graph, id, branch)? else {
                continue;
            };
            let after_live = match &mut after_live {
                Some(known) => known,
                None => after_live.insert(graph.descendants(live, &[tip])?),
            };
            // A branch of the same name that lacks the live commit is another repository's.
            if after_live.contains(&pulled) || !after_live.contains(&id) {
                wanted.insert(pulled);
            }
        }
    }
    tips.reverse();
    tips.sort_by_key(|(time, _)| *time);
    Ok(tips.into_iter().map(|(_, id)| id).collect())
}

/// The time when `branch`, which is at `tip`, got all that `commit` brings. A fast-forward leaves no time of its own, so
/// it counts from `commit`.
fn arrival(
    graph: &mut Graph,
    commit: ObjectId,
    tip: ObjectId,
    branch: &str,
    paths: &Paths,
) -> Result<Instant, Gap> {
    let mut first = first_with(graph, commit, tip, paths)?;
    while first != commit
        && let Some(former) = pulled_tip(graph, first, branch)?
    {
        first = first_with(graph, commit, former, paths)?;
    }
    Ok(graph.commit(first)?.time)
}

/// The oldest commit on the first-parent line of `tip` that has all that `commit` brings, or else `commit`.
fn first_with(
    graph: &mut Graph,
    commit: ObjectId,
    tip: ObjectId,
    paths: &Paths,
) -> Result<ObjectId, Gap> {
    let range = graph.range(&[commit], &[tip])?;
    let mut line = graph.first_parents(tip, &range)?;
    line.reverse();
    let fork = match line.first() {
        Some(oldest) => graph.commit(*oldest)?.parents.first().copied(),
        None => Some(tip),
    };
    if fork == Some(commit) {
        return Ok(commit);
    }
    let lacking = line.partition_point(|id| graph.has(*id, commit, paths) == Ok(false));
    Ok(line.get(lacking).copied().unwrap_or(commit))
}

/// The oldest former tip of `branch` that brought a change which `live` lacks. Another branch's commits
/// thus wait from their merge on. Nothing waits if a later commit has put the files back.
fn first_waiting(
    graph: &mut Graph,
    live: ObjectId,
    tip: ObjectId,
    branch: &str,
    paths: &Paths,
) -> Result<Option<ObjectId>, Gap> {
    if graph.same(live, tip, paths)? {
        return Ok(None);
    }
    let lacking = graph.lacking(live, tip, paths)?;
    let is_lacking = HashSet::from_iter(&lacking);
    let paths = graph.scope(&[tip, live], paths)?;
    for id in former_tips(graph, live, tip, branch)? {
        let brought = match graph.commit(id)?.parents[..] {
            [first, _, ..] => graph.range(&[first, live], &[id])?,
            _ => vec![id],
        };
        if brought.iter().any(|it| is_lacking.contains(it)) && graph.brings_change(id, paths)? {
            return Ok(Some(id));
        }
    }
    Ok(None)
}
