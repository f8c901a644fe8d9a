//! Committing files directly to a remote's branch, regardless of what the user's index and worktree hold.

use std::process::Command;
use std::time::Duration;

use super::{ObjectId, Repo, program};
use crate::error::{Context, Error, Result};
use crate::sys::{self, process};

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

    fn talk(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        program::succeeded(
            process::capture_while_busy(&mut self.repo.git.command(arguments), |_| SILENCE)
                .context(|| "cannot run git")?,
        )
    }

    /// Fetches the branch, and returns its tip.
    pub fn fetch(&self) -> Result<ObjectId> {
        let tracking = format!("refs/remotes/{}/{}", self.remote, self.name);
        let fetched = self.talk(&[
            "fetch",
            "--progress",
            "--no-tags",
            "--",
            &self.remote,
            &format!("+refs/heads/{}:{tracking}", self.name),
        ]);
        fetched.map_err(|error| error.within(format!("cannot fetch {}", self.name)))?;
        self.repo
            .git
            .ask(&["rev-parse", "--verify", &tracking])?
            .and_then(|id| id.parse().ok())
            .ok_or_else(|| Error::new("git fetched nothing"))
    }

    /// Whether `commit` has a change to `file` that HEAD lacks.
    pub fn has_newer(&self, commit: ObjectId, file: &str) -> bool {
        let differs = |range: &str| {
            !matches!(
                self.repo.git.ask(&[
                    "diff",
                    "--quiet",
                    &format!("HEAD{range}{commit}"),
                    "--",
                    &format!(":/{file}")
                ]),
                Ok(Some(_))
            )
        };
        differs("..") && differs("...")
    }

    /// Fast-forwards the checkout to `commit`, unless that would disturb the user's commits or changes.
    pub fn catch_up(&self, commit: ObjectId) {
        let _ = self.repo.git.output(&[
            "-c",
            "core.hooksPath=/dev/null",
            "merge",
            "--quiet",
            "--ff-only",
            "--no-autostash",
            &commit.to_string(),
        ]);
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
        let run = |mut command: Command, input: &[u8]| {
            command
                .current_dir(root)
                .env("GIT_INDEX_FILE", folder.path().join("index"));
            let output = program::succeeded(
                process::capture(&mut command, input, SILENCE).context(|| "cannot run git")?,
            )?;
            Ok::<_, Error>(String::from_utf8_lossy(&output).trim_end().to_owned())
        };
        let (git, parent) = (
            |arguments: &[&str], input: &[u8]| run(self.repo.git.command(arguments), input),
            parent.to_string(),
        );
        git(&["read-tree", &parent], b"")?;
        for (path, bytes) in files {
            let listed = git(
                &["--literal-pathspecs", "ls-files", "--stage", "--", path],
                b"",
            )?;
            match (bytes, listed.get(..6).unwrap_or("100644")) {
                (_, "120000") => {
                    return Err(Error::new(format!(
                        "{path} is a link; give `path` the file that it leads to"
                    )));
                }
                (None, _) => git(&["update-index", "--force-remove", "--", path], b"")?,
                (Some(bytes), mode) => {
                    let blob = git(&["hash-object", "-w", "--stdin", "--path", path], bytes)?;
                    git(
                        &["update-index", "--add", "--cacheinfo", mode, &blob, path],
                        b"",
                    )?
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
            .ask(&["var", "GIT_COMMITTER_IDENT"])?
            .is_some()
        {
            &[][..]
        } else {
            &identity
        };
        let commit = git(
            &[
                identity,
                &["commit-tree", "-p", &parent, &git(&["write-tree"], b"")?],
            ]
            .concat(),
            message.as_bytes(),
        )?;
        commit.parse().context(|| "git made no commit")
    }

    /// Pushes `commit`. The remote accepts the push only if `commit` descends from the branch's tip.
    pub fn push(&self, commit: ObjectId) -> Result<()> {
        self.talk(&[
            "push",
            "--quiet",
            "--no-follow-tags",
            "--",
            &self.remote,
            &format!("{commit}:refs/heads/{}", self.name),
        ])
        .map(drop)
    }
}
