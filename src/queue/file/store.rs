//! A queue's file in a worktree or a commit, and its file of displaced posts.

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::{Format, Queue, SentList};
use crate::error::{Context, Error, Refusal, Result};
use crate::git::{ObjectId, Repo};
use crate::ledger::journal::{Journal, LockFile};
use crate::queue::file::sent_list::SentIds;
use crate::queue::format::{Converted, folder};
use crate::queue::past::versions::{ReadVersion, VersionReader};
use crate::queue::rules::sending::retire;
use crate::queue::{Content, Document, QueueState, Unreadable};
use crate::sys::lock::Lock;
use crate::sys::text::{NOT_UTF8, decode};
use crate::sys::{disk, limit};

/// A queue's files in one worktree.
pub struct Store<'a> {
    repo: &'a Repo,
    queue: &'a Queue,
    root: PathBuf,
    path: PathBuf,
    /// The commit to read the queue from while the worktree is parked, since its files are then an old release's.
    parked_from: Option<ObjectId>,
}

impl<'a> Store<'a> {
    /// The queue in the worktree at `root`.
    pub fn new(repo: &'a Repo, queue: &'a Queue, root: &Path) -> Self {
        Self {
            repo,
            queue,
            root: root.into(),
            path: root.join(&queue.path),
            parked_from: repo.parked_from(root),
        }
    }

    /// The queue that the watchdog judges: at `watch_rev`, or else in the worktree at `root`, or
    /// else at the HEAD of a bare repository.
    pub fn watched(repo: &'a Repo, queue: &'a Queue, root: Option<&Path>) -> Result<Document> {
        let revision = match (&queue.watch_rev, root.or(repo.worktree())) {
            (Some(revision), _) => revision,
            (None, Some(root)) => return Self::new(repo, queue, root).read(),
            (None, None) => "HEAD",
        };
        let found = VersionReader::new(repo, queue).at(repo.resolve(revision)?)?;
        let found = found
            .ok_or_else(|| Error::new(format!("{} does not exist at {revision}", queue.path)))?;
        found.map_err(|unreadable| unreadable.error(queue))
    }

    /// The queue as a posting job must see it in `commit`; `None` if the commit does not have it. The inner error reports
    /// content that cannot be parsed.
    pub fn in_commit(repo: &Repo, queue: &Queue, commit: ObjectId) -> Result<ReadVersion> {
        let mut reader = VersionReader::new(repo, queue);
        if let Some(list) = &queue.sent
            && reader.objects.file(commit, &list.path)?.is_none()
        {
            return Err(missing_list(list));
        }
        match reader.at(commit)? {
            // Git has no empty folders, so one whose last post has been moved is gone.
            None if let Some(moved) = &queue.move_to
                && reader.objects.entry_at(commit, moved)?.is_some() =>
            {
                Ok(Some(Ok(Document::default())))
            }
            version => Ok(version),
        }
    }

    /// Reads the queue, which must exist. The inner error reports content that cannot be parsed.
    pub fn try_read(&self) -> Result<Result<Document, Unreadable>> {
        let queue = self.queue;
        if let Some(commit) = self.parked_from {
            let missing = || {
                Error::new(format!(
                    "{} is not on the branch that this parked worktree left",
                    queue.path
                ))
            };
            return Self::in_commit(self.repo, queue, commit)?.ok_or_else(missing);
        }
        let document = self.read_rows()?;
        let Some(list) = &queue.sent else {
            return Ok(document);
        };
        let ids = SentIds::parse(&self.read_sent_list(list)?, list, &queue.fields.id);
        Ok(document.and_then(|document| Ok(document.without(&ids?))))
    }

    fn read_rows(&self) -> Result<Result<Document, Unreadable>> {
        let queue = self.queue;
        if self.path.is_dir() {
            return self.read_folder().map(Ok);
        }
        if let Some(bytes) = limit::QUEUE.read(&self.path)? {
            return Ok(Document::parse(&bytes, queue));
        }
        // Git does not track empty folders, so a fresh clone lacks the folder once its last post has been moved.
        if queue
            .move_to
            .as_ref()
            .is_some_and(|folder| self.root.join(folder).is_dir())
        {
            return Ok(Ok(Document::converted([], |source| {
                Content::parse(source, queue)
            })));
        }
        let message = if queue.path == Queue::default().path {
            "there is no queue here".into()
        } else {
            format!("the queue {} does not exist", self.path.display())
        };
        Err(Error::new(message)
            .hint("name it with `path` under [queue.NAME] in kittyclaw.toml, or with --file"))
    }

    fn read_sent_list(&self, list: &SentList) -> Result<Vec<u8>> {
        let bytes = limit::QUEUE
            .read(&self.root.join(&list.path))?
            .ok_or_else(|| missing_list(list))?;
        let needs_content = matches!(Format::of(&list.path), Format::Json | Format::Csv);
        if needs_content && decode(&bytes).is_ok_and(|text| text.trim().is_empty()) {
            let message = format!(
                "the list of sent ids, {}, is blank, as after a write that was cut off",
                list.path
            );
            return Err(Error::new(message).hint(
                "bring it back or, if nothing has been sent yet, give it an empty list or a header",
            ));
        }
        Ok(bytes)
    }

    /// Whether the files that the queue is read from include `path`, which starts at the worktree's root.
    pub fn has_file(&self, path: &str) -> bool {
        match self.parked_from {
            Some(commit) => !matches!(self.repo.objects().entry_at(commit, path), Ok(None)),
            None => self.root.join(path).exists(),
        }
    }

    /// Refuses to go on in a parked worktree, whose files are not the queue's.
    pub fn require_unparked(&self) -> Result<()> {
        let Some(parking) = self.repo.parking() else {
            return Ok(());
        };
        let message = format!(
            "this worktree is parked, and its {} is not the one on {}",
            self.queue.path, parking.left
        );
        let hint = format!(
            "change the queue in another worktree or clone, and post with `{}`",
            self.queue.command_line("send --push")
        );
        Err(Error::refused(Refusal::ReadOnly, message).hint(hint))
    }

    fn read_folder(&self) -> Result<Document> {
        let cannot = || format!("cannot read {}", self.path.display());
        let entries = fs::read_dir(&self.path)
            .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
            .context(cannot)?;
        let mut names: Vec<_> = entries
            .iter()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.retain(|name| folder::is_post(name) && self.path.join(name).is_file());
        names.sort();
        let mut rows = Vec::new();
        let mut size = 0;
        for name in names {
            let row = match limit::ROW.read(&self.path.join(&name)) {
                Ok(bytes) => folder::row(&name, &bytes.unwrap_or_default(), self.queue),
                Err(error) => Converted {
                    line: 1,
                    file: Some(name),
                    json: Err(error.message),
                },
            };
            size += row.json.as_ref().map_or(0, String::len);
            limit::QUEUE
                .check(size as u64)
                .map_err(|error| error.within(&self.queue.path))?;
            rows.push(row);
        }
        Ok(Document::converted(rows, |source| {
            Content::parse(source, self.queue)
        }))
    }

    /// Reads and parses the queue, which must exist.
    pub fn read(&self) -> Result<Document> {
        self.try_read()?
            .map_err(|unreadable| unreadable.error(self.queue))
    }

    /// Reads the queue, or returns an empty document if the file does not exist yet, as before the first `queue add`.
    pub fn read_or_empty(&self) -> Result<Document> {
        if self.path.exists() {
            self.read()
        } else {
            Document::parse(b"", self.queue).map_err(|unreadable| unreadable.error(self.queue))
        }
    }

    /// Takes the lock on queue files. The caller must hold it from before reading the file until after replacing it.
    pub fn lock(&self) -> Result<Lock> {
        let lock = Lock::acquire(
            &Journal::of(self.repo).beside(&LockFile::queues()),
            self.repo.sharing(),
        )?;
        disk::sweep(&self.path);
        disk::sweep(&self.displaced_path());
        Ok(lock)
    }

    /// Removes, marks or moves every row that has a receipt. Returns whether any file in the worktree was changed.
    pub fn retire(&self, state: &QueueState<'_>) -> Result<bool> {
        self.require_unparked()?;
        let writes = retire::writes(state, &mut |path| limit::QUEUE.read(&self.root.join(path)))?;
        if !writes.is_empty() {
            self.check_writable(state.document)?;
        }
        for (path, bytes) in &writes {
            let path = self.root.join(path);
            match bytes {
                Some(bytes) => replace(&path, bytes)?,
                None => fs::remove_file(&path)
                    .context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(!writes.is_empty())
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
        if let Some(why) = document.why_read_only(self.queue) {
            return refuse(why.into());
        }
        document.require_exact(self.queue)?;
        if self.path.is_dir() {
            return Ok(());
        }
        disk::try_replacing(&self.path).or_else(|cause| refuse(cause.to_string()))
    }

    /// Replaces the file atomically.
    pub fn write(&self, document: &Document) -> Result<()> {
        replace(&self.path, &document.bytes())
    }

    /// The path of the file of displaced posts, such as `stock.timely.jsonl` for `stock.jsonl`.
    pub fn displaced_path(&self) -> PathBuf {
        self.root.join(self.queue.displaced_path())
    }

    /// The text of the file of displaced posts; empty if there is none.
    pub fn read_displaced(&self) -> Result<String> {
        let path = self.displaced_path();
        let bytes = limit::QUEUE.read(&path)?.unwrap_or_default();
        decode(&bytes)
            .map(Into::into)
            .map_err(|line| Error::new(format!("{}:{line}: {NOT_UTF8}", path.display())))
    }

    /// Replaces the file of displaced posts atomically.
    pub fn write_displaced(&self, text: &str) -> Result<()> {
        disk::replace(&self.displaced_path(), text.as_bytes(), None)
    }

    /// A warning if the upstream branch has changed the queue since its merge base with HEAD.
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

/// The error for a list of sent ids that does not exist. Taking it for an empty one would offer every row again.
fn missing_list(list: &SentList) -> Error {
    Error::new(format!(
        "the list of sent ids, {}, does not exist",
        list.path
    ))
    .hint("if nothing has been sent yet, create it empty, but with `[]` in JSON or a header in CSV")
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = crate::sys::path::parent(path);
    fs::create_dir_all(folder).context(|| format!("cannot create {}", folder.display()))?;
    disk::replace(path, bytes, None)
}
