//! Committing files directly to a remote's branch, regardless of what the user's index and worktree hold.

use std::time::Duration;

use super::{ObjectId, Repo};
use crate::error::{Context, Error, Result};
use crate::sys;

/// How long git may run without making progress before it times out.
const SILENCE: Duration = Duration::from_secs(60);

/// The branch of a remote that this checkout follows.
pub struct RemoteBranch<'a> {
    repo: &'a Repo,
    remote: String,
    pub name: String,
}

impl<'a> RemoteBranch<'a> {
    /// The upstream of the current branch, or else the remote branch with the same name. On a detached HEAD, this is
    /// the CI job's branch, or else the remote's default branch.
    pub fn of(repo: &'a Repo) -> Result<Self> {
        let own = repo.branch()?;
        let setting = |key: &str| Some(repo.setting(&format!("branch.{}.{key}", own.as_ref()?))?.0);
        let remote = setting("remote")
            .or_else(|| repo.default_remote())
            .ok_or_else(|| Error::new("this clone has no remote to push to"))?;
        let of_job = || {
            sys::env_text("CI_COMMIT_BRANCH").or_else(|| {
                Some(
                    sys::env_text("GITHUB_REF")?
                        .strip_prefix("refs/heads/")?
                        .into(),
                )
            })
        };
        let name = match setting("merge")
            .map(|full| full.trim_start_matches("refs/heads/").into())
            .or(own.clone())
            .or_else(of_job)
        {
            Some(name) => name,
            None => repo
                .remote_branches(&remote, SILENCE)?
                .default
                .ok_or_else(|| {
                    Error::new("HEAD is detached, and the remote has no default branch")
                })?,
        };
        Ok(Self { repo, remote, name })
    }

    /// Fetches the branch, and returns its tip.
    pub fn fetch(&self) -> Result<ObjectId> {
        let tracking = format!("refs/remotes/{}/{}", self.remote, self.name);
        let fetched = self
            .repo
            .git
            .command(&[
                "fetch",
                "--progress",
                "--no-tags",
                "--",
                &self.remote,
                &format!("+refs/heads/{}:{tracking}", self.name),
            ])
            .silence_limit(SILENCE)
            .output();
        fetched.map_err(|error| error.within(format!("cannot fetch {}", self.name)))?;
        self.repo
            .git
            .command(&["rev-parse", "--verify", &tracking])
            .answer()?
            .and_then(|id| id.parse().ok())
            .ok_or_else(|| Error::new("git fetched nothing"))
    }

    /// Whether `commit` has a change to `file` that HEAD lacks.
    pub fn has_newer(&self, commit: ObjectId, file: &str) -> bool {
        let differs = |range: &str| {
            !matches!(
                self.repo
                    .git
                    .command(&[
                        "diff",
                        "--quiet",
                        &format!("HEAD{range}{commit}"),
                        "--",
                        &format!(":/{file}")
                    ])
                    .answer(),
                Ok(Some(_))
            )
        };
        differs("..") && differs("...")
    }

    /// Fast-forwards the checkout to `commit`, unless that would disturb the user's commits or changes.
    pub fn catch_up(&self, commit: ObjectId) {
        let _ = self
            .repo
            .git
            .command(&[
                "-c",
                "core.hooksPath=/dev/null",
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                &commit.to_string(),
            ])
            .output();
    }

    /// Creates a commit on top of `parent` that writes each of `files`. A file whose content is `None` is removed.
    pub fn commit(
        &self,
        parent: ObjectId,
        files: &[(String, Option<Vec<u8>>)],
        message: &str,
    ) -> Result<ObjectId> {
        let (folder, root) = (
            tempfile::tempdir().context(|| "cannot make a temporary folder")?,
            self.repo.require_worktree()?,
        );
        let index = folder.path().join("index");
        let git = |arguments: &[&str]| {
            self.repo
                .git
                .command(arguments)
                .dir(root)
                .env("GIT_INDEX_FILE", &index)
                .limit(SILENCE)
        };
        let parent = parent.to_string();
        git(&["read-tree", &parent]).line()?;
        for (path, bytes) in files {
            let listed = git(&["--literal-pathspecs", "ls-files", "--stage", "--", path]).line()?;
            match (bytes, listed.get(..6).unwrap_or("100644")) {
                (_, "120000") => {
                    return Err(Error::new(format!(
                        "{path} is a link; give `path` the file that it leads to"
                    )));
                }
                (None, _) => git(&["update-index", "--force-remove", "--", path]).line()?,
                (Some(bytes), mode) => {
                    let blob = git(&["hash-object", "-w", "--stdin", "--path", path])
                        .input(bytes)
                        .line()?;
                    git(&["update-index", "--add", "--cacheinfo", mode, &blob, path]).line()?
                }
            };
        }
        // A fresh CI runner has no git identity, so a fallback is needed.
        let identity = [
            "-c",
            "user.name=kittyclaw",
            "-c",
            "user.email=kittyclaw@localhost",
        ];
        let identity = if self
            .repo
            .git
            .command(&["var", "GIT_COMMITTER_IDENT"])
            .answer()?
            .is_some()
        {
            &[][..]
        } else {
            &identity
        };
        let tree = git(&["write-tree"]).line()?;
        let commit = git(identity)
            .args(["commit-tree", "-p", &parent, &tree])
            .input(message.as_bytes())
            .line()?;
        commit.parse().context(|| "git made no commit")
    }

    /// Pushes `commit`. The remote accepts the push only if `commit` descends from the branch's tip.
    pub fn push(&self, commit: ObjectId) -> Result<()> {
        self.repo
            .git
            .command(&[
                "push",
                "--quiet",
                "--no-follow-tags",
                "--",
                &self.remote,
                &format!("{commit}:refs/heads/{}", self.name),
            ])
            .silence_limit(SILENCE)
            .output()
            .map(drop)
    }
}
