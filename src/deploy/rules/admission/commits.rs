//! The rows of the admission rule that are about which commit is deployed, and from which worktree.

use super::Case;
use crate::deploy::rules::releases::{first_few, holds, keeping, way_back};
use crate::error::{Error, Refusal};
use crate::ledger::state::{Deployed, LivePosition};
use crate::model::Rollback;
use crate::sys::text::{join, shell_word};

/// What the admission rule asks about the worktree. Each question may start git, so it is asked only if a row needs it.
pub trait Checkout {
    /// How the commit falls outside the channel's `branches`, if it does.
    fn off_branch(&self) -> Option<String>;

    /// The tracked files that someone has edited: in the channel's `paths`, or else `anywhere`.
    fn edits(&self, anywhere: bool) -> Vec<String>;

    /// A digest of the edits in the channel's `paths`, if the run would deploy any.
    fn edits_digest(&self) -> Option<String>;

    /// The files that a switch to the commit would overwrite or carry along. There are none if the run needs no switch.
    fn in_the_way(&self) -> Vec<String>;

    /// Whether another deploy needs the worktree at another commit.
    fn is_busy(&self) -> bool;

    /// The refusal of another channel that has parked the worktree, if the commit would bring back what it holds.
    fn held_by_another(&self) -> Option<Error>;
    /// The branch that the worktree has left, if it is parked.
    fn left_branch(&self) -> Option<LeftBranch>;
}

/// The branch that a parked worktree has left.
pub struct LeftBranch {
    pub name: String,
    /// Git refuses to switch to a branch that another worktree is on.
    pub is_checked_out_elsewhere: bool,
}

impl Case<'_> {
    fn commit(&self) -> Option<&str> {
        if self.channel.is_job() {
            return None;
        }
        self.candidate.receipt.origin.commit.as_deref()
    }

    fn deployed(&self) -> Vec<&Deployed> {
        let each = self.state.deployments.each(self.candidate.targets);
        each.into_iter().map(|(_, deployed)| deployed).collect()
    }

    fn beside_targets(&self) -> Option<&Deployed> {
        self.state
            .deployments
            .beside_targets(self.candidate.targets)
    }

    /// The reason why `--if-changed` has nothing to deploy, if so.
    pub(super) fn is_unchanged(&self) -> Option<String> {
        if !self.candidate.if_changed {
            return None;
        }
        let commit = self.commit()?;
        let edits = || self.candidate.checkout.edits_digest();
        for deployed in self.deployed().into_iter().chain(self.beside_targets()) {
            match keeping::is_unchanged(deployed, commit, &edits, self.candidate.graph) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(why) => {
                    self.doubt.set(Some(Error::new(format!(
                        "{} is taken to have changed, since {why}",
                        self.name()
                    ))));
                    return None;
                }
            }
        }
        Some(format!("{} has no change to deploy", self.name()))
    }

    pub(super) fn wrong_branch(&self) -> Option<Error> {
        let why = self.candidate.checkout.off_branch()?;
        let message = format!(
            "{} deploys only from {}, and {why}",
            self.name(),
            join(&self.channel.branches, ", ")
        );
        Some(
            Error::refused(Refusal::WrongBranch, message)
                .hint("get the change reviewed and merged; if it cannot wait, ask a person"),
        )
    }

    pub(super) fn worktree_busy(&self) -> Option<Error> {
        self.candidate.checkout.is_busy().then(|| {
            Error::refused(
                Refusal::Running,
                "another deploy is using this worktree, and the two need different commits",
            )
            .hint("wait for it, or give this channel a worktree of its own with `git worktree add`")
        })
    }

    pub(super) fn in_the_way(&self) -> Option<Error> {
        let files = self.candidate.checkout.in_the_way();
        let message = format!(
            "{} needs this worktree at {:.10}, and these files are in the way",
            self.name(),
            self.commit()?
        );
        (!files.is_empty()).then(|| {
            Error::refused(Refusal::Dirty, message)
                .details(first_few(&files, String::clone))
                .hint("commit, stash or move them if they are yours; otherwise ask a person")
        })
    }

    /// Refuses edits on a channel that deploys only commits. One with `requires` does, since edits have passed nowhere.
    pub(super) fn dirty(&self) -> Option<Error> {
        if !self.channel.require_clean && self.channel.requires.is_none() {
            return None;
        }
        let files = self.candidate.checkout.edits(self.channel.require_clean);
        let message = format!(
            "{} deploys only what is committed, and these files differ",
            self.name()
        );
        (!files.is_empty()).then(|| {
            Error::refused(Refusal::Dirty, message)
                .details(first_few(&files, String::clone))
                .hint("commit them if they are yours; otherwise ask a person")
        })
    }

    /// Whether another run has ended since this rollback picked its commit, which it does before it claims the channel.
    fn is_overtaken(&self) -> bool {
        let now = positions(&self.deployed());
        self.candidate.planned_at.is_some_and(|then| then != now)
    }

    pub(super) fn was_just_rolled_back(&self) -> Option<String> {
        let is_done =
            self.is_overtaken() && self.deployed().into_iter().all(way_back::is_rolled_back);
        is_done.then(|| format!("another run has just rolled {} back", self.name()))
    }

    pub(super) fn overtaken(&self) -> Option<Error> {
        let message = format!(
            "another run has just changed what is live on {}",
            self.name()
        );
        self.is_overtaken().then(|| {
            Error::refused(Refusal::Running, message)
                .hint("look at `kittyclaw live` before you roll back")
        })
    }

    pub(super) fn irreversible(&self) -> Option<Error> {
        if !self.is_rollback() {
            return None;
        }
        way_back::irreversible(
            self.name(),
            self.channel,
            self.commit()?,
            &self.deployed(),
            self.candidate.graph,
        )
    }

    pub(super) fn rolled_back(&self) -> Option<Error> {
        let commit = self.commit()?;
        let candidate = self.candidate;
        let mut all = Vec::new();
        // The way back has been chosen with the holds in mind.
        let is_way_back = matches!(
            candidate.receipt.work.rollback,
            Some(Rollback::Previous | Rollback::Auto)
        );
        if self.channel.guards_releases() && !is_way_back {
            all = holds::standing(&self.state.deployments, candidate.targets);
            if candidate.if_due || candidate.if_changed {
                all.extend(holds::attempted(&self.state.deployments, candidate.targets));
            }
        }
        let refusal = holds::rolled_back(self.name(), commit, &all, candidate.graph)
            .or_else(|| candidate.checkout.held_by_another())?;
        Some(self.on_the_branch(refusal))
    }

    pub(super) fn outdated(&self) -> Option<Error> {
        if !self.channel.guards_releases() {
            return None;
        }
        let commit = self.commit()?;
        let graph = self.candidate.graph;
        let refusal =
            keeping::outdated(self.name(), commit, &self.deployed(), graph).or_else(|| {
                let place = format!("the parts of {} that no target names", self.name());
                let mut refusal =
                    keeping::outdated(&place, commit, &[self.beside_targets()?], graph)?;
                refusal
                    .details
                    .push("if it has no such parts, list its `targets` in the config".into());
                Some(refusal)
            })?;
        Some(self.on_the_branch(refusal))
    }

    /// Adds to a hint with git commands that they must not be run on a parked worktree's detached HEAD.
    fn on_the_branch(&self, refusal: Error) -> Error {
        let (Some(branch), Some(hint)) =
            (self.candidate.checkout.left_branch(), refusal.hint.clone())
        else {
            return refusal;
        };
        let name = shell_word(&branch.name);
        let first = if branch.is_checked_out_elsewhere {
            format!("first go to the worktree that is on {name}")
        } else {
            format!("first run `git switch {name}`, or go to another clone if this one is served")
        };
        refusal.hint(format!("{first}; then {hint}"))
    }

    pub(super) fn not_promoted(&self) -> Option<Error> {
        let upstream = self.candidate.upstream.as_ref()?;
        let soak = self.channel.soak.unwrap_or_default();
        upstream.refusal(
            self.name(),
            self.commit().unwrap_or_default(),
            soak,
            self.candidate.graph,
            self.now,
        )
    }
}

/// How far each of some targets has come, for telling later whether anything has happened on them.
pub fn positions(targets: &[&Deployed]) -> Vec<Option<LivePosition>> {
    targets
        .iter()
        .map(|it| Some(it.history().last()?.position()))
        .collect()
}
