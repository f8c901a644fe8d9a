//! Finding out whether someone else's hook would stop a bad commit, by running it.
//!
//! Hooks stash, format and stage files, so it runs in a scratch copy of the worktree, in a repository
//! that has no remote. It runs once with the gate refusing, and once with the gate content.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

use super::{BINARY_KEY, CALL, Hooks};
use crate::error::{Error, Refusal, Result};
use crate::sys::path::is_executable;
use crate::sys::{self, process};

/// Names a file for the gate to create before it refuses. It can never make the gate pass.
const ON_TRIAL: &str = "KITTYCLAW_HOOK_TRIAL";
const PATIENCE: Duration = Duration::from_secs(30);
/// A worktree with more files or bytes than this is not copied.
const MOST_FILES: usize = 20_000;
const MOST_BYTES: u64 = 256 << 20;
/// A hook needs what is installed in these, and they are too large to copy, so they are linked.
const TOOL_FOLDERS: [&str; 3] = ["node_modules", ".venv", "venv"];
/// The variables by which git would find the real repository from the copy.
const LOCATORS: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "KITTYCLAW_JOURNAL",
];

/// The gate's side of a trial: it leaves word that it was reached, and refuses as it would a bad commit.
pub fn stop_if_on_trial() -> Result<()> {
    let Some(mark) = sys::env(ON_TRIAL) else {
        return Ok(());
    };
    let _ = fs::File::create_new(mark);
    Err(Error::refused(
        Refusal::Alternation,
        format!("{ON_TRIAL} is set, so this stands for a commit that breaks the queue"),
    ))
}

/// `None` if the trial cannot tell, as when the hook fails for reasons of its own.
pub(super) fn stops_bad_commit(hooks: &Hooks<'_>, name: &str) -> Option<bool> {
    if !is_executable(&hooks.dir.join(name)) || !is_gate_mentioned(hooks) {
        return None;
    }
    let copy = Copy::of(hooks)?;
    let mark = copy.scratch.path().join("reached");
    if copy.passes(name, Some(&mark))? {
        return Some(false);
    }
    (mark.exists() && copy.passes(name, None)?).then_some(true)
}

/// A hook that cannot be meant to reach the gate is never run.
fn is_gate_mentioned(hooks: &Hooks<'_>) -> bool {
    let files = |dir: &Path| {
        fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let personal = hooks
        .repo
        .worktree()
        .into_iter()
        .flat_map(files)
        .filter(|path| path.to_string_lossy().contains("lefthook-local"));
    let mentions = |path: PathBuf| fs::read_to_string(path).is_ok_and(|text| text.contains(CALL));
    let search = [
        "grep",
        "--quiet",
        "--untracked",
        "-I",
        "-F",
        "-e",
        CALL,
        "-e",
        "id: kittyclaw",
        "--",
        ":/",
    ];
    files(&hooks.dir).chain(personal).any(mentions)
        || matches!(hooks.repo.git.ask(&search), Ok(Some(_)))
}

/// The scratch copy, with a change to the guarded files staged.
struct Copy {
    scratch: TempDir,
    root: PathBuf,
    hooks_dir: PathBuf,
}

impl Copy {
    fn of(hooks: &Hooks<'_>) -> Option<Self> {
        let (real, scratch) = (hooks.repo.worktree()?, TempDir::new().ok()?);
        let guarded: Vec<_> = hooks
            .guarded
            .iter()
            .map(String::as_str)
            .filter(|path| real.join(path).exists())
            .collect();
        if guarded.is_empty() {
            return None;
        }
        let unignored = hooks.repo.unignored_files(&TOOL_FOLDERS).ok()?;
        if unignored.len() > MOST_FILES {
            return None;
        }
        let in_worktree = hooks
            .dir
            .strip_prefix(real)
            .ok()
            .filter(|dir| !dir.starts_with(".git"));
        let root = scratch.path().join("worktree");
        let copy = Self {
            hooks_dir: root.join(in_worktree.unwrap_or(".git/hooks".as_ref())),
            root,
            scratch,
        };

        let paths = unignored
            .iter()
            .map(Path::new)
            .chain(guarded.iter().map(Path::new))
            .chain(in_worktree);
        let own_folders: BTreeSet<_> = paths
            .flat_map(Path::ancestors)
            .map(|path| real.join(path))
            .collect();
        let mut mirror = Mirror {
            worktree: real,
            bytes_left: MOST_BYTES,
        };
        mirror
            .copy(real, &copy.root, &|folder| own_folders.contains(folder))
            .ok()?;
        copy.git(&["init", "--quiet", "--template="])?;
        // Hooks often treat one branch apart.
        if let Some(branch) = hooks.repo.branch().ok()? {
            copy.git(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])?;
        }
        if in_worktree.is_none() {
            mirror.copy(&hooks.dir, &copy.hooks_dir, &|_| true).ok()?;
        }
        let hooks_path = in_worktree.map(|dir| dir.to_string_lossy().into_owned());
        let binary = hooks.repo.setting(BINARY_KEY).map(|(path, _)| path);
        for (key, value) in [("core.hooksPath", hooks_path), (BINARY_KEY, binary)] {
            value.map_or(Some(()), |value| copy.git(&["config", key, &value]))?;
        }

        // Only the files' modes differ from the last commit: every tool sees them as staged, and the gate passes.
        copy.git(&[&["add", "--force", "--chmod=+x", "--"], &guarded[..]].concat())?;
        copy.git(&["commit", "--quiet", "--no-gpg-sign", "--message=Trial"])?;
        copy.git(&[&["add", "--force", "--chmod=-x", "--"], &guarded[..]].concat())?;
        Some(copy)
    }

    fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = process::command_in(words, &self.root);
        for name in LOCATORS {
            command.env_remove(name);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "kittyclaw")
                .env(format!("GIT_{role}_EMAIL"), "trial@example.com");
        }
        command
    }

    fn git(&self, arguments: &[&str]) -> Option<()> {
        let mut command =
            self.command(&[&["git", "-c", "core.hooksPath=/dev/null"], arguments].concat());
        process::capture(&mut command, b"", PATIENCE)
            .ok()?
            .status
            .success()
            .then_some(())
    }

    /// Whether the hook lets the commit through. With a `mark`, the gate refuses it.
    fn passes(&self, name: &str, mark: Option<&Path>) -> Option<bool> {
        // Through the shell, which like git runs a script that has no `#!` line.
        let mut command = self.command(&["sh", "-c", r#""$0""#]);
        command
            .arg(self.hooks_dir.join(name))
            .envs(mark.map(|mark| (ON_TRIAL, mark)));
        Some(
            process::capture(&mut command, b"", PATIENCE)
                .ok()?
                .status
                .success(),
        )
    }
}

/// A copy in the making. What a hook writes there must not reach the real worktree.
struct Mirror<'a> {
    worktree: &'a Path,
    bytes_left: u64,
}

impl Mirror<'_> {
    /// Copies the files of `from`, and the folders that are `own`. Any other is left empty, unless it
    /// holds installed tools.
    fn copy(&mut self, from: &Path, to: &Path, own: &dyn Fn(&Path) -> bool) -> io::Result<()> {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (name, source) = (entry.file_name(), entry.path());
            let target = to.join(&name);
            match fs::metadata(&source) {
                _ if name == ".git" => {}
                Ok(found) if found.is_file() => {
                    self.bytes_left = self
                        .bytes_left
                        .checked_sub(found.len())
                        .ok_or(io::ErrorKind::FileTooLarge)?;
                    fs::copy(source, target)?;
                }
                Ok(_) if entry.file_type()?.is_dir() && own(&source) => {
                    self.copy(&source, &target, own)?
                }
                Ok(_) if TOOL_FOLDERS.iter().any(|folder| name == *folder) => {
                    symlink(source, target)?
                }
                Ok(_) if let Some(link) = self.inward_link(&source) => symlink(link, target)?,
                Ok(found) if found.is_dir() => fs::create_dir(target)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The text of a link that, in the copy, would lead to somewhere else in the copy.
    fn inward_link(&self, path: &Path) -> Option<PathBuf> {
        let is_inward = fs::canonicalize(path).ok()?.starts_with(self.worktree);
        fs::read_link(path)
            .ok()
            .filter(|link| link.is_relative() && is_inward)
    }
}
