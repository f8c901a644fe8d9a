//! The oldest change that a channel with `max_behind` has yet to deploy.

use crate::config::{Channel, Config};
use crate::git::{Ancestry, Branches, Gap, ObjectId};
use crate::ledger::state::{Deployed, Deployment, State};
use crate::model::ChannelName;
use crate::time::Instant;
use crate::watchdog::rules::channel_verdict::Undeployed;
use crate::workspace::Workspace;

/// The time when a change began to wait, and a description of the change.
type Waiting = (Instant, String);

/// The change that has waited longest for any of the channel's targets.
pub(super) fn of_channel(
    workspace: &Workspace,
    config: &Config,
    state: &State,
    name: &ChannelName,
    channel: &Channel,
) -> Undeployed {
    if channel.max_behind.is_none() {
        return Undeployed::Nothing;
    }
    let of_target = |(_, deployed): (_, &Deployed)| match &channel.requires {
        Some(upstream) => {
            let targets = config.channel(upstream).targets;
            let sources = state
                .channel(upstream)
                .deployments
                .each(&targets)
                .into_iter();
            // A commit can be promoted only once every target upstream has it.
            let waits = sources
                .map(|(_, source)| on_upstream(workspace, channel, deployed, upstream, source));
            Ok(waits
                .collect::<Option<Vec<_>>>()
                .and_then(|waits| waits.into_iter().max()))
        }
        None => on_branch(workspace, channel, deployed.current()),
    };
    let deployed = state
        .channel(name)
        .deployments
        .each(&channel.targets)
        .into_iter();
    match deployed
        .map(of_target)
        .collect::<Result<Vec<_>, Gap>>()
        .map(|waits| waits.into_iter().flatten().min())
    {
        Ok(None) => Undeployed::Nothing,
        Ok(Some((since, what))) => Undeployed::Waiting { since, what },
        Err(gap) => Undeployed::Unknown(gap.to_string()),
    }
}

/// The changes to the channel's paths that `tip` has and `live` lacks, as [`crate::git::Repo::changes`] gives
/// them. There are none if a later commit has put the files back.
fn lacking(
    workspace: &Workspace,
    channel: &Channel,
    live: &str,
    tip: &str,
) -> Result<Vec<crate::git::RangeCommit>, Gap> {
    if live == tip {
        return Ok(Vec::new());
    }
    workspace.commits().answer(&[live, tip], |repo, ids| {
        match repo.differ(ids[0], ids[1], &channel.paths)? {
            true => repo.changes(ids[0], ids[1], &channel.paths, Ancestry::FirstParent),
            false => Ok(Vec::new()),
        }
    })
}

fn on_branch(
    workspace: &Workspace,
    channel: &Channel,
    live: Option<&Deployment>,
) -> Result<Option<Waiting>, Gap> {
    let (commits, (branch, tip)) = (workspace.commits(), deployed_branch(workspace, channel)?);
    let tip = tip.to_string();
    let made = || commits.answer(&[&tip], |repo, ids| Ok(repo.objects().commit(ids[0])?.time));
    let Some((commit, live)) = live.and_then(|live| live.commit.as_deref().zip(Some(live))) else {
        let made = made()?;
        return Ok(live
            .is_none_or(|live| live.last < made)
            .then(|| (made, format!("{tip:.10} on {branch}"))));
    };
    match lacking(workspace, channel, commit, &tip) {
        Ok(lacking) => Ok(lacking.last().map(|oldest| {
            (
                oldest.time,
                format!(
                    "{} on {branch}",
                    commits.describe(std::slice::from_ref(oldest)).concat()
                ),
            )
        })),
        Err(gap @ Gap::Failed(_)) => Err(gap),
        Err(gap) => {
            let made = made()?;
            let is_newer = made > live.committed_at.ok_or(gap.clone())?;
            Ok(is_newer.then(|| {
                (
                    made,
                    format!("going by the commits' times ({gap}), {tip:.10} on {branch}"),
                )
            }))
        }
    }
}

/// The oldest change waiting for promotion. Its wait starts when the channel `upstream` first had something that
/// `deployed` lacks.
fn on_upstream(
    workspace: &Workspace,
    channel: &Channel,
    deployed: &Deployed,
    upstream: &ChannelName,
    source: &Deployed,
) -> Option<Waiting> {
    let is_ahead = |period: &&Deployment| match (
        deployed
            .current()
            .and_then(|live| live.commit.as_deref().zip(Some(live))),
        &period.commit,
    ) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some((commit, live)), Some(tip)) => lacking(workspace, channel, commit, tip)
            .map_or(period.committed_at > live.committed_at, |lacking| {
                !lacking.is_empty()
            }),
    };
    let oldest = source.releases().rev().take_while(is_ahead).last()?;
    Some((
        oldest.first,
        format!("{:.10} on {upstream}", source.commit()?),
    ))
}

/// The name and tip of the branch that the channel deploys: the first of `branches`, or else the remote's default.
fn deployed_branch(workspace: &Workspace, channel: &Channel) -> Result<(String, ObjectId), Gap> {
    let pick = |branches: &Branches| {
        let usual = branches
            .default
            .iter()
            .map(String::as_str)
            .chain(["main", "master"]);
        let found = match channel.branches.first() {
            Some(pattern) => branches
                .tips
                .iter()
                .rfind(|(name, _)| pattern.matches(name)),
            None => usual
                .into_iter()
                .find_map(|name| branches.tips.get_key_value(name)),
        };
        found.map(|(name, tip)| (name.clone(), *tip))
    };
    let commits = workspace.commits();
    if let Some(found) = commits.remote_branches().as_ref().and_then(pick) {
        return Ok(found);
    }
    let [local, tracked] = commits.known_branches()?;
    let (head, branch) = workspace.repo.head_and_branch()?;
    let current = branch.zip(head).filter(|_| channel.branches.is_empty());
    let missing = || {
        Gap::Failed(
            "the branch that it deploys is not in this clone; the first of `branches` names it"
                .into(),
        )
    };
    pick(&tracked)
        .or_else(|| pick(&local))
        .or(current)
        .ok_or_else(missing)
}
