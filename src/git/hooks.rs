//! Putting the commit gate where git will run it, and taking it away again.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Repo;
use crate::error::{Context, Error, Refusal, Result};
use crate::sys::disk;
use crate::sys::text::{join, shell_word};

const SCRIPTS: [(&str, &str); 2] = [
    ("pre-commit", include_str!("../../hooks/pre-commit")),
    (
        "pre-merge-commit",
        include_str!("../../hooks/pre-merge-commit"),
    ),
];
/// Every release's scripts have this line, so that each recognises the others'.
const MARK: &str = "\n# kittyclaw commit gate:";
const CALL: &str = "queue check --staged";
const BINARY_KEY: &str = "kittyclaw.binary";

/// What git would find if it ran a hook.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HookState {
    Installed,
    /// Someone else's hook, which calls the gate itself.
    Called,
    Foreign,
    NotExecutable,
    /// Ours, but the program that it runs is gone.
    BinaryMissing,
    Missing,
}

impl HookState {
    /// Whether git would run the gate.
    pub fn runs(self) -> bool {
        matches!(self, Self::Installed | Self::Called)
    }

    /// The state in words, to follow the hook's path.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Installed => "runs the gate",
            Self::Called => "is another hook, which calls the gate",
            Self::Foreign => {
                "is another hook, which does not call the gate or ignores its exit code"
            }
            Self::NotExecutable => "is not executable, so git skips it",
            Self::BinaryMissing => "cannot find the kittyclaw program without PATH",
            Self::Missing => "is not installed",
        }
    }
}

/// One of the two hooks that guard commits.
#[derive(Debug, Serialize)]
pub struct Hook {
    pub name: &'static str,
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub state: HookState,
    pub chained: bool,
    #[serde(skip)]
    ours: bool,
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Whose the hooks folder is, which decides whether it may be written to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The git directory's: one folder for all worktrees.
    Repository,
    /// `core.hooksPath` names a folder of checked-out files.
    Worktree,
    /// Other repositories use it too.
    Global,
    /// A tool such as husky rewrites it.
    Generated,
}

/// The folder that git runs hooks from.
pub struct Hooks<'a> {
    repo: &'a Repo,
    dir: PathBuf,
    pub owner: Owner,
}

impl<'a> Hooks<'a> {
    /// Finds the folder that git takes this repository's hooks from.
    pub fn locate(repo: &'a Repo) -> Self {
        let configured = repo
            .gix
            .config_snapshot()
            .trusted_path("core.hooksPath")
            .ok()
            .flatten();
        let base = repo.worktree().unwrap_or(repo.common_dir());
        let dir =
            configured.map_or_else(|| repo.common_dir().join("hooks"), |path| base.join(path));
        let dir: PathBuf = dir.components().collect();
        let real = fs::canonicalize(&dir).unwrap_or_else(|_| dir.clone());
        let ignores_all =
            fs::read_to_string(dir.join(".gitignore")).is_ok_and(|text| text.trim() == "*");
        let owner = if repo.setting("core.hooksPath").is_some_and(|(_, own)| !own) {
            Owner::Global
        } else if ignores_all || dir.ends_with("_") {
            Owner::Generated
        } else if real.starts_with(repo.common_dir()) {
            Owner::Repository
        } else if real.starts_with(base)
            || repo
                .main_worktree()
                .is_some_and(|main| real.starts_with(main))
        {
            Owner::Worktree
        } else {
            Owner::Global
        };
        Self { repo, dir, owner }
    }

    /// Beside the hooks folder, so that a moved hook's relative paths and links still hold.
    fn chained_dir(&self) -> PathBuf {
        self.dir.with_added_extension("chained")
    }

    /// Looks at both hooks, and changes nothing.
    pub fn survey(&self) -> [Hook; 2] {
        let binary = self
            .repo
            .git
            .ask(&["config", "--local", "--get", BINARY_KEY])
            .ok()
            .flatten();
        SCRIPTS.map(|(name, _)| {
            let path = self.dir.join(name);
            // husky's generated hook runs the script of the same name one folder up.
            let script = if self.owner == Owner::Generated {
                self.dir.with_file_name(name)
            } else {
                path.clone()
            };
            let text = String::from_utf8_lossy(&fs::read(&script).unwrap_or_default()).into_owned();
            let ours = text.contains(MARK);
            let state = if fs::symlink_metadata(&script).is_err() {
                HookState::Missing
            } else if !ours && !self.calls_gate(&text) {
                HookState::Foreign
            } else if !is_executable(&path) {
                HookState::NotExecutable
            } else if !ours {
                HookState::Called
            } else if binary
                .as_ref()
                .is_some_and(|binary| is_executable(binary.as_ref()))
            {
                HookState::Installed
            } else {
                HookState::BinaryMissing
            };
            Hook {
                name,
                path: script,
                state,
                chained: ours && self.chained_dir().join(name).exists(),
                ours,
            }
        })
    }

    /// Directly, before any `exec`, and heeding its exit code; or through the pre-commit framework's list of hooks.
    fn calls_gate(&self, script: &str) -> bool {
        let code = |text: &str| -> Vec<String> {
            text.lines()
                .map(str::trim_end)
                .filter(|line| !line.trim_start().starts_with('#'))
                .map(Into::into)
                .collect()
        };
        let listed = || {
            let list = self
                .repo
                .worktree()
                .and_then(|root| fs::read_to_string(root.join(".pre-commit-config.yaml")).ok());
            code(&list.unwrap_or_default())
                .iter()
                .any(|line| line.contains("id: kittyclaw"))
        };
        let ends = |line: &str| {
            line.starts_with("exit") || line.starts_with("exec ") && !line.contains('>')
        };
        let lines: Vec<_> = code(script)
            .into_iter()
            .filter(|line| !line.is_empty())
            .collect();
        // Otherwise a later line hides its failure. husky runs its scripts with `sh -e`.
        let is_heeded = |at: usize| {
            let strict = self.owner == Owner::Generated
                || lines[..at].iter().any(|line| line.starts_with("set -e"));
            let (before, after) = lines[at].split_once(CALL).unwrap_or_default();
            let handled = after.contains("exit")
                || before.contains("exec ")
                || before.trim_start().starts_with("if ");
            handled || !after.contains('|') && (strict || at + 1 == lines.len())
        };
        let decisive = lines
            .iter()
            .position(|line| line.contains(CALL) || ends(line));
        decisive.is_some_and(|at| lines[at].contains(CALL) && is_heeded(at))
            || script.contains(".pre-commit-config.yaml") && listed()
    }

    /// Installs both hooks or neither.
    pub fn install(&self, binary: &Path, chain: bool) -> Result<()> {
        let hooks = self.survey();
        let wanted = || {
            hooks
                .iter()
                .zip(SCRIPTS)
                .filter(|(hook, _)| hook.state != HookState::Called)
        };
        let add_the_line = |reason, message: String, paths: Vec<&PathBuf>, or: &str| {
            let line = format!("{} {CALL} || exit", shell_word(&binary.to_string_lossy()));
            let files = join(paths.iter().map(|path| path.display()), " and ");
            Err(Error::refused(reason, message)
                .details([line])
                .hint(format!("put that shell line near the top of {files}{or}")))
        };
        let all: Vec<_> = wanted().map(|(hook, _)| &hook.path).collect();
        let taken: Vec<_> = wanted()
            .filter(|(hook, _)| !hook.ours && hook.state != HookState::Missing)
            .collect();
        let dir = self.dir.display();
        match self.owner {
            _ if all.is_empty() => return Ok(()),
            Owner::Global => {
                return add_the_line(
                    Refusal::GlobalHooks,
                    format!("other repositories share the hooks in {dir}"),
                    all,
                    "",
                );
            }
            Owner::Generated => {
                return add_the_line(
                    Refusal::GeneratedHooks,
                    format!("a tool generates the hooks in {dir}"),
                    all,
                    "",
                );
            }
            _ if !chain && !taken.is_empty() => {
                let or = ", or run `kittyclaw hook install --chain` to run both";
                let paths = taken.iter().map(|(hook, _)| &hook.path).collect();
                return add_the_line(
                    Refusal::HookExists,
                    format!("{dir} already has another hook"),
                    paths,
                    or,
                );
            }
            _ => {}
        }
        self.repo.git.output(&[
            "config".as_ref(),
            "--local".as_ref(),
            OsStr::new(BINARY_KEY),
            binary.as_ref(),
        ])?;
        fs::create_dir_all(&self.dir).context(|| format!("cannot create {dir}"))?;
        for (hook, _) in taken {
            self.move_aside(hook.name)
                .context(|| format!("cannot move {} aside", hook.path.display()))?;
        }
        wanted().try_for_each(|(hook, (_, script))| {
            disk::replace(&hook.path, script.as_bytes(), Some(0o755))
        })
    }

    /// The hook keeps its name, which it may dispatch on, and links stand in for its neighbours.
    fn move_aside(&self, name: &str) -> std::io::Result<()> {
        let chained = self.chained_dir();
        fs::create_dir_all(&chained)?;
        if fs::symlink_metadata(chained.join(name)).is_ok() {
            return Err(std::io::Error::other(format!(
                "{} is in the way",
                chained.join(name).display()
            )));
        }
        for entry in fs::read_dir(&self.dir)? {
            let neighbour = entry?.file_name();
            let link = chained.join(&neighbour);
            let skip = SCRIPTS.iter().any(|(name, _)| neighbour == *name)
                || link.extension() == Some("sample".as_ref());
            if !skip && fs::symlink_metadata(&link).is_err() {
                symlink(self.link_to(&neighbour), link)?;
            }
        }
        fs::rename(self.dir.join(name), chained.join(name))
    }

    fn link_to(&self, neighbour: &OsStr) -> PathBuf {
        Path::new("..")
            .join(self.dir.file_name().unwrap_or_default())
            .join(neighbour)
    }

    /// Removes our hooks, and puts back what they displaced.
    pub fn uninstall(&self) -> Result<()> {
        let chained = self.chained_dir();
        let writable = matches!(self.owner, Owner::Repository | Owner::Worktree);
        for hook in self
            .survey()
            .into_iter()
            .filter(|hook| hook.ours && writable)
        {
            let displaced = chained.join(hook.name);
            let undone = match fs::symlink_metadata(&displaced) {
                Ok(_) => fs::rename(displaced, &hook.path),
                Err(_) => fs::remove_file(&hook.path),
            };
            undone.context(|| format!("cannot remove {}", hook.path.display()))?;
        }
        // Tidying only: what is left over is never run.
        for entry in fs::read_dir(&chained).into_iter().flatten().flatten() {
            if fs::read_link(entry.path())
                .is_ok_and(|target| target == self.link_to(&entry.file_name()))
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = fs::remove_dir(chained);
        self.repo
            .git
            .ask(&["config", "--local", "--unset", BINARY_KEY])
            .map(drop)
    }
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}
