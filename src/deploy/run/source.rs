//! Which commit a run deploys, and whether that is on one of the channel's branches.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::git::{Branches, ObjectId};
use crate::model::{ChannelName, Origin};
use crate::workspace::Workspace;

/// Where the commit to deploy comes from.
#[derive(Debug, Clone, Default)]
pub enum Source {
    /// The worktree, as it is.
    #[default]
    Worktree,
    /// A revision, which gets a temporary worktree.
    Commit(String),
    /// What is live on another channel, which gets a temporary worktree.
    LiveOn(ChannelName),
}

impl Source {
    /// The commit to check out; `None` for the worktree.
    pub(super) fn commit(
        &self,
        workspace: &Workspace,
        config: &Config,
    ) -> Result<Option<ObjectId>> {
        let revision = match self {
            Self::Worktree => return Ok(None),
            Self::Commit(revision) => revision.clone(),
            Self::LiveOn(name) => {
                if let Some(unknown) = config.undeclared(name, []) {
                    return Err(Error::new(unknown));
                }
                let (snapshot, targets) = (
                    workspace.read(workspace.by_hand())?,
                    config.channel(name).targets,
                );
                let deployed = snapshot.state()?.channel(name).deployments.each(&targets);
                match Vec::from_iter(BTreeSet::from_iter(
                    deployed.iter().map(|(_, it)| it.commit()),
                ))[..]
                {
                    [Some(commit)] => commit.into(),
                    [None] => {
                        return Err(
                            Error::new(format!("no commit is known to be live on {name}"))
                                .hint("see `kittyclaw live`"),
                        );
                    }
                    _ => {
                        return Err(Error::new(format!(
                            "the targets of {name} do not all have the same commit"
                        ))
                        .hint("see `kittyclaw live`, and name one with --commit"));
                    }
                }
            }
        };
        workspace.commits().resolve_whole(&revision).map(Some)
    }
}

/// The reason why a deploy from `origin` is outside the branches that `patterns` allow, if it is. For a branch that a
/// remote has, the remote's version counts, so a commit that was never pushed is not on that branch.
pub(super) fn off_branch(
    workspace: &Workspace,
    patterns: &[WildMatch],
    origin: &Origin,
) -> Result<Option<String>> {
    let is_allowed = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
    let commit = match (&origin.branch, &origin.commit) {
        _ if patterns.is_empty() => return Ok(None),
        (Some(branch), _) if !is_allowed(branch) => return Ok(Some(format!("HEAD is {branch}"))),
        (_, None) => return Ok(None),
        (_, Some(commit)) => commit,
    };
    let (commits, mut doubt) = (workspace.commits(), None);
    let mut has_commit = |branches: &Branches, counts: &dyn Fn(&str) -> bool| {
        let mut tips = branches
            .tips
            .iter()
            .filter(|(name, _)| is_allowed(name) && counts(name))
            .map(|(_, tip)| tip);
        tips.any(|tip| {
            let missing = commits.answer(&[&tip.to_string(), commit], |repo, ids| {
                repo.range(&ids[..1], &ids[1..])
            });
            missing
                .map_err(|gap| doubt = Some(gap))
                .is_ok_and(|missing| missing.is_empty())
        })
    };
    let [local, tracked] = commits.known_branches()?;
    if has_commit(&tracked, &|_| true) {
        return Ok(None);
    }
    let listed = commits.remote_branches().unwrap_or_default();
    let is_only_local =
        |name: &str| !tracked.tips.contains_key(name) && !listed.tips.contains_key(name);
    if has_commit(&listed, &|_| true) || has_commit(&local, &is_only_local) {
        return Ok(None);
    }
    Ok(Some(match (&origin.branch, doubt) {
        (_, Some(gap)) => format!("{commit:.10} is not known to be there; {gap}"),
        (Some(branch), None) => format!("{commit:.10} is not on the remote's {branch}"),
        (None, None) => format!("{commit:.10} is not there"),
    }))
}
