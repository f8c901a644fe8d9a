//! The contents and the parents of the commit that is being made.

use gix::index::entry::{Flags, Stage};

use super::objects::TreeEntry;
use super::{Node, ObjectId, Objects, Repo};
use crate::error::{Context, Error, Result};

/// The index: what the next commit would hold.
pub struct Staged(gix::worktree::Index);

impl Repo {
    /// The index that git is using for this commit. Under `commit -a`, git uses a temporary index.
    pub fn staged(&self) -> Result<Staged> {
        self.gix
            .index_or_empty()
            .map(Staged)
            .context(|| "cannot read git's index")
    }

    /// The parents of the next commit: HEAD and, in a merge, the commits being merged.
    pub fn next_parents(&self) -> Result<Vec<ObjectId>> {
        let merge_head =
            std::fs::read_to_string(self.gix.git_dir().join("MERGE_HEAD")).unwrap_or_default();
        // A clean merge runs its hook before it writes MERGE_HEAD, but it exports GITHEAD_<id>.
        let exported = std::env::vars_os()
            .filter_map(|(name, _)| name.to_str()?.strip_prefix("GITHEAD_")?.parse().ok());
        let merged = merge_head
            .lines()
            .filter_map(|line| line.parse().ok())
            .chain(exported);
        Ok(self
            .head()?
            .into_iter()
            .chain(merged.filter(|id| self.has(*id)))
            .collect())
    }
}

impl Staged {
    /// The path of every tracked file.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0
            .entries()
            .iter()
            .map(|entry| entry.path(&self.0).to_string())
    }

    /// The blob that is staged at `path`, following symbolic links within the repository.
    pub fn file(&self, objects: &mut Objects, path: &str) -> Result<Option<ObjectId>> {
        let entry = objects.follow(path, |objects, path| self.entry(objects, path))?;
        Ok(entry
            .filter(|entry| entry.mode.is_blob())
            .map(|entry| entry.id))
    }

    /// The file or folder that is staged at `path`.
    pub fn node(&self, objects: &mut Objects, path: &str) -> Result<Option<Node>> {
        if let Some(entry) = objects.follow(path, |objects, path| self.entry(objects, path))? {
            return objects.node_of(entry);
        }
        let folder = format!("{path}/");
        let mut files = Vec::new();
        for entry in self
            .0
            .prefixed_entries(folder.as_str().into())
            .unwrap_or_default()
        {
            let path = entry.path(&self.0).to_string();
            match &path[folder.len()..] {
                // A sparse index holds the whole folder as one entry.
                "" => {
                    return objects.node_of(TreeEntry {
                        mode: gix::objs::tree::EntryKind::Tree.into(),
                        id: entry.id,
                    });
                }
                name if !name.contains('/') => {
                    files.extend(self.file(objects, &path)?.map(|blob| (name.into(), blob)))
                }
                _ => {}
            }
        }
        Ok((!files.is_empty()).then_some(Node::Folder(files)))
    }

    fn entry(&self, objects: &mut Objects, path: &str) -> Result<Option<TreeEntry>> {
        if let Some(range) = self.0.entry_range(path.into()) {
            let entry = &self.0.entries()[range.start];
            if entry.stage() != Stage::Unconflicted {
                return Err(
                    Error::new(format!("{path} has an unresolved merge conflict"))
                        .hint("resolve it, then `git add` the file"),
                );
            }
            // `git add -N` leaves a placeholder, which the commit will not have.
            if entry.flags.contains(Flags::INTENT_TO_ADD) {
                return Ok(None);
            }
            let mode = entry.mode.to_tree_entry_mode();
            return Ok(mode.map(|mode| TreeEntry { mode, id: entry.id }));
        }
        // Outside a sparse index's cone, a whole folder is one entry, which names a tree.
        for (slash, _) in path.match_indices('/') {
            let (folder, rest) = path.split_at(slash + 1);
            if let Some(entry) = self
                .0
                .entry_by_path(folder.into())
                .filter(|entry| entry.mode.is_sparse())
            {
                return objects.entry(entry.id, rest.into());
            }
        }
        Ok(None)
    }
}
