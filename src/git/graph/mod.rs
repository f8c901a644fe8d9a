//! Questions about commits, answered in process. A command keeps one [`Graph`], so it reads each commit once.
//!
//! The graph follows a commit's real parents, past the boundary of a shallow clone. If a commit that the clone lacks
//! could change an answer, a [`Gap`] is returned instead.

mod change;
mod compare;
mod files;
mod mentions;
mod walk;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::change::NewFiles;
use self::files::FileDiff;
use super::objects::{Commit, looks_like_id};
use super::{ObjectId, Objects, Repo, TreeEntry};
use crate::error::Error;
use crate::sys::text::{excerpt, join};

/// Why this clone cannot answer a question about commits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    Shallow,
    /// This clone does not have the commit.
    Lacks(String),
    /// Git failed, for this reason.
    Failed(String),
}

impl From<Error> for Gap {
    fn from(error: Error) -> Self {
        Self::Failed(join([error.message].into_iter().chain(error.details), ": "))
    }
}

/// The message for the user, with the remedy if there is one.
impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shallow => f.write_str(super::UNSHALLOW),
            Self::Lacks(commit) => write!(
                f,
                "this clone lacks commit {commit:.10}: if the remote never had it or has pruned it, push it from the clone that deployed it; then run `git fetch` here"
            ),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

/// The commits of one repository, and what has been read of them.
pub struct Graph {
    repo: Repo,
    objects: Objects,
    is_shallow: bool,
    /// The commits that have been looked for. `None` stands for one that the clone lacks.
    commits: HashMap<ObjectId, Option<Arc<Commit>>>,
    /// The latest ranges that were asked for, newest first.
    ranges: std::collections::VecDeque<walk::KnownRange>,
    /// What each commit changes against its first parent.
    diffs: HashMap<ObjectId, Arc<[FileDiff]>>,
    /// The sum of the hashes of each blob's lines.
    line_sums: HashMap<ObjectId, u64>,
    /// The answers of [`Self::merges_to`].
    merges: HashMap<[TreeEntry; 4], bool>,
}

impl Graph {
    pub fn new(repo: &Repo) -> Self {
        Self {
            objects: repo.objects(),
            is_shallow: repo.is_shallow(),
            repo: repo.clone(),
            commits: HashMap::default(),
            ranges: Default::default(),
            diffs: HashMap::default(),
            line_sums: HashMap::default(),
            merges: HashMap::default(),
        }
    }

    /// Looks again for the commits that were missing, as after a fetch.
    pub fn forget_gaps(&mut self) {
        self.commits.retain(|_, commit| commit.is_some());
        self.objects = self.repo.objects();
    }

    /// The id that a receipt names. An imported receipt may have only its first digits. The clone need not have the
    /// commit, since some questions can be answered without it.
    pub fn id(&self, commit: &str) -> Result<ObjectId, Gap> {
        match commit.parse::<ObjectId>() {
            Ok(id) if id.kind() == self.repo.gix.object_hash() => Ok(id),
            _ if looks_like_id(commit) => self
                .repo
                .find(commit)
                .ok()
                .flatten()
                .ok_or_else(|| self.gap(commit)),
            _ => Err(self.gap(commit)),
        }
    }

    fn gap(&self, commit: impl ToString) -> Gap {
        if self.is_shallow {
            Gap::Shallow
        } else {
            Gap::Lacks(commit.to_string())
        }
    }

    fn find(&mut self, id: ObjectId) -> Result<Option<Arc<Commit>>, Gap> {
        if let Some(known) = self.commits.get(&id) {
            return Ok(known.clone());
        }
        let commit = self.objects.find_commit(id)?.map(Arc::new);
        self.commits.insert(id, commit.clone());
        Ok(commit)
    }

    /// Whether the clone has a commit.
    pub fn knows(&mut self, id: ObjectId) -> bool {
        matches!(self.find(id), Ok(Some(_)))
    }

    pub fn commit(&mut self, id: ObjectId) -> Result<Arc<Commit>, Gap> {
        self.find(id)?.ok_or_else(|| self.gap(id))
    }

    /// The first line of a commit's message.
    pub fn subject(&mut self, id: ObjectId) -> Result<String, Gap> {
        self.commit(id)?;
        Ok(self.objects.subject(id)?)
    }

    /// A commit as one line: the start of its id, and its subject.
    pub fn describe(&mut self, id: ObjectId) -> String {
        let subject = self.subject(id).unwrap_or_default();
        format!("{:.10} {}", id.to_string(), excerpt(&subject, 72))
    }
}
