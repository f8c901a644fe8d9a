//! A queue's file in a worktree or a commit, and its ledger of displaced posts.

use std::fs;
use std::path::{Path, PathBuf};

use super::Document;
use crate::config::Queue;
use crate::error::{Context, Error, Refusal, Result};
use crate::git::Repo;
use crate::sys::disk;
use crate::sys::limit;
use crate::sys::lock::Lock;
use crate::sys::text::{NOT_UTF8, decode, first_garbled_line};

/// A queue's files in one worktree.
pub struct Store<'a> {
    repo: &'a Repo,
    queue: &'a Queue,
    path: PathBuf,
}

impl<'a> Store<'a> {
    /// The queue in the worktree at `root`.
    pub fn new(repo: &'a Repo, queue: &'a Queue, root: &Path) -> Self {
        Self {
            repo,
            queue,
            path: root.join(&queue.path),
        }
    }

    /// The queue that the watchdog judges: at `watch_rev`, or else in the worktree at `root`, or
    /// else at the HEAD of a bare repository.
    pub fn watched(repo: &'a Repo, queue: &'a Queue, root: Option<&Path>) -> Result<Document> {
        let in_bare = root.or(repo.worktree()).is_none().then_some("HEAD");
        let Some(revision) = queue.watch_rev.as_deref().or(in_bare) else {
            return Self::new(
                repo,
                queue,
                root.map_or_else(|| repo.require_worktree(), Ok)?,
            )
            .read();
        };
        let mut objects = repo.objects();
        let blob = objects.file(repo.resolve(revision)?, &queue.path)?;
        let blob =
            blob.ok_or_else(|| Error::new(format!("{} does not exist at {revision}", queue.path)))?;
        parse(
            objects
                .blob(blob, limit::QUEUE)?
                .map_err(|error| error.within(&queue.path))?,
            queue,
        )
    }

    /// The bytes of the file, which must exist.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        limit::QUEUE.read(&self.path)?.ok_or_else(|| {
            Error::new(format!("the queue {} does not exist", self.path.display()))
                .hint("name it with `path` under [queue.NAME] in kittyclaw.toml, or with --file")
        })
    }

    /// Reads and parses the file, which must exist.
    pub fn read(&self) -> Result<Document> {
        parse(&self.bytes()?, self.queue)
    }

    /// For the first `add`.
    pub fn read_or_empty(&self) -> Result<Document> {
        parse(
            &limit::QUEUE.read(&self.path)?.unwrap_or_default(),
            self.queue,
        )
    }

    /// Held from reading the file until after replacing it.
    pub fn lock(&self) -> Result<Lock> {
        let lock = Lock::acquire(
            &self.repo.data_dir().join("queue.lock"),
            self.repo.sharing(),
        )?;
        disk::sweep(&self.path);
        disk::sweep(&self.ledger_path());
        Ok(lock)
    }

    /// Refuses a queue that could not be written back.
    pub fn check_writable(&self, document: &Document) -> Result<()> {
        let path = &self.queue.path;
        let refuse = |cause: String| {
            Err(Error::refused(
                Refusal::ReadOnly,
                format!("{path} cannot be rewritten: {cause}"),
            ))
        };
        if self.queue.fields.planned_for.len() > 1 {
            return refuse("its label is made of several fields".into());
        }
        if document.lossy {
            return refuse(format!(
                "line {} is {NOT_UTF8}",
                first_garbled_line(&document.text)
            ));
        }
        disk::try_replacing(&self.path).or_else(|cause| refuse(cause.to_string()))
    }

    /// Replaces the file atomically.
    pub fn write(&self, document: &Document) -> Result<()> {
        let folder = crate::sys::path::parent(&self.path);
        fs::create_dir_all(folder).context(|| format!("cannot create {}", folder.display()))?;
        disk::replace(&self.path, &document.bytes(), None)
    }

    /// `stock.timely.jsonl` for `stock.jsonl`.
    pub fn ledger_path(&self) -> PathBuf {
        self.path.with_extension("timely.jsonl")
    }

    /// The text of the file of displaced posts; empty if there is none.
    pub fn read_ledger(&self) -> Result<String> {
        let path = self.ledger_path();
        let bytes = limit::QUEUE.read(&path)?.unwrap_or_default();
        decode(&bytes)
            .map(Into::into)
            .map_err(|line| Error::new(format!("{}:{line}: {NOT_UTF8}", path.display())))
    }

    /// Replaces the file of displaced posts atomically.
    pub fn write_ledger(&self, text: &str) -> Result<()> {
        disk::replace(&self.ledger_path(), text.as_bytes(), None)
    }

    /// A warning if the upstream branch has changed the queue since it and HEAD parted.
    pub fn upstream_warning(&self) -> Option<String> {
        let upstream = self.repo.find("@{upstream}").ok()??;
        let fork = self.repo.merge_base(self.repo.head().ok()??, upstream)?;
        let mut objects = self.repo.objects();
        let mut version = |commit| objects.file(commit, &self.queue.path).ok();
        (version(upstream)? != version(fork)?).then(|| {
            format!(
                "the upstream branch has changed {}; pull first, or this will conflict",
                self.queue.path
            )
        })
    }
}

fn parse(bytes: &[u8], queue: &Queue) -> Result<Document> {
    Document::parse(bytes, queue).map_err(|unreadable| unreadable.error(queue))
}
