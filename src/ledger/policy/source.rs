//! Finding the config, and a fallback for a config that has vanished or cannot be read.
//!
//! Commands that write keep a copy of the last good config. The copy may hold secrets, so it stays in this clone's git
//! directory, and is no more readable than the original.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::config::{Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::git::{ObjectId, Repo};
use crate::ledger::journal::{Note, Storage};
use crate::sys::{limit, path};

/// Which config to use when both the main worktree and the current worktree have a config file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prefer {
    /// The main worktree's config, so that an old branch cannot change a verdict or a cap.
    #[default]
    Main,
    /// The current worktree's config, for working on a queue in that worktree.
    Current,
}

/// Where to look for the config.
#[derive(Debug, Clone, Default)]
pub struct ConfigSource {
    /// A file to use in place of `kittyclaw.toml`.
    pub file: Option<PathBuf>,
    pub prefer: Prefer,
    /// The commit that this worktree is about to be pulled to, whose config is the one that counts.
    pub pulled: Option<ObjectId>,
}

/// The result of trying to read the config file.
#[derive(Debug, Clone)]
pub enum Condition {
    /// The file was read, or there has never been a config file.
    Good,
    /// The file existed before, and is now missing.
    Vanished,
    /// The file cannot be read or parsed.
    Broken(Error),
    /// The caller named a file that does not exist, and that this clone has never seen.
    Misnamed(Error),
}

/// The config to use. Unless `condition` is `Good`, `config` is a fallback: the last good config, if there is any.
#[derive(Debug)]
pub struct FoundConfig {
    pub(super) config: Config,
    pub(super) condition: Condition,
    /// The config file's contents, if the file exists and can be read.
    pub(super) text: Option<Vec<u8>>,
    copy: Note,
    /// The file that `text` came from; `None` if the text must not be saved as the last good config.
    to_keep: Option<PathBuf>,
}

/// A config's text, and where it was found.
struct Text {
    bytes: Result<Vec<u8>>,
    /// The config file's path; `None` for a config that was read from a commit, such as a bare repository's HEAD.
    path: Option<PathBuf>,
    root: Option<PathBuf>,
}

impl FoundConfig {
    /// Looks for the config: in the file that `source` names, in the worktrees, or at a bare repository's HEAD.
    pub fn find(repo: &Repo, notes: &dyn Storage, source: &ConfigSource) -> Self {
        let explicit = source.file.as_deref();
        let prefer = source.prefer;
        let in_worktree = |file: PathBuf, root: Option<PathBuf>| {
            let committed = root.as_deref().and_then(|root| {
                // The files of a parked worktree are an old commit's, and those of one that is about to be pulled soon will be.
                let commit = match source.pulled {
                    Some(tip) if repo.worktree() == Some(root) => tip,
                    _ => repo.parked_from(root)?,
                };
                in_commit(
                    repo,
                    commit,
                    path::canonical(&file).strip_prefix(root).ok()?.to_str()?,
                )
            });
            match committed {
                Some(text) => Some(Text {
                    path: Some(file),
                    root,
                    ..text
                }),
                None => in_file(file, root),
            }
        };
        let name = explicit.map(|file| path::canonical(file).to_string_lossy().into_owned());
        let copy = Note::last_good_config(name.as_deref());
        let current = repo.worktree().map(Path::to_owned);
        let main = repo.main_worktree();
        let home = match (explicit, prefer) {
            (None, Prefer::Main) => main.clone().or(current.clone()),
            _ => current.clone(),
        };
        let text = match explicit {
            Some(file) => in_worktree(file.into(), current),
            None => {
                let mut roots = [main.clone(), current];
                if prefer == Prefer::Current {
                    roots.reverse();
                }
                let in_bare = || repo.worktree().is_none().then(|| at_head(repo)).flatten();
                roots
                    .into_iter()
                    .flatten()
                    .find_map(|root| in_worktree(root.join(FILE_NAME), Some(root)))
                    .or_else(in_bare)
            }
        };
        let remembered = || {
            Self::kept(notes, &copy)
                .or_else(|| explicit.is_none().then(|| Self::committed(repo))?)
        };

        let (config, condition, root, to_keep) = match &text {
            None => match (remembered(), explicit) {
                (Some(config), _) => (config, Condition::Vanished, home, None),
                (None, Some(file)) => {
                    let error =
                        Error::new(format!("the config file {} does not exist", file.display()));
                    (Config::default(), Condition::Misnamed(error), home, None)
                }
                (None, None) => (
                    Config::default(),
                    Condition::Good,
                    repo.worktree().map(Path::to_owned),
                    None,
                ),
            },
            Some(text) => match text.parse() {
                // A linked worktree's own config does not replace the saved copy of the main worktree's config.
                Ok(config) => {
                    let is_main = explicit.is_some() || main.is_none() || text.root == main;
                    let source = text
                        .path
                        .clone()
                        .unwrap_or_else(|| repo.common_dir().join("HEAD"));
                    (
                        config,
                        Condition::Good,
                        text.root.clone(),
                        is_main.then_some(source),
                    )
                }
                Err(error) => {
                    let salvaged = || Config::salvage(text.bytes.as_deref().unwrap_or_default());
                    let config = remembered().unwrap_or_else(salvaged);
                    (config, Condition::Broken(error), text.root.clone(), None)
                }
            },
        };
        Self {
            config: Config { root, ..config },
            condition,
            text: text.and_then(|text| text.bytes.ok()),
            copy,
            to_keep,
        }
    }

    /// A config that was parsed from `text`, for a clone that has no files.
    #[cfg(test)]
    pub fn of_text(text: &str, config: &Config) -> Self {
        Self {
            config: config.clone(),
            condition: Condition::Good,
            text: Some(text.into()),
            copy: Note::last_good_config(None),
            to_keep: Some(PathBuf::new()),
        }
    }

    /// Saves a copy of the config as the last good config, if it is good.
    pub(super) fn remember(&self, notes: &dyn Storage) {
        self.copy_to(self.copy.clone(), notes);
    }

    /// The config that is saved in `note`, if the note exists and parses.
    pub(super) fn kept(notes: &dyn Storage, note: &Note) -> Option<Config> {
        Config::parse(&notes.load(note)?, "").ok()
    }

    /// The config at HEAD, if it exists and parses.
    pub(super) fn committed(repo: &Repo) -> Option<Config> {
        at_head(repo)?.parse().ok()
    }

    /// The config in `commit`; `None` if the commit has no config file.
    pub fn at_commit(repo: &Repo, commit: ObjectId) -> Option<Result<Config>> {
        Some(
            in_commit(repo, commit, FILE_NAME)?
                .bytes
                .and_then(|bytes| Config::parse(&bytes, FILE_NAME)),
        )
    }

    /// Writes the config's text to `note`, unless the config is a linked worktree's own or the note is up to date.
    pub(super) fn copy_to(&self, note: Note, notes: &dyn Storage) {
        if let (Some(bytes), Some(source)) = (&self.text, &self.to_keep)
            && notes.load(&note).as_ref() != Some(bytes)
        {
            let mode = fs::metadata(source).map_or(0o600, |file| file.permissions().mode() & 0o666);
            notes.save(&note.with_mode(mode), bytes);
        }
    }
}

impl Text {
    fn parse(&self) -> Result<Config> {
        let origin = self
            .path
            .as_ref()
            .map_or(format!("HEAD:{FILE_NAME}"), |path| {
                path.display().to_string()
            });
        Config::parse(self.bytes.as_ref().map_err(Error::clone)?, &origin)
    }
}

fn in_file(file: PathBuf, root: Option<PathBuf>) -> Option<Text> {
    let bytes = limit::CONFIG.read(&file).transpose()?;
    Some(Text {
        bytes,
        path: Some(file),
        root,
    })
}

fn at_head(repo: &Repo) -> Option<Text> {
    in_commit(repo, repo.own_tip().ok()??, FILE_NAME)
}

fn in_commit(repo: &Repo, commit: ObjectId, path: &str) -> Option<Text> {
    let mut objects = repo.objects();
    let blob = objects.file(commit, path).transpose()?;
    let bytes = blob.and_then(|blob| Ok(objects.content(blob, path, limit::CONFIG)??.to_vec()));
    Some(Text {
        bytes,
        path: None,
        root: None,
    })
}
