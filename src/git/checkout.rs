//! The state of the worktree: its changed files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use gix::index::entry::{Flags, Stat, stat};

use super::{ObjectId, Repo};
use crate::error::Result;

impl Repo {
    /// Whether the index alone shows that no tracked file differs from HEAD. This check spares most receipts the cost
    /// of starting git.
    fn is_plainly_clean(&self) -> Option<bool> {
        let root = self.worktree()?;
        let tree = self.gix.head_tree_id().ok()?;
        let index = self.gix.index_or_empty().ok()?;
        let has_tree = index
            .tree()
            .is_some_and(|cached| cached.num_entries.is_some() && cached.id == tree);
        let options = stat::Options {
            use_nsec: true,
            ..Default::default()
        };
        let is_untouched = |entry: &gix::index::Entry| {
            let path = root.join(OsStr::from_bytes(entry.path(&index)));
            let now = gix::index::fs::Metadata::from_path_no_follow(&path)
                .ok()
                .and_then(|it| Stat::from_fs(&it).ok());
            entry.flags.contains(Flags::SKIP_WORKTREE)
                || !entry.mode.is_submodule()
                    && !entry.stat.is_racy(index.timestamp(), options)
                    && now.is_some_and(|now| entry.stat.matches(&now, options))
        };
        Some(
            (has_tree || tree.is_empty_tree() && index.entries().is_empty())
                && index.entries().iter().all(is_untouched),
        )
    }

    /// The tracked files that differ from HEAD, in the index or in the worktree.
    pub fn changed_files(&self) -> Result<Vec<String>> {
        if self.is_plainly_clean() == Some(true) {
            return Ok(Vec::new());
        }
        let entries = self.list(&[
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=no",
            "--no-renames",
        ])?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.get(3..)?.to_owned()))
            .collect())
    }

    /// Runs git on the worktree, and splits its `-z` output into entries. A bare repository has no entries.
    fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let Some(root) = self.worktree() else {
            return Ok(Vec::new());
        };
        let listing = self
            .git
            .command(&["--work-tree"])
            .arg(root)
            .args(arguments)
            .output()?;
        Ok(String::from_utf8_lossy(&listing)
            .split_terminator('\0')
            .map(String::from)
            .collect())
    }
}

/// The time of the last commit to `file` in the worktree at `root`; `None` if the file differs from HEAD's. `parked_from`
/// is the commit that a parked worktree reads its config from.
pub fn committed_at(
    root: &std::path::Path,
    file: &str,
    parked_from: Option<ObjectId>,
) -> Option<crate::time::Instant> {
    let git = super::program::Git::at(root);
    if parked_from.is_none() {
        git.command(&["--no-optional-locks", "status", "--porcelain", "--", file])
            .answer()
            .ok()?
            .filter(String::is_empty)?;
    }
    let seconds = git
        .command(&[
            "log",
            "-1",
            "--first-parent",
            "--no-show-signature",
            "--format=%ct",
        ])
        .args(parked_from.map(|id| id.to_string()))
        .args(["--", file])
        .answer()
        .ok()??;
    seconds.parse().ok().map(crate::time::Instant::from_unix)
}
