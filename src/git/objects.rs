//! Reading commits, trees and blobs.

pub use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use gix::objs::tree::EntryMode;
use gix::objs::{CommitRef, Find, FindHeader, TreeRefIter};

use super::filters::{self, Filters};
use super::program::Git;
use crate::error::{Context, Error, Result};
use crate::sys::limit::Limit;
use crate::time::Instant;

/// The size in bytes of the pack cache. As measured on long histories, deltas are resolved repeatedly without a cache,
/// and a larger cache is slower.
const PACK_CACHE: usize = 8 << 20;
const MOST_LINKS: usize = 8;

/// The parts of a commit that a walk needs.
#[derive(Debug, Clone)]
pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// The committer's time.
    pub time: Instant,
    /// The author's time, which a rebase or a cherry-pick keeps.
    pub authored: Instant,
}

/// What a tree holds under one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TreeEntry {
    pub(super) mode: EntryMode,
    pub(super) id: ObjectId,
}

impl From<CommitRef<'_>> for Commit {
    fn from(commit: CommitRef<'_>) -> Self {
        Self {
            tree: commit.tree(),
            parents: commit.parents().collect(),
            time: Instant::from_unix(commit.committer().map_or(0, |it| it.seconds())),
            authored: Instant::from_unix(commit.author().map_or(0, |it| it.seconds())),
        }
    }
}

impl From<gix::objs::tree::EntryRef<'_>> for TreeEntry {
    fn from(entry: gix::objs::tree::EntryRef<'_>) -> Self {
        Self {
            mode: entry.mode,
            id: entry.oid.to_owned(),
        }
    }
}

/// A file's blob, or the names and blobs of the files that lie directly in a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node {
    File(ObjectId),
    Folder(Vec<(String, ObjectId)>),
}

/// One thread's handle on the object database.
pub struct Objects {
    gix: gix::Repository,
    git: Git,
    buffer: Vec<u8>,
    filters: Option<Filters>,
    /// A cache of the last path lookup: the path, the tree at each depth, and the result.
    trail: Trail,
}

#[derive(Default)]
struct Trail {
    path: BString,
    trees: Vec<ObjectId>,
    found: Option<TreeEntry>,
}

impl Objects {
    /// Whether a file that has been read went through a filter.
    pub fn has_met_filter(&self) -> bool {
        self.filters.as_ref().is_some_and(Filters::has_found_one)
    }

    pub(super) fn new(mut gix: gix::Repository, git: Git) -> Self {
        gix.objects.set_pack_cache(|| {
            Box::new(gix::odb::pack::cache::lru::MemoryCappedHashmap::new(
                PACK_CACHE,
            ))
        });
        Self {
            filters: Filters::of(&gix, &git),
            gix,
            git,
            buffer: Vec::new(),
            trail: Trail::default(),
        }
    }

    pub(super) fn read(&mut self, id: ObjectId, kind: &str) -> Result<&[u8]> {
        let cannot = || format!("cannot read git object {id}");
        match self
            .gix
            .objects
            .try_find(&id, &mut self.buffer)
            .context(cannot)?
            .map(|object| object.data.len())
        {
            Some(len) => self.buffer.truncate(len),
            // A partial clone lacks old objects, and the `git` program fetches them on demand.
            None => {
                self.buffer = self
                    .git
                    .command(&["cat-file", kind, &id.to_string()])
                    .output()
                    .map_err(|e| e.within(cannot()))?
            }
        }
        Ok(&self.buffer)
    }

    /// The blob's bytes. The inner error means that the blob exceeds `limit`, and the outer error that the repository
    /// cannot be read.
    fn blob(&mut self, id: ObjectId, limit: Limit) -> Result<Result<&[u8]>> {
        let header = self
            .gix
            .objects
            .try_header(&id)
            .context(|| format!("cannot read git object {id}"))?;
        if let Some(Err(too_large)) = header.map(|header| limit.check(header.size)) {
            return Ok(Err(too_large));
        }
        let bytes = self.read(id, "blob")?;
        Ok(limit.check(bytes.len() as u64).map(|()| bytes))
    }

    /// The blob as a checkout would write it at `path`, with the path's filter applied if it has one. The inner error
    /// means that the content exceeds `limit`.
    pub fn content(&mut self, id: ObjectId, path: &str, limit: Limit) -> Result<Result<&[u8]>> {
        let filtered = self
            .filters
            .as_mut()
            .map(|filters| filters.apply(id, path))
            .transpose()?;
        let bytes = match filtered.flatten() {
            Some(bytes) => {
                self.buffer = bytes;
                limit
                    .check(self.buffer.len() as u64)
                    .map(|()| &self.buffer[..])
            }
            None => self.blob(id, limit)?,
        };
        match bytes
            .as_ref()
            .ok()
            .and_then(|bytes| filters::unfiltered(bytes))
        {
            Some(cause) => Err(Error::new(format!("cannot read {path}: {cause}"))),
            None => Ok(bytes),
        }
    }

    /// Looks up the filters of `paths` in one git call, so that [`Self::content`] does not need a lookup for each path.
    pub fn expect(&mut self, paths: impl Iterator<Item = String>) {
        if let Some(filters) = &mut self.filters {
            filters.learn(paths);
        }
    }

    fn parse_commit(&mut self, id: ObjectId) -> Result<CommitRef<'_>> {
        CommitRef::from_bytes(self.read(id, "commit")?, id.kind())
            .context(|| format!("cannot parse commit {id}"))
    }

    /// Reads one commit.
    pub fn commit(&mut self, id: ObjectId) -> Result<Commit> {
        Ok(self.parse_commit(id)?.into())
    }

    /// As [`Self::commit`], but `None` if the clone lacks it. Nothing is fetched, even in a partial clone.
    pub(super) fn find_commit(&mut self, id: ObjectId) -> Result<Option<Commit>> {
        let cannot = || format!("cannot read commit {id}");
        let Some(object) = self
            .gix
            .objects
            .try_find(&id, &mut self.buffer)
            .context(cannot)?
        else {
            return Ok(None);
        };
        Ok(Some(
            CommitRef::from_bytes(object.data, id.kind())
                .context(cannot)?
                .into(),
        ))
    }

    /// The bytes of a tree. A repository need not store the empty one.
    pub(super) fn tree(&mut self, id: ObjectId) -> Result<&[u8]> {
        if id.is_empty_tree() {
            Ok(&[])
        } else {
            self.read(id, "tree")
        }
    }

    /// The first line of a commit's message.
    pub fn subject(&mut self, id: ObjectId) -> Result<String> {
        Ok(self
            .parse_commit(id)?
            .message_summary()
            .to_str_lossy()
            .into_owned())
    }

    /// A commit's whole message.
    pub(super) fn message(&mut self, id: ObjectId) -> Result<String> {
        Ok(self.parse_commit(id)?.message.to_str_lossy().into_owned())
    }

    /// The blob at `path` in `commit`, following symbolic links within the repository.
    pub fn file(&mut self, commit: ObjectId, path: &str) -> Result<Option<ObjectId>> {
        Ok(self
            .entry_at(commit, path)?
            .filter(|entry| entry.mode.is_blob())
            .map(|entry| entry.id))
    }

    /// What `commit` holds at `path`, following symbolic links within the repository.
    pub fn entry_at(&mut self, commit: ObjectId, path: &str) -> Result<Option<TreeEntry>> {
        let tree = self.commit(commit)?.tree;
        self.follow(path, |objects, path| objects.entry(tree, path.into()))
    }

    /// The file or folder at `path` in `commit`.
    pub fn node(&mut self, commit: ObjectId, path: &str) -> Result<Option<Node>> {
        self.entry_at(commit, path)?
            .map_or(Ok(None), |entry| self.node_of(entry))
    }

    /// The file or folder that `entry` refers to; `None` for a symbolic link or a submodule.
    pub fn node_of(&mut self, entry: TreeEntry) -> Result<Option<Node>> {
        if !entry.mode.is_tree() {
            return Ok(entry.mode.is_blob().then_some(Node::File(entry.id)));
        }
        let files = self
            .children(entry.id)?
            .filter(|(_, child)| child.mode.is_blob());
        Ok(Some(Node::Folder(
            files
                .map(|(name, child)| (name.to_string(), child.id))
                .collect(),
        )))
    }

    /// Looks up `path` with `find`, following symbolic links until the entry is not a link.
    pub(super) fn follow(
        &mut self,
        path: &str,
        find: impl Fn(&mut Self, &str) -> Result<Option<TreeEntry>>,
    ) -> Result<Option<TreeEntry>> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let entry = find(self, &path)?;
            let Some(link) = entry.filter(|entry| entry.mode.is_link()) else {
                return Ok(entry);
            };
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let target = self.read(link.id, "blob")?.to_str_lossy();
            let inside = (!target.starts_with('/'))
                .then(|| tree_path(&format!("{folder}/{target}")))
                .flatten();
            path = inside.ok_or_else(|| {
                Error::new(format!("{path} is a link that leaves the repository"))
            })?;
        }
        Err(Error::new(format!("{path} is a loop of links")))
    }

    /// The entry at `path` in the tree `root`. The lookup stops at the first subtree that it shares with the previous
    /// lookup, and reuses that result. Between neighbouring commits, the topmost subtree is nearly always shared.
    pub(super) fn entry(&mut self, root: ObjectId, path: &BStr) -> Result<Option<TreeEntry>> {
        let mut trail = std::mem::take(&mut self.trail);
        if trail.path != path {
            trail = Trail {
                path: path.into(),
                ..Trail::default()
            };
        }
        let mut found = Some(TreeEntry {
            mode: gix::objs::tree::EntryKind::Tree.into(),
            id: root,
        });
        for (depth, name) in path.split_str("/").enumerate() {
            let Some(tree) = found
                .filter(|entry| entry.mode.is_tree())
                .map(|entry| entry.id)
            else {
                trail.trees.truncate(depth);
                found = None;
                break;
            };
            match trail.trees.get_mut(depth) {
                Some(met) if *met == tree => {
                    found = trail.found;
                    break;
                }
                Some(met) => *met = tree,
                None => trail.trees.push(tree),
            }
            found = self
                .children(tree)?
                .find(|(child, _)| *child == name)
                .map(|(_, entry)| entry);
        }
        self.trail = Trail { found, ..trail };
        Ok(found)
    }

    fn children(&mut self, tree: ObjectId) -> Result<impl Iterator<Item = (&BStr, TreeEntry)>> {
        let bytes = self.tree(tree)?;
        let entries = TreeRefIter::from_bytes(bytes, tree.kind()).map_while(Result::ok);
        Ok(entries.map(|entry| (entry.filename, entry.into())))
    }

    /// The files under `old` whose paths are gone from `new`.
    pub(super) fn removed(
        &mut self,
        old: ObjectId,
        new: Option<ObjectId>,
    ) -> Result<Vec<(BString, TreeEntry)>> {
        let mut removed = Vec::new();
        let mut folders = vec![(BString::default(), old, new)];
        while let Some((prefix, old, new)) = folders.pop() {
            let mut owned = |tree| -> Result<foldhash::HashMap<BString, TreeEntry>> {
                Ok(self
                    .children(tree)?
                    .map(|(name, entry)| (name.to_owned(), entry))
                    .collect())
            };
            let kept = new.map(&mut owned).transpose()?.unwrap_or_default();
            for (name, entry) in owned(old)? {
                let now = kept
                    .get(&name)
                    .filter(|now| now.mode.is_tree() == entry.mode.is_tree());
                let path = BString::from([prefix.as_slice(), &name].concat());
                if entry.mode.is_tree() && now != Some(&entry) {
                    folders.push((
                        [path.as_slice(), b"/"].concat().into(),
                        entry.id,
                        now.map(|now| now.id),
                    ));
                } else if entry.mode.is_blob() && now.is_none() {
                    removed.push((path, entry));
                }
            }
        }
        removed.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(removed)
    }
}

/// Whether `text` could be a commit id, either full or abbreviated to git's usual seven digits or more.
pub fn looks_like_id(text: &str) -> bool {
    text.len() >= 7 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// `path` normalised as in a git tree, without `.` or `..`; `None` if the path is the root or climbs above it.
pub fn tree_path(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    (!names.is_empty()).then(|| names.join("/"))
}
