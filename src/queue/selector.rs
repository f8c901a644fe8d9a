//! Choosing the queue that a command is about, and reading it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::posts;
use crate::config::{Config, DEFAULT_QUEUE, FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::git::{self, ObjectId};
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Snapshot};
use crate::model::QueueName;
use crate::queue::file::merge;
use crate::queue::past::history::{self, HistoryRequest, LagHistory};
use crate::queue::past::replay::Agreement;
use crate::queue::past::versions::{self, VersionReader};
use crate::queue::{Document, LoadedQueue, Store};
use crate::sys::text::join;
use crate::sys::{disk, limit, path};
use crate::time::Date;
use crate::workspace::Workspace;

/// Which queue, or queues, a command is about.
#[derive(Debug, Default)]
pub struct QueueSelector {
    pub name: Option<QueueName>,
    /// The queue's file, as it was typed.
    pub file: Option<PathBuf>,
}

/// The one queue that a command is about.
pub struct SelectedQueue<'a> {
    pub workspace: &'a Workspace,
    pub name: QueueName,
    pub queue: Queue,
}

impl QueueSelector {
    /// The single queue that this choice selects, with the settings that apply to `purpose`.
    pub fn one<'a>(&self, workspace: &'a Workspace, purpose: Purpose) -> Result<SelectedQueue<'a>> {
        let config = workspace.config(purpose)?;
        if purpose == Purpose::Verdict
            && let Some(breach) = &workspace.policy().breach
        {
            workspace.warn(format!(
                "{breach}, so the sealed settings are used where this clone has them"
            ));
        }
        let (name, queue) = only(self.all(workspace, &config)?)?;
        Ok(SelectedQueue {
            workspace,
            name,
            queue,
        })
    }

    pub(super) fn all(
        &self,
        workspace: &Workspace,
        config: &Config,
    ) -> Result<BTreeMap<QueueName, Queue>> {
        let mut queues = config.queues.clone();
        if queues.is_empty() {
            queues.insert(DEFAULT_QUEUE.into(), Queue::default());
        }
        if let Some(name) = &self.name {
            let known = join(queues.keys(), ", ");
            queues.retain(|other, _| other == name);
            if queues.is_empty() {
                return Err(Error::new(format!("{FILE_NAME} has no [queue.{name}]"))
                    .hint(format!("the queues are: {known}")));
            }
        }
        if let Some(file) = &self.file {
            let path = match workspace.repo.worktree() {
                Some(root) => path::from_root(root, file)?,
                None => file.to_string_lossy().into_owned(),
            };
            if queues.values().any(|queue| queue.path == path) {
                queues.retain(|_, queue| queue.path == path);
            } else {
                let (name, mut queue) = only(queues)?;
                queue.select_with("--file", &file.to_string_lossy());
                queues = [(name, Queue { path, ..queue })].into();
            }
        }
        Ok(queues)
    }
}

fn only(mut queues: BTreeMap<QueueName, Queue>) -> Result<(QueueName, Queue)> {
    let names = join(queues.keys(), ", ");
    match queues.pop_first() {
        Some(only) if queues.is_empty() => Ok(only),
        _ => {
            Err(Error::new(format!("there are several queues: {names}"))
                .hint("pick one with --queue"))
        }
    }
}

impl SelectedQueue<'_> {
    /// Loads the queue's current contents for read-only use.
    pub fn read(&self) -> Result<LoadedQueue> {
        Ok(self.read_with_journal()?.0)
    }

    /// As [`Self::read`], with the reading of the journal that the queue was paired with.
    pub(crate) fn read_with_journal(&self) -> Result<(LoadedQueue, Snapshot)> {
        let document = self.store()?.read()?;
        let snapshot = self.journal(Consistency::Shared)?;
        Ok((self.open(&snapshot, document)?, snapshot))
    }

    /// The queue's lag on each of `dates`, or at each commit in them, in the history of `revision` or else of HEAD.
    /// `progress` is called for each commit examined.
    pub fn history(
        &self,
        revision: Option<&str>,
        dates: RangeInclusive<Date>,
        every_commit: bool,
        progress: impl Fn(),
    ) -> Result<LagHistory> {
        let repo = &self.workspace.repo;
        let now = self.workspace.now();
        let Some(tip) = self.tip(revision)? else {
            return Ok(LagHistory::default());
        };
        let sent = posts::all_posted(
            self.workspace,
            &self.workspace.read(Consistency::Local)?,
            &self.name,
            &self.queue,
        )?;
        let found = history::history(
            repo,
            &self.queue,
            &HistoryRequest {
                sent: &sent,
                tip,
                dates,
                every_commit,
                now,
            },
            progress,
        )?;
        self.warn_if_truncated(found.truncated);
        Ok(found)
    }

    /// How the rule fares against the history of `revision`, or else of HEAD, and whether a shallow
    /// clone cuts that history short.
    pub fn replay(&self, revision: Option<&str>, progress: impl Fn()) -> Result<(Agreement, bool)> {
        let repo = &self.workspace.repo;
        let Some(tip) = self.tip(revision)? else {
            return Ok(Default::default());
        };
        let found = versions::revisions(repo, &self.queue, tip, usize::MAX, &progress)?;
        self.warn_if_truncated(found.truncated);
        let snapshot = self.workspace.read(Consistency::Shared)?;
        let posts = posts::all_posted(self.workspace, &snapshot, &self.name, &self.queue)?;
        let mut reader = VersionReader::new(repo, &self.queue);
        let agreement = Agreement::of(&mut reader, &found.all, &posts, progress)?;
        Ok((agreement, found.truncated))
    }

    /// Merges the versions in the files `ours` and `theirs` by row, and writes the result to `ours`. Returns whether
    /// the merge succeeded.
    pub fn merge(&self, base: &Path, ours: &Path, theirs: &Path) -> Result<bool> {
        git::sweep_merge_files([base, ours, theirs]);
        let read = |file| {
            Ok::<_, Error>(
                Document::parse(&limit::QUEUE.read(file)?.unwrap_or_default(), &self.queue).ok(),
            )
        };
        let (Some(old), Some(one), Some(other)) = (read(base)?, read(ours)?, read(theirs)?) else {
            return Ok(false);
        };
        let Some(merged) = merge::merge(&old, &one, &other, &self.queue) else {
            return Ok(false);
        };
        disk::replace(ours, &merged.bytes(), None)?;
        Ok(true)
    }

    /// Checks that the requested target, if any, is among the queue's `targets`, and returns its name.
    pub(super) fn target<'t>(&self, asked: Option<&'t str>) -> Result<Option<&'t str>> {
        if let Some(name) = asked
            && self.queue.targets.iter().all(|target| target.name != name)
        {
            return Err(Error::new(format!(
                "[queue.{}] has no target {name:?}",
                self.name
            )));
        }
        Ok(asked)
    }

    fn tip(&self, revision: Option<&str>) -> Result<Option<ObjectId>> {
        let repo = &self.workspace.repo;
        revision.map_or_else(
            || repo.own_tip(),
            |revision| repo.resolve(revision).map(Some),
        )
    }

    fn warn_if_truncated(&self, is_truncated: bool) {
        if is_truncated {
            self.workspace
                .warn(Error::new("the older history is missing").hint(crate::git::UNSHALLOW));
        }
    }

    pub(super) fn store(&self) -> Result<Store<'_>> {
        let repo = &self.workspace.repo;
        Ok(Store::new(repo, &self.queue, repo.require_worktree()?))
    }

    /// Reads the journal and pairs it with `document`, which must have been read first. `done` writes them in the
    /// opposite order, so a row that it is updating is never seen without its receipt.
    pub(super) fn load(&self, document: Document, consistency: Consistency) -> Result<LoadedQueue> {
        self.open(&self.journal(consistency)?, document)
    }

    fn journal(&self, consistency: Consistency) -> Result<Snapshot> {
        let snapshot = self.workspace.read(consistency)?;
        snapshot.require_known_format()?;
        if snapshot.damage().is_some() {
            self.workspace.warn(String::from("the journal is damaged, so a post that was sent may look unsent; run `kittyclaw journal verify`"));
        }
        Ok(snapshot)
    }

    pub(super) fn open(&self, snapshot: &Snapshot, document: Document) -> Result<LoadedQueue> {
        posts::open(self.workspace, snapshot, &self.name, &self.queue, document)
    }
}
