//! Finds the commits that changed a queue, and reads the queue as it was in each commit.

use foldhash::{HashMap, HashSet};

use crate::config::Queue;
use crate::error::Result;
use crate::git::{Node, ObjectId, Objects, Repo, TreeEntry};
use crate::queue::file::row::Content;
use crate::queue::file::sent_list::SentIds;
use crate::queue::format::{Converted, folder};
use crate::queue::past::cache;
use crate::queue::{Document, Unreadable};
use crate::sys::limit;
use crate::time::Instant;

/// The most rows that a reader keeps between versions. The cache holds a second copy of each row's text.
const MOST_CACHED_ROWS: usize = 100_000;

/// A commit that changed the queue, or its list of sent ids.
#[derive(Debug, Clone, Copy)]
pub struct Revision {
    pub commit: ObjectId,
    pub time: Instant,
    /// The queue's tree entry after the commit. `None` if the commit deleted the queue.
    rows: Option<TreeEntry>,
    /// The commit's only parent, and the queue's tree entry in that parent.
    parent: Option<(ObjectId, TreeEntry)>,
}

/// The commits that changed a queue.
#[derive(Debug, Default)]
pub struct Revisions {
    /// The commits, oldest first.
    pub all: Vec<Revision>,
    /// Whether the start of the history is missing because the clone is shallow.
    pub truncated: bool,
}

/// The newest `most` commits up to `tip` that changed the queue. `progress` is called for each commit walked.
pub fn revisions(
    repo: &Repo,
    queue: &Queue,
    tip: ObjectId,
    most: usize,
    progress: impl Fn(),
) -> Result<Revisions> {
    let changes_to = |path| match most {
        usize::MAX => cache::file_history(repo, tip, path, &progress),
        _ => repo.file_history(tip, path, most, None, &progress),
    };
    let log = changes_to(&queue.path)?;
    let of_rows = log.changes.iter().map(|change| Revision {
        commit: change.commit,
        time: change.time,
        rows: change.entry,
        parent: change.parent,
    });
    let mut all: Vec<_> = of_rows.rev().collect();
    if let Some(list) = &queue.sent {
        let known = HashSet::from_iter(all.iter().map(|revision| revision.commit));
        let mut objects = repo.objects();
        for change in changes_to(&list.path)?.changes.iter().rev() {
            let rows = objects.entry_at(change.commit, &queue.path)?;
            if let Some(entry) = rows
                && !known.contains(&change.commit)
            {
                let parent = <[_; 1]>::try_from(objects.commit(change.commit)?.parents)
                    .ok()
                    .map(|[parent]| (parent, entry));
                all.push(Revision {
                    commit: change.commit,
                    time: change.time,
                    rows,
                    parent,
                });
            }
        }
    }
    all.sort_by_key(|revision| revision.time);
    all.drain(..all.len().saturating_sub(most));
    Ok(Revisions {
        all,
        truncated: log.truncated,
    })
}

/// Reads versions of one queue from git. Parsed rows are cached, because most rows do not change between versions.
pub struct VersionReader {
    pub objects: Objects,
    pub queue: Queue,
    rows: HashMap<Box<str>, Content>,
    files: HashMap<(String, ObjectId), Converted>,
}

/// A version of a queue: `None` if it does not exist, and an error if it cannot be read.
pub type ReadVersion = Option<Result<Document, Unreadable>>;

impl VersionReader {
    /// A reader that has read nothing yet.
    pub fn new(repo: &Repo, queue: &Queue) -> Self {
        Self {
            objects: repo.objects(),
            queue: queue.clone(),
            rows: HashMap::default(),
            files: HashMap::default(),
        }
    }

    /// The queue in `commit`.
    pub fn at(&mut self, commit: ObjectId) -> Result<ReadVersion> {
        let node = self.objects.node(commit, &self.queue.path)?;
        self.read_in(commit, node)
    }

    /// The queue after `revision`.
    pub fn after(&mut self, revision: &Revision) -> Result<ReadVersion> {
        let node = revision
            .rows
            .map(|entry| self.objects.node_of(entry))
            .transpose()?;
        self.read_in(revision.commit, node.flatten())
    }

    /// The queue before `revision`. `None` if the queue did not exist then, or if the commit is a merge.
    pub fn before(&mut self, revision: &Revision) -> Result<ReadVersion> {
        let Some((parent, entry)) = revision.parent else {
            return Ok(None);
        };
        let node = self.objects.node_of(entry)?;
        self.read_in(parent, node)
    }

    fn read_in(&mut self, commit: ObjectId, node: Option<Node>) -> Result<ReadVersion> {
        let sent = self
            .queue
            .sent
            .as_ref()
            .map(|list| self.objects.file(commit, &list.path))
            .transpose()?;
        node.map(|node| self.read(&node, sent.flatten()))
            .transpose()
    }

    /// The queue whose rows are in `node`, and whose list of sent ids is the blob `sent`.
    pub fn read(
        &mut self,
        node: &Node,
        sent: Option<ObjectId>,
    ) -> Result<Result<Document, Unreadable>> {
        let Self {
            objects,
            queue,
            rows,
            files,
        } = self;
        let read = |source: &str| match rows.get(source) {
            Some(content) => content.clone(),
            None if rows.len() >= MOST_CACHED_ROWS => Content::parse(source, queue),
            None => rows
                .entry(source.into())
                .or_insert(Content::parse(source, queue))
                .clone(),
        };
        let document = match node {
            Node::File(blob) => objects
                .content(*blob, &queue.path, limit::QUEUE)?
                .map_err(Unreadable::from)
                .and_then(|bytes| Document::parse_with(bytes, queue, read)),
            Node::Folder(entries) => {
                let mut known = std::mem::take(files);
                let mut converted = Vec::new();
                let mut size = 0;
                let path_of = |name: &str| format!("{}/{name}", queue.path);
                objects.expect(entries.iter().map(|(name, _)| path_of(name)));
                for key @ (name, blob) in entries.iter().filter(|(name, _)| folder::is_post(name)) {
                    let row = match known.remove(key) {
                        Some(row) => row,
                        None => match objects.content(*blob, &path_of(name), limit::ROW)? {
                            Ok(bytes) => folder::row(name, bytes, queue),
                            Err(error) => Converted {
                                line: 1,
                                file: Some(name.clone()),
                                json: Err(error.message),
                            },
                        },
                    };
                    size += row.json.as_ref().map_or(0, String::len);
                    if let Err(error) = limit::QUEUE.check(size as u64) {
                        return Ok(Err(error.into()));
                    }
                    files.insert(key.clone(), row.clone());
                    converted.push(row);
                }
                Ok(Document::converted(converted, read))
            }
        };
        if rows.len() > 1024 + 4 * document.as_ref().map_or(0, |document| document.rows.len()) {
            rows.clear();
        }
        let Some((blob, list)) = sent.zip(queue.sent.as_ref()) else {
            return Ok(document);
        };
        let ids = objects
            .content(blob, &list.path, limit::QUEUE)?
            .map_err(Unreadable::from)
            .and_then(|bytes| SentIds::parse(bytes, list, &queue.fields.id));
        Ok(document.and_then(|document| Ok(document.without(&ids?))))
    }
}
