//! What is in the worktree: its branch and its changes.

use std::ffi::OsStr;

use super::Repo;
use crate::error::Result;

impl Repo {
    /// The branch that is checked out or, on a detached HEAD, each local or remote one whose tip that is.
    pub fn branches_here(&self) -> Result<Vec<String>> {
        if let Some(branch) = self.branch()? {
            return Ok(vec![branch]);
        }
        let listing = self.git.output(&[
            "for-each-ref",
            "--points-at=HEAD",
            "--format=%(refname)",
            "refs/heads",
            "refs/remotes",
        ])?;
        let name = |full: &str| {
            let remote = || {
                Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1)
                    .filter(|name| *name != "HEAD")
            };
            full.strip_prefix("refs/heads/")
                .or_else(remote)
                .map(String::from)
        };
        Ok(String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(name)
            .collect())
    }

    /// The tracked files that differ from HEAD, in the index or in the worktree.
    pub fn changed_files(&self) -> Result<Vec<String>> {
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

    /// The entries that git prints of the worktree under `-z`. A bare repository has none.
    fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let Some(root) = self.worktree() else {
            return Ok(Vec::new());
        };
        let mut words = vec![OsStr::new("--work-tree"), root.as_os_str()];
        words.extend(arguments.iter().map(OsStr::new));
        let listing = self.git.output(&words)?;
        Ok(String::from_utf8_lossy(&listing)
            .split_terminator('\0')
            .map(String::from)
            .collect())
    }
}
