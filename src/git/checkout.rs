//! What a deploy's guards ask of the worktree: its branch, and its changes.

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
        let Some(root) = self.worktree() else {
            return Ok(Vec::new());
        };
        let place = [std::ffi::OsStr::new("--work-tree"), root.as_os_str()];
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=no",
            "--no-renames",
        ]
        .map(std::ffi::OsStr::new);
        let listing = self.git.output(&[&place[..], &status].concat())?;
        Ok(String::from_utf8_lossy(&listing)
            .split('\0')
            .filter_map(|entry| Some(entry.get(3..)?.to_owned()))
            .collect())
    }
}
