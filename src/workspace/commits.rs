//! Asking git about commits that receipts name. With `sync`, those that the clone lacks are fetched.

use std::collections::BTreeMap;

use super::Workspace;
use crate::error::{Error, Result};
use crate::git::{
    Ancestry, Branches, FetchDepth, Gap, Listing, ObjectId, Objects, RangeCommit, Repo,
};
use crate::ledger::journal::Cache;
use crate::sys::text::excerpt;

/// The fetches that one command has made or deferred.
#[derive(Default)]
pub(crate) struct Fetches {
    /// Whether the journal is locked, so that a fetch must wait.
    pub is_deferred: bool,
    /// The commits of the first query whose fetch was deferred.
    wanted: Option<Vec<ObjectId>>,
    /// The number of fetches made or abandoned for each query's commits.
    tried: BTreeMap<Vec<ObjectId>, usize>,
    /// The branches as this clone knows them, and as the remote lists them.
    known: Option<[Branches; 2]>,
    listed: Option<Option<Branches>>,
}

/// The repository's history, as one workspace can get at it.
#[derive(Clone, Copy)]
pub(crate) struct Commits<'a> {
    workspace: &'a Workspace,
    may_fetch: bool,
}

impl Workspace {
    pub(crate) fn commits(&self) -> Commits<'_> {
        Commits {
            workspace: self,
            may_fetch: true,
        }
    }
}

impl Commits<'_> {
    /// Sets whether missing commits may be fetched.
    pub fn fetching(self, may_fetch: bool) -> Self {
        Self { may_fetch, ..self }
    }

    /// Answers a question about `commits`, which `ask` gets as ids.
    pub fn answer<T>(
        self,
        commits: &[&str],
        ask: impl Fn(&Repo, &[ObjectId]) -> Result<T, Gap>,
    ) -> Result<T, Gap> {
        let repo = &self.workspace.repo;
        let attempt = |repo: &Repo| {
            ask(
                repo,
                &commits
                    .iter()
                    .map(|commit| repo.recorded(commit))
                    .collect::<Result<Vec<_>, _>>()?,
            )
        };
        let ids = Vec::from_iter(commits.iter().filter_map(|commit| commit.parse().ok()));
        loop {
            let answer = match attempt(repo) {
                Err(Gap::Shallow) => attempt(&repo.past_boundary(&ids)?),
                answer => answer,
            };
            if !matches!(answer, Err(Gap::Shallow | Gap::Lacks(_)))
                || !self.may_fetch
                || !self.fetch(ids.clone())
            {
                return answer;
            }
        }
    }

    /// Fetches more of the history of `commits`, and says whether it is worth asking again.
    fn fetch(self, commits: Vec<ObjectId>) -> bool {
        let (workspace, mut fetches) = (self.workspace, self.workspace.fetches.borrow_mut());
        let depths: &[_] = if workspace.repo.is_shallow() {
            &[FetchDepth::Recent, FetchDepth::Whole]
        } else {
            &[FetchDepth::Whole]
        };
        let tried = fetches.tried.get(&commits).copied().unwrap_or(0);
        let Some(((address, limit), depth)) = workspace.code_remote().zip(depths.get(tried)) else {
            return false;
        };
        if fetches.is_deferred {
            fetches.wanted.get_or_insert(commits);
            return false;
        }
        let _shown = workspace.busy("fetching commits");
        let (repo, notes, cache) = (&workspace.repo, &*workspace.journal, Cache::last_fetched());
        let earlier = cache
            .load::<String>(notes, "")
            .and_then(|id| id.parse().ok());
        let missing = commits.iter().rfind(|id| !repo.has(**id));
        let has_worked = repo
            .fetch_commits(&address, &commits, earlier, *depth, limit)
            .is_ok();
        cache.save(
            notes,
            "",
            &missing
                .or(earlier.as_ref())
                .filter(|_| has_worked)
                .map(ObjectId::to_string),
        );
        fetches
            .tried
            .insert(commits, if has_worked { tried + 1 } else { depths.len() });
        has_worked
    }

    /// Whether a query's fetch was deferred, so that the decision which made the query must be retried.
    pub fn is_waiting(self) -> bool {
        self.workspace.fetches.borrow().wanted.is_some()
    }

    /// Runs the deferred fetch, and returns whether there was one.
    pub fn catch_up(self) -> bool {
        let wanted = self.workspace.fetches.borrow_mut().wanted.take();
        wanted.map(|commits| self.fetch(commits)).is_some()
    }

    /// The commit that a user's `revision` names.
    pub fn resolve(self, revision: &str) -> Result<ObjectId> {
        let (repo, id) = (
            &self.workspace.repo,
            revision.parse::<ObjectId>().ok().map(|id| id.to_string()),
        );
        let find = |repo: &Repo, _: &[ObjectId]| repo.find(revision)?.ok_or(Gap::Shallow);
        self.answer(&Vec::from_iter(id.as_deref()), find)
            .or_else(|_| repo.resolve(revision))
    }

    /// As [`Self::resolve`], for a commit that is to be checked out.
    pub fn resolve_whole(self, revision: &str) -> Result<ObjectId> {
        let (repo, id) = (&self.workspace.repo, self.resolve(revision)?);
        let whole = self.answer(&[&id.to_string()], |_, _| {
            repo.is_whole(id).then_some(id).ok_or(Gap::Shallow)
        });
        whole.map_err(|gap| {
            Error::new(format!("cannot check out {:.10}", id.to_string())).hint(gap.to_string())
        })
    }

    /// The local branches, and the remotes' branches as this clone last fetched them.
    pub fn known_branches(self) -> Result<[Branches; 2]> {
        let known = &mut self.workspace.fetches.borrow_mut().known;
        if known.is_none() {
            *known = Some(self.workspace.repo.known_branches()?);
        }
        Ok(known.clone().unwrap_or_default())
    }

    /// The branches that the remote has now; `None` without `sync`, or if it cannot be reached.
    pub fn remote_branches(self) -> Option<Branches> {
        let (workspace, mut fetches) = (self.workspace, self.workspace.fetches.borrow_mut());
        let list = || {
            workspace
                .code_remote()
                .and_then(|(address, limit)| workspace.repo.remote_branches(&address, limit).ok())
        };
        if let Ok(Listing::Heard(branches)) = workspace.listing.lock().as_deref() {
            return Some(branches.clone());
        }
        match fetches.is_deferred {
            true => fetches.listed.clone().flatten(),
            false => fetches.listed.get_or_insert_with(list).clone(),
        }
    }

    /// The commits to `paths` that a deploy of `commit` over `live` adds or, if it `is_step_back`, removes. If they are
    /// unknown, the list has only `commit`, or is empty for a step back.
    pub fn news(
        self,
        commit: &str,
        live: Option<&str>,
        is_step_back: bool,
        paths: &[String],
    ) -> Vec<String> {
        let between = |live| {
            let ends = if is_step_back {
                [commit, live]
            } else {
                [live, commit]
            };
            self.answer(&ends, |repo, ids| {
                repo.changes(ids[0], ids[1], paths, Ancestry::All)
            })
            .ok()
        };
        let itself = || {
            Vec::from_iter(
                self.workspace
                    .repo
                    .recorded(commit)
                    .ok()
                    .filter(|_| !is_step_back)
                    .map(|id| line(&mut self.workspace.repo.objects(), id)),
            )
        };
        live.and_then(between)
            .map_or_else(itself, |commits| self.describe(&commits))
    }

    /// Each commit as one line: the start of its id, and its subject.
    pub fn describe(self, commits: &[RangeCommit]) -> Vec<String> {
        let mut objects = self.workspace.repo.objects();
        commits
            .iter()
            .map(|commit| line(&mut objects, commit.id))
            .collect()
    }
}

fn line(objects: &mut Objects, commit: ObjectId) -> String {
    format!(
        "{:.10} {}",
        commit.to_string(),
        excerpt(&objects.subject(commit).unwrap_or_default(), 72)
    )
}
