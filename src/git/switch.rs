//! Moving a worktree to another commit, as a person would by hand. Nothing is ever discarded, and no hook runs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::program::GitCommand;
use super::{Gap, Graph, Head, ObjectId, Paths, Repo};
use crate::error::{Error, Result};

/// How long a checkout may take. In a partial clone, or with submodules, it downloads files.
const CHECKOUT_LIMIT: Duration = Duration::from_secs(3600);
/// Without the second flag, git overwrites an ignored file such as `.env` that the other commit tracks.
const SWITCH: [&str; 5] = [
    "switch",
    "--no-overwrite-ignore",
    "--no-guess",
    "--no-recurse-submodules",
    "--quiet",
];
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

impl Repo {
    /// Switches the worktree to `commit`, detached, and leaves it parked there for `channel`.
    pub fn park(&self, commit: ObjectId, channel: &str) -> Result<()> {
        let mut switch = self
            .in_worktree(&SWITCH)?
            .arg("--detach")
            .arg(commit.to_string());
        // A switch with a message of its own is passed over by `git switch -`, which then still finds the branch.
        if self.parking().is_some() {
            switch = switch.env("GIT_REFLOG_ACTION", "kittyclaw: parked again");
        }
        self.park_with(commit, channel, || switch.output().map(drop))
    }

    /// Switches a parked worktree back to what it left.
    pub fn unpark(&self, left: &Head) -> Result<()> {
        let switch = self.in_worktree(&SWITCH)?;
        match left {
            Head::Branch(name) => switch.args(["--", name]).output()?,
            Head::Detached(commit) => switch.args(["--detach", commit]).output()?,
        };
        self.forget_parking();
        Ok(())
    }

    /// Moves `branch` forward to `tip`, and the files too if the branch is checked out.
    pub fn fast_forward(&self, branch: &str, tip: ObjectId) -> Result<()> {
        let tip = tip.to_string();
        if self.branch()?.as_deref() != Some(branch) {
            return self
                .in_worktree(&[
                    "branch",
                    "--quiet",
                    "--force",
                    "--no-track",
                    "--",
                    branch,
                    &tip,
                ])?
                .output()
                .map(drop);
        }
        self.in_worktree(&[
            "merge",
            "--quiet",
            "--ff-only",
            "--no-overwrite-ignore",
            "--no-autostash",
            &tip,
        ])?
        .output()
        .map(drop)
    }

    /// Fetches the upstream of `branch`, as `git pull` would, and returns its tip.
    pub fn fetch_upstream(&self, branch: &str, limit: Duration) -> Result<ObjectId> {
        let format = "--format=%(upstream:remotename) %(upstream:remoteref) %(upstream)";
        let upstream = self
            .git
            .command(&["for-each-ref", format, &format!("refs/heads/{branch}")])
            .line()?;
        let [remote, theirs, ours] = Vec::from_iter(upstream.split_whitespace())[..] else {
            return Err(
                Error::new(format!("{branch} has no upstream to pull from")).hint(format!(
                    "give it one: `git branch --set-upstream-to origin/{branch} {branch}`"
                )),
            );
        };
        if remote != "." {
            let fetch = [
                "fetch",
                "--progress",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                "--",
                remote,
            ];
            let fetch = self.in_worktree(&fetch)?.arg(format!("+{theirs}:{ours}"));
            fetch
                .silence_limit(limit)
                .output()
                .map_err(|error| error.within(format!("cannot pull {branch}")))?;
        }
        self.resolve(ours)
    }

    /// Puts the changes to `files` on the stash.
    pub fn stash(&self, files: &[String]) -> Result<()> {
        let arguments = [
            "--literal-pathspecs",
            "stash",
            "push",
            "--quiet",
            "--message=What a kittyclaw run left",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        self.in_worktree(&arguments)?
            .input(files.join("\0").as_bytes())
            .output()
            .map(drop)
    }

    /// The untracked and ignored files that stand where `commit` has a file, in submodules too.
    pub fn in_the_way_of(&self, commit: ObjectId, graph: &mut Graph) -> Result<Vec<String>, Gap> {
        let root = self.require_worktree()?;
        let diffs = graph.diff(self.head()?, commit, Paths::ALL)?;
        let path_of = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let tracked = BTreeSet::from_iter(
            diffs
                .iter()
                .filter(|it| it.old.is_some())
                .map(|it| path_of(&it.path)),
        );
        let mut found = BTreeSet::new();
        for moving in self.submodules_moving_to(commit, graph)? {
            found.extend(moving.in_the_way().into_iter().map(PathBuf::from));
        }
        let mut added = Vec::from_iter(diffs.iter().filter(|it| it.old.is_none()));
        for leaving in self.submodules_lacking_in(commit, graph)? {
            // A submodule that gives way to a folder is set aside, which would take someone's files out of that folder.
            let inside = added.extract_if(.., |it| path_of(&it.path).starts_with(&leaving));
            if inside.count() > 0
                && let Some(submodule) = self.submodule(&leaving)
            {
                let others = submodule
                    .in_worktree(&["ls-files", "-z", "--others"])?
                    .output()?;
                let files = others.split(|byte| *byte == 0).filter(|it| !it.is_empty());
                found.extend(files.map(|file| Path::new(&leaving).join(path_of(file))));
            }
        }
        for added in added {
            let path = path_of(&added.path);
            let is_file = |path: &&Path| {
                root.join(path)
                    .symlink_metadata()
                    .is_ok_and(|it| !it.is_dir())
            };
            match path.ancestors().filter(is_file).last() {
                Some(file) => _ = found.insert(file.to_owned()),
                // The folder of a submodule is left in place by a switch, and is taken up again by the next.
                None if added.new.is_some_and(|it| it.mode.is_commit()) => {}
                None => files_under(root, &path, &mut found),
            }
        }
        Ok(found
            .difference(&tracked)
            .map(|path| path.display().to_string())
            .collect())
    }

    /// The files in `paths` that git-lfs should have filled in, and that are only its pointers.
    pub fn lfs_pointers(&self, paths: &Paths) -> Result<Vec<String>> {
        let root = self.require_worktree()?;
        let listing = self
            .in_worktree(&["ls-files", "-z", "--", ":(attr:filter=lfs)"])?
            .output()?;
        let is_pointer = |path: &&[u8]| {
            let mut start = [0; LFS_POINTER.len()];
            let read = fs::File::open(root.join(OsStr::from_bytes(path)))
                .and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && start == LFS_POINTER
        };
        let files = listing
            .split(|byte| *byte == 0)
            .filter(|path| paths.contains(path));
        Ok(files
            .filter(is_pointer)
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect())
    }

    /// A git command on this worktree, whatever a hook's environment or an enclosing run says.
    pub(super) fn in_worktree(&self, arguments: &[&str]) -> Result<GitCommand> {
        let root = self.require_worktree()?;
        Ok(self
            .git
            .command(&["-c", "core.hooksPath=/dev/null", "--git-dir"])
            .arg(crate::sys::path::canonical(self.own_git_dir()))
            .arg("--work-tree")
            .arg(root)
            .args(arguments)
            .dir(root)
            .isolated()
            .without("GIT_REFLOG_ACTION")
            .limit(CHECKOUT_LIMIT))
    }
}

fn files_under(root: &Path, folder: &Path, found: &mut BTreeSet<PathBuf>) {
    for entry in fs::read_dir(root.join(folder))
        .into_iter()
        .flatten()
        .flatten()
    {
        let path = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files_under(root, &path, found);
        } else {
            found.insert(path);
        }
    }
}
