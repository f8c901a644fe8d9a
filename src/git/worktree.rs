//! A worktree that exists for one deploy.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Repo;
use super::program::{GitCommand, LOCATORS};
use crate::error::{Context, Result};

/// How long a checkout may take. In a partial clone, or with submodules, it downloads files.
const CHECKOUT_LIMIT: std::time::Duration = std::time::Duration::from_secs(3600);

/// A detached checkout of one commit. Dropping the value removes the checkout.
pub struct TemporaryWorktree<'a> {
    repo: &'a Repo,
    pub root: PathBuf,
    /// The worktree's own git directory.
    pub git_dir: PathBuf,
}

impl<'a> TemporaryWorktree<'a> {
    /// Checks `commit` out at `root`, with its submodules. None of the user's hooks run.
    pub fn create(repo: &'a Repo, root: PathBuf, commit: &str) -> Result<Self> {
        let mut worktree = Self {
            repo,
            root,
            git_dir: PathBuf::new(),
        };
        let (common, root) = (repo.common_dir(), &worktree.root);
        if let Some(parent) = root.parent() {
            repo.sharing()
                .create_dir(parent)
                .context(|| format!("cannot create {}", parent.display()))?;
        }
        git(
            repo,
            common,
            &[
                "worktree", "add", "--quiet", "--force", "--force", "--detach",
            ],
        )
        .arg(root)
        .arg(commit)
        .output()?;
        if root.join(".gitmodules").exists() {
            git(
                repo,
                root,
                &["submodule", "--quiet", "update", "--init", "--recursive"],
            )
            .output()?;
        }
        worktree.git_dir = git(repo, root, &["rev-parse", "--absolute-git-dir"])
            .line()?
            .into();
        Ok(worktree)
    }

    /// The commit that the worktree has checked out now.
    pub fn head(&self) -> Option<String> {
        git(self.repo, &self.root, &["rev-parse", "HEAD"])
            .line()
            .ok()
    }

    /// Removes the worktree at `root` if it exists, as it may after a run was killed.
    pub fn remove(repo: &Repo, root: &Path) {
        if root.exists() {
            let _ = std::fs::remove_dir_all(root);
            let _ = git(
                repo,
                repo.common_dir(),
                &["worktree", "remove", "--force", "--force"],
            )
            .arg(root)
            .output();
        }
    }

    /// Clears git's location variables for `command`, so that git finds this worktree even if a hook's environment
    /// names another.
    pub fn isolate(command: &mut Command) {
        LOCATORS.iter().fold(command, Command::env_remove);
    }
}

impl Drop for TemporaryWorktree<'_> {
    fn drop(&mut self) {
        Self::remove(self.repo, &self.root);
    }
}

fn git(repo: &Repo, dir: &Path, arguments: &[&str]) -> GitCommand {
    repo.git
        .command(&["-c", "core.hooksPath=/dev/null"])
        .args(arguments)
        .dir(dir)
        .isolated()
        .limit(CHECKOUT_LIMIT)
}
