//! The answers of git to the questions that the release rules ask.

use super::rules::releases::{self, Answer, CommitGraph};
use crate::config::{Channel, Config};
use crate::git::{Gap, Graph, NewFiles, ObjectId, Paths, RewrittenCommit};
use crate::ledger::state::Deployment;
use crate::workspace::commits::Commits;
use crate::workspace::edits::queue_files;

/// The repository's history, as one channel sees it.
pub(crate) struct ChannelGraph<'a> {
    pub commits: Commits<'a>,
    pub paths: Paths,
}

impl<'a> ChannelGraph<'a> {
    pub fn new(commits: Commits<'a>, channel: &Channel) -> Self {
        Self {
            commits,
            paths: Paths::new(&channel.paths),
        }
    }

    /// The history as it counts for what is waiting to be deployed. A post queue's files never wait.
    pub fn of_backlog(commits: Commits<'a>, config: &Config, channel: &Channel) -> Self {
        let mut paths = Paths::new(&channel.paths);
        if !config.queues.is_empty() {
            let mut files = queue_files(config);
            files.extend(
                config
                    .queues
                    .values()
                    .filter_map(|queue| queue.move_to.clone()),
            );
            paths = paths.without(&files);
        }
        Self { commits, paths }
    }

    /// The same history, with nothing fetched.
    pub fn offline(&self) -> Self {
        Self {
            commits: self.commits.offline(),
            paths: self.paths.clone(),
        }
    }

    fn ask<T>(
        &self,
        commits: &[&str],
        ask: impl Fn(&mut Graph, &[ObjectId]) -> Result<T, Gap>,
    ) -> Answer<T> {
        self.commits
            .answer(commits, ask)
            .map_err(|gap| gap.to_string())
    }

    /// The commit to compare a release by. One that the command made is used only if it has reached this clone.
    pub fn commit_of<'r>(&self, release: &'r Deployment) -> Option<&'r str> {
        let is_here = |commit: &str| {
            self.commits
                .with_graph(|graph| graph.id(commit).is_ok_and(|id| graph.knows(id)))
        };
        match (&release.commit, &release.made_on) {
            (Some(made), Some(base)) if !is_here(made) => Some(base),
            (commit, _) => commit.as_deref(),
        }
    }

    /// The first few commits that a deploy of `commit` over `live` adds. If they are unknown, the list has only `commit`.
    pub fn added(&self, commit: &str, live: Option<&str>) -> Vec<String> {
        match live.map(|live| self.lacking(live, commit)) {
            Some(Ok(added)) => releases::listed(&added, self),
            _ if self
                .commits
                .offline()
                .answer(&[commit], |graph, ids| graph.commit(ids[0]))
                .is_ok() =>
            {
                vec![self.describe(commit)]
            }
            _ => Vec::new(),
        }
    }

    /// The first few commits that a deploy of `commit` over `live` takes away.
    pub fn removed(&self, commit: &str, live: Option<&str>) -> Vec<String> {
        let removed = live.and_then(|live| self.lacking(commit, live).ok());
        releases::listed(&removed.unwrap_or_default(), self)
    }

    /// The entries of `paths` and of `irreversible` that name no file of `commit`, each with its key.
    pub fn unmatched(&self, channel: &Channel, commit: ObjectId) -> Vec<(&'static str, String)> {
        let irreversible = Paths::new(&channel.irreversible);
        let of_key = |(key, paths): (&'static str, &Paths)| {
            let entries = self
                .commits
                .with_graph(|graph| graph.unmatched(commit, paths));
            entries
                .unwrap_or_default()
                .into_iter()
                .map(move |entry| (key, entry))
        };
        [("paths", &self.paths), ("irreversible", &irreversible)]
            .into_iter()
            .flat_map(of_key)
            .collect()
    }
}

fn names(ids: impl IntoIterator<Item = ObjectId>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

impl CommitGraph for ChannelGraph<'_> {
    fn same(&self, one: &str, other: &str) -> Answer<bool> {
        if one == other {
            return Ok(true);
        }
        self.ask(&[one, other], |graph, ids| {
            graph.same(ids[0], ids[1], &self.paths)
        })
    }

    fn has(&self, commit: &str, other: &str) -> Answer<bool> {
        self.ask(&[commit, other], |graph, ids| {
            graph.has(ids[0], ids[1], &self.paths)
        })
    }

    fn lacking(&self, commit: &str, tip: &str) -> Answer<Vec<String>> {
        self.ask(&[commit, tip], |graph, ids| {
            graph.lacking(ids[0], ids[1], &self.paths)
        })
        .map(names)
    }

    fn lacking_even_moved(&self, commit: &str, tip: &str) -> Answer<Vec<String>> {
        self.ask(&[commit, tip], |graph, ids| {
            graph.lacking_with(ids[0], ids[1], &self.paths, NewFiles::Anywhere)
        })
        .map(names)
    }

    fn is_ancestor(&self, ancestor: &str, commit: &str) -> Answer<bool> {
        self.ask(&[ancestor, commit], |graph, ids| {
            graph.is_ancestor(ids[0], ids[1])
        })
    }

    fn parents(&self, commit: &str) -> Answer<Vec<String>> {
        self.ask(&[commit], |graph, ids| {
            Ok(graph.commit(ids[0])?.parents.clone())
        })
        .map(names)
    }

    fn named_since(&self, base: &str, commit: &str) -> Answer<Vec<String>> {
        let mentions = self.ask(&[base, commit], |graph, ids| {
            let paths = graph.scope(ids, &self.paths)?;
            graph.mentions(ids[0], ids[1], paths)
        })?;
        Ok(names(mentions.reverted.into_iter().chain(mentions.fixed)))
    }

    fn is_undone_in(
        &self,
        commit: &str,
        taken: &[String],
        restored: &str,
        bad: &str,
    ) -> Answer<bool> {
        let taken = Vec::from_iter(taken.iter().filter_map(|id| id.parse().ok()));
        self.ask(&[commit, restored, bad], |graph, ids| {
            graph.is_undone_in(ids[0], &taken, [ids[1], ids[2]], &self.paths)
        })
    }

    fn rewrites_of(&self, commit: &str) -> Vec<String> {
        let mut rewrites = self.commits.workspace.repo.rewrites();
        self.commits.with_graph(|graph| {
            let mut versions = Vec::from_iter(graph.id(commit));
            let mut next = 0;
            while let Some(&version) = versions.get(next) {
                // A rewrite replaces the commits that its old tip had, and its new one does not.
                let replaces_it = |RewrittenCommit { old, new }: &mut RewrittenCommit| {
                    graph.is_ancestor(version, *old) == Ok(true)
                        && graph.is_ancestor(version, *new) == Ok(false)
                };
                versions.extend(rewrites.extract_if(.., replaces_it).map(|it| it.new));
                next += 1;
            }
            names(versions.into_iter().skip(1))
        })
    }

    fn differing(&self, one: &str, other: &str, patterns: &[String]) -> Answer<Vec<String>> {
        let files = self.ask(&[one, other], |graph, ids| {
            graph.diff(Some(ids[0]), ids[1], &Paths::new(patterns))
        })?;
        Ok(files.iter().map(|file| file.path.to_string()).collect())
    }

    fn describe(&self, commit: &str) -> String {
        self.commits.with_graph(|graph| {
            graph
                .id(commit)
                .map_or_else(|_| commit.into(), |id| graph.describe(id))
        })
    }
}
