//! The tracked files that differ from HEAD, and which of those differences are someone's edits.
//!
//! A build may rewrite tracked files, and a posting job rewrites its queue. Neither makes a deploy dirty. What a run has
//! left is noted in the worktree's own git directory; without that note, it counts as an edit.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Workspace;
use crate::config::{Config, Queue};
use crate::error::Result;
use crate::git::Paths;
use crate::sys::{digest, disk};

/// A digest of each file's contents, by its path.
type Digests = BTreeMap<String, String>;

/// The tracked files that differ from HEAD.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    edits: Digests,
    /// The files that a run in this worktree has changed, and that nobody has touched since.
    leftovers: Digests,
    pub queue_files: Vec<String>,
}

impl Changes {
    /// The files in `paths` that someone has edited.
    pub fn edits_in(&self, paths: &Paths) -> Vec<String> {
        self.edits
            .keys()
            .filter(|path| paths.contains(path.as_bytes()))
            .cloned()
            .collect()
    }

    /// A digest of the edits in `paths`; `None` if there are none.
    pub fn digest_in(&self, paths: &Paths) -> Option<String> {
        let edits = Vec::from_iter(
            self.edits
                .iter()
                .filter(|(path, _)| paths.contains(path.as_bytes())),
        );
        (!edits.is_empty()).then(|| digest::short(&serde_json::json!(edits).to_string()))
    }

    pub fn leftovers(&self) -> Vec<String> {
        self.leftovers.keys().cloned().collect()
    }
}

/// The files and folders that a send or the planner rewrites. A send only adds files to `move_to`, so a change to a
/// tracked file there is someone's edit.
pub(crate) fn queue_files(config: &Config) -> Vec<String> {
    let files_of = |queue: &Queue| {
        let mut files = vec![queue.path.clone(), queue.displaced_path()];
        files.extend(queue.sent.as_ref().map(|list| list.path.clone()));
        files
    };
    if config.queues.is_empty() {
        return files_of(&Queue::default());
    }
    config.queues.values().flat_map(files_of).collect()
}

impl Workspace {
    /// The worktree's changes as they are now.
    pub(crate) fn changes(&self) -> Result<Changes> {
        let mut changes = Changes::default();
        let changed = self.repo.changed_files()?;
        if changed.is_empty() {
            return Ok(changes);
        }
        let root = self.repo.require_worktree()?;
        let queues = Paths::literal(&queue_files(self.policy().rules()));
        let left = self.noted_leftovers();
        let is_moving = self.repo.has_unfinished_checkout();
        for path in changed {
            if queues.contains(path.as_bytes()) {
                changes.queue_files.push(path);
                continue;
            }
            // A submodule that a failed move has left behind is nobody's edit, and the next run updates it.
            if is_moving && root.join(&path).is_dir() {
                continue;
            }
            let digest = digest_of(&root.join(&path));
            match digest {
                Some(digest) if left.get(&path) == Some(&digest) => {
                    changes.leftovers.insert(path, digest)
                }
                _ => changes.edits.insert(path, digest.unwrap_or_default()),
            };
        }
        Ok(changes)
    }

    /// The changes that a run would deploy, since it first updates the submodules that an earlier one left behind. If
    /// git cannot list the changes it cannot switch either, so none is lost.
    pub(crate) fn changes_for_run(&self) -> Changes {
        let mut changes = self.changes().unwrap_or_default();
        if !changes.edits.is_empty() {
            for path in self.repo.stranded_submodules() {
                changes.edits.remove(&path);
            }
        }
        changes
    }

    /// As [`Self::changes_for_run`], as they were when a view first asked for them.
    pub(crate) fn changes_once(&self) -> Arc<Changes> {
        self.changes
            .get_or_init(|| Arc::new(self.changes_for_run()))
            .clone()
    }

    /// Notes what a run has left in tracked files, given the changes `before` it, and returns the changes now.
    pub(crate) fn note_leftovers(&self, before: &Changes) -> Changes {
        let mut now = self.changes().unwrap_or_default();
        let is_new = |path: &String, digest: &mut String| {
            !before.edits.contains_key(path) && !digest.is_empty()
        };
        let left = Vec::from_iter(now.edits.extract_if(.., is_new));
        now.leftovers.extend(left);
        if now.leftovers != self.noted_leftovers() {
            let text = serde_json::json!(now.leftovers).to_string();
            let _ = disk::keep(
                &self.leftovers_note(),
                text.as_bytes(),
                self.journal.sharing,
            );
        }
        now
    }

    fn noted_leftovers(&self) -> Digests {
        let text = fs::read(self.leftovers_note()).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    fn leftovers_note(&self) -> PathBuf {
        self.repo.own_git_dir().join("kittyclaw-leftovers")
    }
}

/// A digest of a file or a link, or of its absence. A submodule has none, nor has a file that cannot be read.
fn digest_of(file: &Path) -> Option<String> {
    let bytes = match file.symlink_metadata() {
        Err(_) => return Some("gone".into()),
        Ok(kind) if kind.is_symlink() => fs::read_link(file).ok()?.into_os_string().into_vec(),
        Ok(_) => fs::read(file).ok()?,
    };
    Some(digest::sha256_hex(&bytes))
}
