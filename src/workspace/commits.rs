//! Asking git about commits that receipts name. With `sync`, those that the clone lacks are fetched.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Workspace;
use crate::error::{Error, Result};
use crate::git::{Branches, FetchDepth, Gap, Graph, Listing, ObjectId, Repo};
use crate::ledger::journal::Cache;

/// What one command has learned of the repository's history.
#[derive(Default)]
pub(super) struct History {
    graph: Option<Graph>,
    /// The number of fetches made or abandoned for each question's commits.
    tried: BTreeMap<Vec<ObjectId>, usize>,
    /// The local branches, and the remote's as this clone last fetched them.
    known: Option<Arc<[Branches; 2]>>,
    /// The branches that the remote has now, once it has been asked.
    listed: Option<Option<Arc<Branches>>>,
}

/// What a decision would have needed from the remote.
#[derive(Default)]
pub(crate) struct Wanted {
    /// The commits of each question that could not be answered.
    commits: BTreeSet<Vec<ObjectId>>,
    branches: bool,
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.commits.is_empty() && !self.branches
    }
}

/// The repository's history, as one workspace can get at it.
#[derive(Clone, Copy)]
pub(crate) struct Commits<'a> {
    pub workspace: &'a Workspace,
    fetching: Fetching<'a>,
}

/// What becomes of a question that needs the remote.
#[derive(Clone, Copy)]
enum Fetching<'a> {
    AtOnce,
    /// The journal is locked, so the need is only noted.
    Later(&'a RefCell<Wanted>),
    Never,
}

impl Workspace {
    pub(crate) fn commits(&self) -> Commits<'_> {
        Commits {
            workspace: self,
            fetching: Fetching::AtOnce,
        }
    }
}

impl<'a> Commits<'a> {
    /// The same history, with nothing fetched.
    pub fn offline(self) -> Self {
        Self {
            fetching: Fetching::Never,
            ..self
        }
    }

    /// The same history, with what it lacks noted in `wanted`.
    pub(super) fn noting(self, wanted: &'a RefCell<Wanted>) -> Self {
        Self {
            fetching: Fetching::Later(wanted),
            ..self
        }
    }

    /// Whether a question has had to go without the remote, so that the decision will be made again.
    pub fn is_provisional(self) -> bool {
        matches!(self.fetching, Fetching::Later(wanted) if !wanted.borrow().is_empty())
    }

    /// Works on the graph of the commits that the clone has.
    pub fn with_graph<T>(self, work: impl FnOnce(&mut Graph) -> T) -> T {
        let graph = &mut self.workspace.history.borrow_mut().graph;
        work(graph.get_or_insert_with(|| Graph::new(&self.workspace.repo)))
    }

    /// Answers a question about `commits`, which `ask` gets as ids.
    pub fn answer<T>(
        self,
        commits: &[&str],
        ask: impl Fn(&mut Graph, &[ObjectId]) -> Result<T, Gap>,
    ) -> Result<T, Gap> {
        self.retrying(commits, || {
            self.with_graph(|graph| {
                let ids = commits.iter().map(|commit| graph.id(commit));
                let ids = ids.collect::<Result<Vec<_>, _>>()?;
                ask(graph, &ids)
            })
        })
    }

    /// Makes an attempt again for as long as a fetch of `commits` may help it.
    fn retrying<T>(self, commits: &[&str], attempt: impl Fn() -> Result<T, Gap>) -> Result<T, Gap> {
        loop {
            let answer = attempt();
            let ids = || {
                commits
                    .iter()
                    .filter_map(|commit| commit.parse().ok())
                    .collect()
            };
            if !matches!(answer, Err(Gap::Shallow | Gap::Lacks(_))) {
                return answer;
            }
            if !self.fetch(ids()) {
                return answer.map_err(|gap| self.missing_on_remote(ids()).unwrap_or(gap));
            }
        }
    }

    /// The gap of one of `commits` that even a fetch has not brought, for which more history would be no remedy.
    fn missing_on_remote(self, commits: Vec<ObjectId>) -> Option<Gap> {
        if !self.workspace.history.borrow().tried.contains_key(&commits) {
            return None;
        }
        let missing = commits
            .into_iter()
            .find(|id| !self.workspace.repo.has(*id))?;
        Some(Gap::Lacks(missing.to_string()))
    }

    /// Fetches more of the history of `commits`, and says whether it is worth asking again.
    fn fetch(self, commits: Vec<ObjectId>) -> bool {
        let workspace = self.workspace;
        let depths: &[_] = if workspace.repo.is_shallow() {
            &[FetchDepth::Recent, FetchDepth::Whole]
        } else {
            &[FetchDepth::Whole]
        };
        let tried = workspace
            .history
            .borrow()
            .tried
            .get(&commits)
            .copied()
            .unwrap_or(0);
        let Some(((address, limit), depth)) = workspace.code_remote().zip(depths.get(tried)) else {
            return false;
        };
        match self.fetching {
            Fetching::AtOnce => {}
            Fetching::Later(wanted) => {
                wanted.borrow_mut().commits.insert(commits);
                return false;
            }
            Fetching::Never => return false,
        }
        let _shown = workspace.busy("fetching commits");
        let repo = &workspace.repo;
        let cache = Cache::last_fetched();
        let earlier = cache
            .load::<String>(&*workspace.journal, "")
            .and_then(|id| id.parse().ok());
        let missing = commits.iter().copied().rfind(|id| !repo.has(*id));
        let has_worked = repo
            .fetch_commits(&address, &commits, earlier, *depth, limit)
            .is_ok();
        let fetched = if has_worked {
            missing.filter(|id| repo.has(*id)).or(earlier)
        } else {
            None
        };
        cache.save(&*workspace.journal, "", &fetched.map(|id| id.to_string()));
        let tried = if has_worked { tried + 1 } else { depths.len() };
        workspace.history.borrow_mut().tried.insert(commits, tried);
        self.with_graph(Graph::forget_gaps);
        has_worked
    }

    /// Gets from the remote what a decision has wanted.
    pub(super) fn get(self, wanted: Wanted) {
        if wanted.branches {
            self.remote_branches();
        }
        // One fetch usually serves all the questions, so another is made only for a commit that is still missing.
        for (number, commits) in wanted.commits.into_iter().enumerate() {
            if number == 0 || commits.iter().any(|id| !self.workspace.repo.has(*id)) {
                self.fetch(commits);
            }
        }
    }

    /// The commit that a user's `revision` names.
    pub fn resolve(self, revision: &str) -> Result<ObjectId> {
        let repo = &self.workspace.repo;
        let find = || match repo.find(revision)? {
            Some(id) => Ok(id),
            None if repo.is_shallow() => {
                repo.past_boundary(&[])?.find(revision)?.ok_or(Gap::Shallow)
            }
            None => Err(Gap::Lacks(revision.into())),
        };
        self.retrying(&[revision], find)
            .or_else(|_| repo.resolve(revision))
    }

    /// As [`Self::resolve`], for a commit that is to be checked out.
    pub fn resolve_whole(self, revision: &str) -> Result<ObjectId> {
        let repo: &Repo = &self.workspace.repo;
        let id = self.resolve(revision)?;
        let whole = || repo.is_whole(id).then_some(id).ok_or(Gap::Shallow);
        self.retrying(&[&id.to_string()], whole).map_err(|gap| {
            Error::new(format!("cannot check out {:.10}", id.to_string())).hint(gap.to_string())
        })
    }

    /// The local branches, and the remote's branches as this clone last fetched them.
    pub fn known_branches(self) -> Result<Arc<[Branches; 2]>> {
        let known = &mut self.workspace.history.borrow_mut().known;
        if known.is_none() {
            *known = Some(Arc::new(self.workspace.repo.known_branches()?));
        }
        Ok(known.clone().unwrap_or_default())
    }

    /// The branches that the remote has now; `None` without `sync`, or if it cannot be reached.
    pub fn remote_branches(self) -> Option<Arc<Branches>> {
        let workspace = self.workspace;
        if let Ok(mut listing) = workspace.listing.lock()
            && let Listing::Heard(branches) = &mut *listing
        {
            workspace.history.borrow_mut().listed = Some(Some(Arc::new(std::mem::take(branches))));
            *listing = Listing::default();
        }
        if let Some(listed) = &workspace.history.borrow().listed {
            return listed.clone();
        }
        let remote = workspace.code_remote();
        match self.fetching {
            Fetching::AtOnce => {}
            Fetching::Later(wanted) => {
                wanted.borrow_mut().branches |= remote.is_some();
                return None;
            }
            Fetching::Never => return None,
        }
        let listed = remote
            .and_then(|(address, limit)| workspace.repo.remote_branches(&address, limit).ok());
        workspace
            .history
            .borrow_mut()
            .listed
            .insert(listed.map(Arc::new))
            .clone()
    }
}
