//! The journal: one append-only, hash-chained file for all of a repository's worktrees.

mod append;
mod checkpoint;
mod envelope;
mod line;
mod repair;
mod replay;
mod scan;
mod snapshot;
pub mod sync;
#[cfg(test)]
mod tests;
mod verify;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub use append::{Draft, Writer};
pub use scan::Place;
pub use snapshot::{Snapshot, Stored};

use crate::git::Repo;
use crate::sys;
use crate::sys::disk::Replacement;
use crate::sys::sharing::Sharing;
use crate::time::Clock;

#[derive(Debug, Clone)]
pub struct Journal {
    path: PathBuf,
    pub sharing: Sharing,
    pub clock: Clock,
}

impl Journal {
    pub fn of(repo: &Repo, clock: Clock) -> Self {
        // A relative override starts at the common directory, or it would split the journal by worktree.
        let path = match sys::env("KITTYCLAW_JOURNAL") {
            Some(path) => repo.common_dir().join(path),
            None => repo.data_dir().join("journal.jsonl"),
        };
        Self {
            path: canonical(&path),
            sharing: repo.sharing(),
            clock,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A lock, log, quarantine or cache of this journal's.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        self.path.with_added_extension(suffix)
    }

    /// For a file that nothing depends on: it is not synced, and a failure is not reported.
    pub fn save_cache(&self, path: &Path, bytes: &[u8]) {
        let _ = (self.sharing.create_dir(sys::disk::parent(path)))
            .and_then(|()| Replacement::of(path, self.sharing))
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.rename()));
    }
}

/// The JSON that [`Journal::save_cache`] left, unless it is missing or unreadable.
pub fn load_cache<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Resolves as much of `path` as exists, so that every spelling of it takes the same lock.
fn canonical(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|error| {
        let dangling = fs::read_link(path)
            .ok()
            .filter(|_| error.kind() == std::io::ErrorKind::NotFound);
        match (path.parent(), path.file_name(), dangling) {
            (Some(parent), _, Some(target)) => canonical(&parent.join(target)),
            (Some(parent), Some(name), None) => canonical(parent).join(name),
            (Some(parent), None, None) => sys::disk::parent(&canonical(parent)).to_owned(),
            (None, ..) => path.to_owned(),
        }
    })
}
