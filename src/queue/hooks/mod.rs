//! The hooks that run the commit gate: where git looks for them, and whether they would stop a commit.

mod install;
mod reading;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::reading::Manager;
use self::reading::Reading;
use crate::git::Repo;
use crate::sys::env_text;
use crate::sys::path::is_executable;

const SCRIPTS: [(&str, &str); 2] = [
    ("pre-commit", include_str!("../../../hooks/pre-commit")),
    (
        "pre-merge-commit",
        include_str!("../../../hooks/pre-merge-commit"),
    ),
];
/// The line that marks a hook as ours. Every release's scripts have it, so that releases recognise each other's hooks.
const MARK: &str = "\n# kittyclaw commit gate:";
const CALL: &str = "queue check --staged";
const BINARY_KEY: &str = "kittyclaw.binary";

/// The state of a hook file, which decides whether git would run the gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HookState {
    Installed,
    /// The hook is someone else's, and calls the gate itself.
    Called,
    Foreign,
    NotExecutable,
    /// The hook is ours, but the kittyclaw binary that it runs is missing.
    BinaryMissing,
    Missing,
}

impl HookState {
    /// Whether git would run the gate.
    pub fn runs(self) -> bool {
        matches!(self, Self::Installed | Self::Called)
    }

    /// A description of the state, worded to follow the hook's path in a message.
    fn describe(self) -> &'static str {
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
    /// Whether the hook's text differs from what `hook install` writes, so that its state is only inferred.
    pub untried: bool,
    /// Whether the hook's text does not show if it would stop a bad commit. Such a hook counts as `Foreign`.
    #[serde(rename = "unclear")]
    pub is_unclear: bool,
    #[serde(skip)]
    ours: bool,
    /// The hook manager that generated the hook, and will regenerate it.
    #[serde(skip)]
    pub manager: Option<Manager>,
}

impl Hook {
    /// The hook's path and state, as a message.
    pub fn describe(&self) -> String {
        let path = self.path.display();
        if self.is_unclear {
            return format!(
                "{path} is another hook, and its text does not show whether it runs the gate; to try it, stage a broken row and see that `git hook run {}` fails",
                self.name
            );
        }
        let source = if self.untried && self.state.runs() {
            " (by its text)"
        } else {
            ""
        };
        format!("{path} {}{source}", self.state.describe())
    }
}

/// A hook's text; empty if the file is missing or unreadable.
fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Who owns the hooks folder, which decides whether kittyclaw may write to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The folder is in the git directory, and serves all worktrees.
    Repository,
    /// `core.hooksPath` names a folder of checked-out files.
    Worktree,
    /// The folder is shared with other repositories.
    Global,
    /// A tool such as husky regenerates the folder.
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
        let configured = repo.path_setting("core.hooksPath");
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

    /// The folder that displaced hooks are moved to. It is a sibling of the hooks folder, so that a moved hook's
    /// relative paths and links still resolve.
    fn chained_dir(&self) -> PathBuf {
        self.dir.with_added_extension("chained")
    }

    /// Works out the state of both hooks from their text. Neither is run, since a hook may delete or publish things.
    pub fn survey(&self) -> [Hook; 2] {
        let binary = self.repo.local_setting(BINARY_KEY);
        SCRIPTS.map(|(name, pristine)| {
            let path = self.dir.join(name);
            // husky's generated hook runs the script of the same name one folder up.
            let script = if self.owner == Owner::Generated {
                self.dir.with_file_name(name)
            } else {
                path.clone()
            };
            let text = text_of(&script);
            let ours = text.contains(MARK);
            let is_missing = fs::symlink_metadata(&script).is_err();
            let reading = if text == pristine {
                Reading::Stops
            } else {
                self.read(name, &text, pristine)
            };
            let state = if is_missing {
                HookState::Missing
            } else if reading != Reading::Stops {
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
                manager: Manager::of(&text),
                state,
                chained: ours && self.chained_dir().join(name).exists(),
                untried: !is_missing && text != pristine,
                is_unclear: reading == Reading::Unclear,
                ours,
            }
        })
    }

    /// Whether the hook `name` enforces the gate, judging by its text and by the config of the tool that generated it.
    fn read(&self, name: &str, text: &str, pristine: &str) -> Reading {
        let settings = |names: &[&str]| {
            let files = names
                .iter()
                .filter_map(|name| Some(self.repo.worktree()?.join(name)));
            files.map(|file| text_of(&file) + "\n").collect::<String>()
        };
        let is_off =
            |variable| env_text(variable).is_some_and(|value| value == "0" || value == "false");
        let is_husky = self.owner == Owner::Generated;
        match Manager::of(text) {
            Some(Manager::Lefthook) if is_off("LEFTHOOK") => Reading::Passes,
            Some(Manager::Lefthook) => reading::of_lefthook(
                name,
                &settings(&[
                    "lefthook.yml",
                    "lefthook.yaml",
                    ".lefthook.yml",
                    ".lefthook.yaml",
                ]),
            ),
            // The pre-commit framework renames an existing hook to `NAME.legacy`, and keeps running it.
            Some(Manager::PreCommit)
                if text_of(&self.dir.join(name).with_extension("legacy")) == pristine =>
            {
                Reading::Stops
            }
            Some(Manager::PreCommit)
                if env_text("SKIP").is_some_and(|ids| ids.contains("kittyclaw")) =>
            {
                Reading::Passes
            }
            Some(Manager::PreCommit) => {
                reading::of_pre_commit(&settings(&[".pre-commit-config.yaml"]))
            }
            None if is_husky && is_off("HUSKY") => Reading::Passes,
            // husky runs its scripts with `sh -e`.
            None => reading::of_script(text, is_husky),
        }
    }
}
