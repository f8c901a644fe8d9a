//! The worktree that a command runs in. It is always the same folder, so a run of another commit switches it, as a
//! person would. A script, Compose or git-crypt then sees no difference between a deploy and a rollback.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use super::branches;
use super::source::Route;
use crate::config::Channel;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::rules::releases::holds;
use crate::deploy::rules::{Checkout, LeftBranch};
use crate::deploy::text;
use crate::error::{Error, Result};
use crate::git::{Head, ObjectId, Parking, Paths, Repo};
use crate::ledger::state::State;
use crate::model::{ChannelName, Receipt, Rollback};
use crate::sys::lock::Lock;
use crate::sys::text::count;
use crate::workspace::Workspace;
use crate::workspace::commits::Commits;
use crate::workspace::edits::Changes;

/// How long a run waits for the worktree's lock, which a `status` may be testing.
const GLANCE: Duration = Duration::from_millis(100);

/// One run's use of the worktree.
pub(crate) struct WorktreeUse {
    pub route: Route,
    /// How the worktree was parked when the route was chosen.
    pub parking: Option<Parking>,
    pub locking: Locking,
    /// Deploys that stay where HEAD is share this lock. One that moves the worktree has it alone.
    lock: RefCell<Option<Arc<Lock>>>,
    changes: OnceCell<Arc<Changes>>,
}

/// Whether a run keeps other deploys from moving the worktree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locking {
    Held,
    /// A view only asks whether the lock could be had, and leaves it to the runs.
    Tested,
    /// A job never holds up a rollback, and a run within another run is covered by that one's lock.
    NotNeeded,
}

impl WorktreeUse {
    pub fn new(route: Route, parking: Option<Parking>, locking: Locking) -> Self {
        Self {
            route,
            parking,
            locking,
            lock: RefCell::default(),
            changes: OnceCell::new(),
        }
    }

    /// As [`Self::new`], for a view, which shares one reading of the changes among its channels.
    pub fn for_view(workspace: &Workspace, route: Route, parking: Option<Parking>) -> Self {
        Self {
            changes: workspace.changes_once().into(),
            ..Self::new(route, parking, Locking::Tested)
        }
    }

    pub fn lock(&self) -> Option<Arc<Lock>> {
        self.lock.borrow().clone()
    }

    /// The worktree's changes from before the run.
    pub fn changes(&self, workspace: &Workspace) -> &Changes {
        self.changes
            .get_or_init(|| Arc::new(workspace.changes_for_run()))
    }

    /// Takes the worktree's lock. Returns `false` if another deploy has it, or has moved the worktree since the route
    /// was chosen.
    pub fn take(&self, workspace: &Workspace) -> bool {
        if self.locking == Locking::NotNeeded || self.lock.borrow().is_some() {
            return true;
        }
        let repo = &workspace.repo;
        let path = repo.own_git_dir().join("kittyclaw-worktree.lock");
        if self.locking == Locking::Tested {
            return !Lock::is_held(&path);
        }
        let lock = match self.route {
            Route::Stay => Lock::shared(&path, workspace.journal.sharing, GLANCE),
            _ => Lock::within(&path, workspace.journal.sharing, GLANCE),
        };
        let is_current = || match &self.route {
            _ if repo.parking() != self.parking => false,
            Route::Back(left, commit) => repo.commit_of(left).ok() == Some(*commit),
            Route::Stay | Route::Park(_) | Route::Forward(..) => true,
        };
        match lock {
            Ok(Some(lock)) if is_current() => self.lock.replace(Some(Arc::new(lock))).is_none(),
            Ok(_) => false,
            // A user who may not write to the git directory cannot move the worktree, and may still deploy from it.
            Err(_) => self.route == Route::Stay,
        }
    }

    /// The files that keep the worktree from taking its route.
    pub fn in_the_way(&self, commits: Commits<'_>) -> Vec<String> {
        let Some(commit) = self.route.commit() else {
            return Vec::new();
        };
        let repo = &commits.workspace.repo;
        let changes = self.changes(commits.workspace);
        let mut files = changes.edits_in(Paths::ALL);
        commits.with_graph(|graph| {
            files.extend(repo.in_the_way_of(commit, graph).unwrap_or_default());
            // Git carries a changed queue along, but only if both commits have the same version of it.
            if !changes.queue_files.is_empty() {
                let head = repo.head().unwrap_or_default();
                let differing = graph.diff(head, commit, &Paths::literal(&changes.queue_files));
                files.extend(differing.iter().flatten().map(|file| file.path.to_string()));
            }
        });
        files
    }

    /// Brings the worktree to the run's commit, or finishes an earlier move that failed.
    pub fn enter(
        &self,
        workspace: &Workspace,
        name: &ChannelName,
        channel: &Channel,
    ) -> Result<()> {
        let repo = &workspace.repo;
        let Some(commit) = self.route.commit() else {
            return if channel.is_job() {
                Ok(())
            } else if repo.has_unfinished_checkout() {
                finish_move(repo, channel)
            } else {
                repo.catch_up_submodules()
            };
        };
        let start = repo.head()?;
        let was_unfinished = repo.has_unfinished_checkout();
        if let Err(error) = self.move_head(workspace, name, commit) {
            // If git has moved nothing, the worktree is left as it was found.
            if repo.head()? == start {
                repo.bring_back_submodules()?;
                if !was_unfinished {
                    repo.finish_checkout();
                }
            }
            return Err(error);
        }
        finish_move(repo, channel)
    }

    /// Takes the route to `commit`, apart from the submodules' own files.
    fn move_head(&self, workspace: &Workspace, name: &ChannelName, commit: ObjectId) -> Result<()> {
        let repo = &workspace.repo;
        let is_there = repo.head()? == Some(commit);
        if !is_there {
            begin_move(workspace, self.changes(workspace), commit)?;
        }
        match &self.route {
            Route::Stay => {}
            Route::Park(_) if is_there && self.parking.is_none() => {}
            Route::Park(_) => repo.park(commit, name)?,
            Route::Back(left, _) => repo.unpark(left)?,
            Route::Forward(branch, _) => {
                repo.fast_forward(branch, commit)?;
                if self.parking.is_some() {
                    repo.unpark(&Head::Branch(branch.clone()))?;
                }
            }
        }
        Ok(())
    }

    /// Takes the worktree back to where it was before the run.
    fn switch_back(&self, workspace: &Workspace, name: &ChannelName, left: &Head) -> Result<()> {
        let repo = &workspace.repo;
        let commit = match &self.parking {
            Some(earlier) => earlier.commit()?,
            None => repo.commit_of(left)?,
        };
        begin_move(workspace, &workspace.changes().unwrap_or_default(), commit)?;
        if self.parking.is_some() {
            repo.park(commit, name)?;
        } else {
            repo.unpark(left)?;
        }
        repo.update_submodules()?;
        repo.finish_checkout();
        Ok(())
    }

    /// Once a run of another commit is over, switches back if the channel says so, or else says that the worktree stays.
    pub fn leave(&self, workspace: &Workspace, name: &ChannelName, channel: &Channel) {
        let repo = &workspace.repo;
        let (Route::Park(commit), Some(parking)) = (&self.route, repo.parking()) else {
            return;
        };
        if channel.switch_back {
            match self.switch_back(workspace, name, &parking.left) {
                Ok(()) => return,
                Err(error) => workspace.warn(error.within("cannot switch back")),
            }
        }
        workspace.note(&parking_note(
            repo,
            &commit.to_string(),
            &parking.left,
            Some((name, channel)),
        ));
    }
}

/// Says that the worktree is parked at `commit`, with the ways back to `left` that work in this repository.
pub fn parking_note(
    repo: &Repo,
    commit: &str,
    left: &Head,
    parked_by: Option<(&str, &Channel)>,
) -> String {
    let ways = text::run::WaysBack {
        can_pull: repo.default_remote().is_some(),
        can_switch: !matches!(left, Head::Branch(name) if repo.is_checked_out_elsewhere(name)),
    };
    text::run::parked(commit, left, parked_by, ways)
}

/// Clears away what would otherwise stay in the worktree when it moves to `commit`.
fn begin_move(workspace: &Workspace, changes: &Changes, commit: ObjectId) -> Result<()> {
    let repo = &workspace.repo;
    let files = changes.leftovers();
    if !files.is_empty() {
        repo.stash(&files)?;
        workspace.note(&format!(
            "stashed what an earlier run left in {}",
            count(files.len(), "tracked file")
        ));
    }
    repo.begin_checkout()?;
    workspace
        .commits()
        .with_graph(|graph| repo.ready_submodules_for(commit, graph))
}

/// Completes the files of HEAD. If that fails, the next run tries again, wherever it finds HEAD.
fn finish_move(repo: &Repo, channel: &Channel) -> Result<()> {
    repo.begin_checkout()?;
    repo.update_submodules()?;
    let pointers = repo.lfs_pointers(&Paths::new(&channel.paths))?;
    if let Some(first) = pointers.first() {
        let files = count(pointers.len(), "file");
        return Err(Error::new(format!(
            "git-lfs has left {files} as pointers, such as {first}; run `git lfs install` and `git lfs pull`"
        )));
    }
    repo.finish_checkout();
    Ok(())
}

/// The answers to the admission rule's questions about one run's worktree.
pub(super) struct WorktreeFacts<'a> {
    pub worktree: &'a WorktreeUse,
    pub graph: &'a ChannelGraph<'a>,
    pub state: &'a State,
    pub channel: &'a Channel,
    pub receipt: &'a Receipt,
}

impl WorktreeFacts<'_> {
    fn workspace(&self) -> &Workspace {
        self.graph.commits.workspace
    }
}

impl Checkout for WorktreeFacts<'_> {
    fn off_branch(&self) -> Option<String> {
        // The last good commit was admitted before, and its branch may be gone by now.
        if let Some(Rollback::Previous | Rollback::Auto) = self.receipt.work.rollback {
            return None;
        }
        branches::off_branch(
            self.graph.commits,
            &self.channel.branches,
            &self.receipt.origin,
        )
    }

    fn edits(&self, anywhere: bool) -> Vec<String> {
        let paths = if anywhere {
            Paths::ALL
        } else {
            &self.graph.paths
        };
        self.worktree.changes(self.workspace()).edits_in(paths)
    }

    fn edits_digest(&self) -> Option<String> {
        if self.channel.is_job() {
            return None;
        }
        self.worktree
            .changes(self.workspace())
            .digest_in(&self.graph.paths)
    }

    fn in_the_way(&self) -> Vec<String> {
        self.worktree.in_the_way(self.graph.commits)
    }

    fn is_busy(&self) -> bool {
        !self.worktree.take(self.workspace())
    }

    fn left_branch(&self) -> Option<LeftBranch> {
        match &self.worktree.parking.as_ref()?.left {
            Head::Branch(name) => Some(LeftBranch {
                name: name.clone(),
                is_checked_out_elsewhere: self.workspace().repo.is_checked_out_elsewhere(name),
            }),
            Head::Detached(_) => None,
        }
    }

    fn held_by_another(&self) -> Option<Error> {
        let commit = self.worktree.route.commit()?.to_string();
        let policy = self.workspace().policy();
        let config = policy.rules();
        let parked_by = self.worktree.parking.iter().flat_map(|it| &it.channels);
        let names = parked_by.map(|name| config.present_name(&name.as_str().into()).clone());
        names
            .filter(|name| *name != self.receipt.channel)
            .find_map(|name| {
                let channel = config.channel(&name);
                if !channel.guards_releases() {
                    return None;
                }
                let deployments = &self.state.channel(&name).deployments;
                let mut holds = holds::standing(deployments, &channel.targets);
                // Even a rollback whose command failed has put the good files in the worktree.
                holds.extend(holds::attempted(deployments, &channel.targets));
                holds::rolled_back(
                    &name,
                    &commit,
                    &holds,
                    &ChannelGraph::new(self.graph.commits, &channel),
                )
            })
    }
}

/// The worktree of someone who is elsewhere, such as the reader of a notice. Nothing is known against it.
pub(super) struct Elsewhere;

impl Checkout for Elsewhere {
    fn off_branch(&self) -> Option<String> {
        None
    }
    fn edits(&self, _: bool) -> Vec<String> {
        Vec::new()
    }
    fn edits_digest(&self) -> Option<String> {
        None
    }
    fn in_the_way(&self) -> Vec<String> {
        Vec::new()
    }
    fn is_busy(&self) -> bool {
        false
    }
    fn held_by_another(&self) -> Option<Error> {
        None
    }
    fn left_branch(&self) -> Option<LeftBranch> {
        None
    }
}
