//! Committing files directly to a remote's branch, regardless of what the user's index and worktree hold.
//!
//! Other git commands may be running in the clone, so fetching and pushing touch none of its refs, and no `FETCH_HEAD`.
//! They share only its objects, which git lets any number of writers add to.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::time::Duration;

use super::parking::Head;
use super::program::GitCommand;
use super::store::{ObjectCache, TIP};
use super::{ObjectId, Repo, settings};
use crate::error::{Context, Error, Result};
use crate::sys;

/// How long git may run without making progress before it times out.
const SILENCE: Duration = Duration::from_secs(60);
/// The name under which the remote is pushed to, so that git has no tracking ref to update.
const UNTRACKED_REMOTE: &str = "kittyclaw-push";

/// The branch of a remote that this checkout follows.
pub struct RemoteBranch<'a> {
    repo: &'a Repo,
    remote: String,
    pub name: String,
}

impl<'a> RemoteBranch<'a> {
    /// The upstream of the current branch, or else the remote branch with the same name. A parked worktree goes by the
    /// branch that it left. On any other detached HEAD, this is the CI job's branch, or else the remote's default branch.
    pub fn of(repo: &'a Repo) -> Result<Self> {
        let own = match repo.parking().map(|parking| parking.left) {
            Some(Head::Branch(name)) => Some(name),
            Some(Head::Detached(_)) | None => repo.branch()?,
        };
        let setting = |key: &str| Some(repo.setting(&format!("branch.{}.{key}", own.as_ref()?))?.0);
        let remote = setting("remote")
            .or_else(|| repo.default_remote())
            .ok_or_else(|| Error::new("this clone has no remote to push to"))?;
        let upstream = setting("merge").map(|full| full.trim_start_matches("refs/heads/").into());
        let name = match upstream.or(own).or_else(branch_of_ci_job) {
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
        let fetched = self.fetch_apart();
        self.hand_over_objects();
        fetched.map_err(|error| error.within(format!("cannot fetch {}", self.name)))
    }

    /// Fetches in a temporary git directory, which has refs of its own and the clone's objects.
    fn fetch_apart(&self) -> Result<ObjectId> {
        let repo = self.repo;
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        let scratch = ObjectCache::new(repo, folder.path().into());
        scratch.prepare()?;
        if repo.is_shallow() {
            let boundary =
                String::from_iter(repo.shallow_boundary().iter().map(|id| format!("{id}\n")));
            fs::write(folder.path().join("shallow"), boundary)
                .context(|| "cannot write a temporary file")?;
        }
        // The remote then sends only what this checkout lacks.
        if let Some(own) = repo.own_tip()? {
            scratch.set_tip(own);
        }
        let filter = repo.setting(&format!("remote.{}.partialclonefilter", self.remote));
        scratch
            .command(&[
                "fetch",
                "--progress",
                "--no-tags",
                "--no-prune",
                "--no-recurse-submodules",
                "--refmap=",
            ])
            .args(filter.map(|(filter, _)| format!("--filter={filter}")))
            .args([
                "--",
                &self.remote,
                &format!("+refs/heads/{}:{TIP}", self.name),
            ])
            .envs(settings::as_environment(
                repo.git.command::<&str>(&[]),
                scratch.command(&[]),
            )?)
            .env("GIT_OBJECT_DIRECTORY", repo.common_dir().join("objects"))
            .silence_limit(SILENCE)
            .output()?;
        scratch
            .tip()
            .ok_or_else(|| Error::new("git fetched nothing"))
    }

    /// Whether `commit` has a change to `file` that this checkout lacks.
    pub fn has_newer(&self, commit: ObjectId, file: &str) -> bool {
        let Ok(Some(own)) = self.repo.own_tip() else {
            return true;
        };
        let differs = |range: &str| {
            let diff = self.repo.git.command(&[
                "diff",
                "--quiet",
                &format!("{own}{range}{commit}"),
                "--",
                &format!(":/{file}"),
            ]);
            !matches!(diff.answer(), Ok(Some(_)))
        };
        differs("..") && differs("...")
    }

    /// Fast-forwards the checkout to `commit`, unless that would disturb the user's commits or changes. The files of a
    /// parked worktree may be what is served, so there only the branch that it left moves.
    pub fn catch_up(&self, commit: ObjectId) {
        if self.repo.own_tip().is_ok_and(|own| own == Some(commit)) {
            return;
        }
        let command = match self.repo.parking().map(|parking| parking.left) {
            None => self.locally(&[
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                &commit.to_string(),
            ]),
            // A fetch from the clone itself only fast-forwards, and leaves a branch that is checked out elsewhere alone.
            Some(Head::Branch(name)) => self.locally(&[
                "fetch",
                "--quiet",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                ".",
                &format!("{commit}:refs/heads/{name}"),
            ]),
            Some(Head::Detached(_)) => return,
        };
        if command.output().is_err() {
            // Each fetch adds a pack, and only a fast-forward that succeeds tidies them up by itself.
            let _ = self.locally(&["gc", "--auto", "--quiet"]).output();
        }
    }

    /// A git command that changes the clone, as its owner and without its hooks.
    fn locally(&self, arguments: &[&str]) -> GitCommand {
        self.repo
            .git
            .command(&["-c", "core.hooksPath=/dev/null"])
            .args(arguments)
            .run_by_owner(self.repo.sharing())
    }

    /// Creates a commit on top of `parent` that writes each of `files`. A file whose content is `None` is removed.
    pub fn commit(
        &self,
        parent: ObjectId,
        files: &[(String, Option<Vec<u8>>)],
        message: &str,
    ) -> Result<ObjectId> {
        let commit = self
            .write_tree(parent, files)
            .and_then(|tree| self.commit_tree(&tree, parent, message));
        self.hand_over_objects();
        commit
    }

    /// Writes the tree of `parent` with `files` changed, through an index of its own.
    fn write_tree(&self, parent: ObjectId, files: &[(String, Option<Vec<u8>>)]) -> Result<String> {
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        let root = self.repo.require_worktree()?;
        let index = folder.path().join("index");
        let git = |arguments: &[&str]| {
            // A split index would put its shared part in the clone.
            let command = self.repo.git.command(&[
                "-c",
                "core.splitIndex=false",
                "-c",
                "core.sparseCheckout=false",
                "-c",
                "core.hooksPath=/dev/null",
            ]);
            command
                .args(arguments)
                .dir(root)
                .env("GIT_INDEX_FILE", &index)
                .limit(SILENCE)
        };
        git(&["read-tree", &parent.to_string()]).line()?;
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
        // Git would otherwise download each file that a partial clone lacks, only to see that it exists.
        git(&["write-tree", "--missing-ok"]).line()
    }

    /// Commits `tree` as the user would: under their name, and signed if they sign their commits.
    fn commit_tree(&self, tree: &str, parent: ObjectId, message: &str) -> Result<ObjectId> {
        let git = &self.repo.git;
        let mut command = git.command::<&str>(&[]);
        // A fresh CI runner has no git identity.
        if git
            .command(&["var", "GIT_COMMITTER_IDENT"])
            .answer()?
            .is_none()
        {
            command = command.args([
                "-c",
                "user.name=kittyclaw",
                "-c",
                "user.email=kittyclaw@localhost",
            ]);
        }
        command = command.args(["commit-tree", "-p", &parent.to_string(), tree]);
        // Unlike `git commit`, `commit-tree` does not read this setting.
        if git
            .command(&["config", "--type=bool", "commit.gpgSign"])
            .answer()?
            .as_deref()
            == Some("true")
        {
            command = command.arg("--gpg-sign");
        }
        let commit = command.input(message.as_bytes()).limit(SILENCE).line()?;
        commit.parse().context(|| "git made no commit")
    }

    /// Pushes `commit`. The remote accepts the push only if `commit` descends from the branch's tip.
    pub fn push(&self, commit: ObjectId) -> Result<()> {
        let git = &self.repo.git;
        let copy =
            settings::untracked_copy(git.command::<&str>(&[]), &self.remote, UNTRACKED_REMOTE)?;
        let remote = if copy.is_empty() {
            &self.remote
        } else {
            UNTRACKED_REMOTE
        };
        // The push runs in the clone, since Git LFS uploads its files from the pre-push hook.
        git.command(&[
            "push",
            "--progress",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            remote,
        ])
        .arg(format!("{commit}:refs/heads/{}", self.name))
        .envs(copy)
        .silence_limit(SILENCE)
        .output()
        .map(drop)
    }

    /// Gives the objects that root has added to another user's clone to that user. Fetching and signing need root's own
    /// credentials, and so cannot run as the owner.
    fn hand_over_objects(&self) {
        let Some((user, group)) = self.repo.sharing().owner() else {
            return;
        };
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries(&self.repo.common_dir().join("objects"))
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        for folder in folders {
            for entry in entries(&folder.path()).chain([folder]) {
                // A file with several links may belong to another repository as well.
                let is_ours = entry
                    .metadata()
                    .is_ok_and(|it| it.uid() == 0 && (it.is_dir() || it.nlink() == 1));
                if is_ours {
                    let _ = lchown(entry.path(), Some(user), Some(group));
                }
            }
        }
    }
}

impl Drop for RemoteBranch<'_> {
    /// In a partial clone, reading a file may have fetched it since the last step.
    fn drop(&mut self) {
        self.hand_over_objects();
    }
}

fn branch_of_ci_job() -> Option<String> {
    sys::env_text("CI_COMMIT_BRANCH").or_else(|| {
        Some(
            sys::env_text("GITHUB_REF")?
                .strip_prefix("refs/heads/")?
                .into(),
        )
    })
}
