//! Which commit a run deploys, and how the worktree gets there.

use super::RunRequest;
use crate::config::Config;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::live;
use crate::deploy::rules::releases::promotion::Upstream;
use crate::error::{Error, Result};
use crate::git::{Head, ObjectId, Parking};
use crate::ledger::Snapshot;
use crate::ledger::state::RECENT_RELEASES;
use crate::model::{ChannelName, Origin, Override};
use crate::time::{Instant, Span};
use crate::workspace::Workspace;
use crate::workspace::enclosing::Enclosing;

/// How long a pull may make no progress.
const PULL_SILENCE: Span = Span::minutes(2);

/// Where the commit to deploy comes from.
#[derive(Debug, Clone, Default)]
pub enum Source {
    /// The worktree as it is or, if it is parked, the branch that it left.
    #[default]
    Worktree,
    /// The tip of the remote branch that the worktree's branch tracks, which has yet to be fetched.
    Pull,
    /// That tip, as it was just fetched.
    Pulled { branch: String, tip: ObjectId },
    /// A revision.
    Commit(String),
    /// The newest release that has passed another channel.
    PassedOn(ChannelName),
}

/// How the worktree comes to hold the commit of a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Route {
    /// The command runs where HEAD is.
    Stay,
    /// The worktree is switched to the commit, and stays parked there.
    Park(ObjectId),
    /// The parked worktree goes back to what it left, which is at the commit.
    Back(Head, ObjectId),
    /// The branch is fast-forwarded to the commit, and checked out again if the worktree is parked.
    Forward(String, ObjectId),
}

impl Route {
    /// The route of a plain run from a worktree that may be parked.
    pub fn of_plain_run(workspace: &Workspace, parking: Option<&Parking>) -> Result<Self> {
        let Some(Parking { left, .. }) = parking else {
            return Ok(Self::Stay);
        };
        let commit = workspace.repo.commit_of(left)?;
        Ok(match left {
            Head::Branch(name) if workspace.repo.is_checked_out_elsewhere(name) => {
                Self::Park(commit)
            }
            _ => Self::Back(left.clone(), commit),
        })
    }

    /// The commit that the worktree moves to, if it moves.
    pub fn commit(&self) -> Option<ObjectId> {
        match self {
            Self::Stay => None,
            Self::Park(commit) | Self::Back(_, commit) | Self::Forward(_, commit) => Some(*commit),
        }
    }

    /// What a receipt says of the worktree once it has taken this route.
    pub fn origin(&self, workspace: &Workspace) -> Origin {
        let now = workspace.origin();
        let branch = match self {
            Self::Stay => return now,
            Self::Back(Head::Branch(name), _) | Self::Forward(name, _) => Some(name.clone()),
            Self::Back(Head::Detached(_), _) | Self::Park(_) => None,
        };
        Origin {
            branch,
            worktree: now.worktree,
            ..workspace.origin_at(self.commit())
        }
    }
}

impl Source {
    /// Fetches the upstream of the branch that the worktree is on, or has left.
    pub(super) fn pull(workspace: &Workspace) -> Result<(String, ObjectId)> {
        let repo = &workspace.repo;
        require_worktree(workspace)?;
        let branch = match repo.parking().map(|it| it.left) {
            Some(Head::Branch(name)) => Some(name),
            _ => repo.branch()?,
        };
        let branch = branch.ok_or_else(|| {
            Error::new("--pull needs a branch, and HEAD is detached")
                .hint("switch to one with `git switch BRANCH`")
        })?;
        let _shown = workspace.busy("pulling");
        let tip = repo.fetch_upstream(&branch, PULL_SILENCE.into())?;
        Ok((branch, tip))
    }
}

/// The route of the run that `request` asks for on `name`.
pub(super) fn route(
    workspace: &Workspace,
    config: &Config,
    name: &ChannelName,
    request: &RunRequest,
    parking: Option<&Parking>,
) -> Result<Route> {
    let revision = match &request.source {
        // A run that another run's command has started is part of that deploy, at that deploy's commit.
        Source::Worktree
            if config.channel(name).is_job()
                || parking.is_some() && Enclosing::find(workspace)?.is_some() =>
        {
            return Ok(Route::Stay);
        }
        Source::Worktree => return Route::of_plain_run(workspace, parking),
        Source::Pull => unreachable!("a call fetches before its first run"),
        Source::Pulled { branch, tip } => {
            return forward(workspace, branch, *tip, parking.is_some());
        }
        Source::Commit(revision) => revision.clone(),
        Source::PassedOn(from) => {
            passed_on(workspace, config, config.present_name(from), name, request)?
        }
    };
    require_worktree(workspace)?;
    workspace
        .commits()
        .resolve_whole(&revision)
        .map(Route::Park)
}

fn require_worktree(workspace: &Workspace) -> Result<()> {
    let hint = "make one with `git worktree add --detach DIR`, and run this with `-C DIR`";
    workspace
        .repo
        .require_worktree()
        .map(drop)
        .map_err(|error| error.hint(hint))
}

pub(super) fn forward(
    workspace: &Workspace,
    branch: &str,
    tip: ObjectId,
    is_parked: bool,
) -> Result<Route> {
    let own = workspace.repo.commit_of(&Head::Branch(branch.into()))?;
    if own == tip && !is_parked {
        return Ok(Route::Stay);
    }
    match workspace
        .commits()
        .with_graph(|graph| graph.is_ancestor(own, tip))
    {
        // Someone is mending the branch in another worktree, so this one stays parked, at the new commit.
        Ok(true) if is_parked && workspace.repo.is_checked_out_elsewhere(branch) => {
            Ok(Route::Park(tip))
        }
        Ok(true) => Ok(Route::Forward(branch.into(), tip)),
        Err(gap) => Err(Error::new(format!(
            "cannot tell whether {branch} can be fast-forwarded"
        ))
        .hint(gap.to_string())),
        Ok(false) => Err(Error::new(format!(
            "{branch} has commits that its upstream lacks, so it cannot be fast-forwarded"
        ))
        .hint("push them, or take them off the branch")),
    }
}

/// The commit to promote from the channel `from` to the channel `to`.
fn passed_on(
    workspace: &Workspace,
    config: &Config,
    from: &ChannelName,
    to: &ChannelName,
    request: &RunRequest,
) -> Result<String> {
    if let Some(unknown) = config.undeclared(Some(from), []) {
        return Err(unknown.hint("name one of those with --from"));
    }
    let snapshot = workspace.read(workspace.consistency_by_hand())?;
    snapshot.require_known_format()?;
    let upstream = upstream(&snapshot, config, from, None)?;
    let Some(live) = upstream.releases().next().and_then(|it| it.stands_for()) else {
        return Err(
            Error::new(format!("no commit is known to be live on {from}"))
                .hint("see `kittyclaw live`"),
        );
    };
    if request.overrides.contains(&Override::NotPromoted) {
        return Ok(live.into());
    }
    let channel = config.channel(to);
    let is_required = channel.requires.as_ref() == Some(from);
    let soak = if is_required {
        channel.soak.unwrap_or_default()
    } else {
        Span::ZERO
    };
    let graph = ChannelGraph::new(workspace.commits(), &channel);
    let refusal = upstream.refusal(to, live, soak, &graph, snapshot.now);
    match (upstream.newest_passed(soak, &graph, snapshot.now), refusal) {
        (Some(passed), Some(refusal)) => {
            workspace.note(&format!(
                "{refusal}; {passed:.10} is the newest commit that has passed"
            ));
            Ok(passed.into())
        }
        (None, Some(refusal)) if !is_required => Err(Error {
            may_override: true,
            ..refusal
        }),
        // If the live commit has not passed, the admission rule says so.
        _ => Ok(live.into()),
    }
}

/// What the channel `name`, which commits are promoted from, has deployed. The journal is read only if the state has forgotten part of the time since a
/// commit that was made at `committed_at`.
pub(super) fn upstream<'a>(
    snapshot: &'a Snapshot,
    config: &'a Config,
    name: &'a ChannelName,
    committed_at: Option<Instant>,
) -> Result<Upstream<'a>> {
    let state = snapshot.known_state().channel(name);
    let targets = config
        .channels
        .get(name)
        .map_or(&[][..], |channel| &channel.targets);
    let mut deployments = state.deployments.clone();
    // The one-day margin allows for a wrong clock on the committer's machine.
    if let Some(made) = committed_at.map(|at| at - Span::days(1)) {
        let mut recent = state.deployments.each(targets).into_iter();
        if recent
            .any(|(_, it)| it.releases().count() == RECENT_RELEASES && it.history()[0].first > made)
        {
            deployments = live::replay(snapshot, name, made..=Instant::MAX)?;
        }
    }
    Ok(Upstream {
        name,
        targets,
        deployments,
        outages: &state.outages,
    })
}
