//! Finding the config, and standing in for one that has vanished or cannot be read.
//!
//! Commands that write keep a copy of the last config that was good. It may hold secrets, so it
//! stays in this clone's git directory, and is no more readable than the original.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::sys::disk::Replacement;
use crate::sys::{digest, limit, path};

const SEALED_COPY: &str = "sealed-config";

/// Whose config to use when the main worktree and the current one both have one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prefer {
    /// The main worktree's, so that an old branch cannot change a verdict or a cap.
    #[default]
    Main,
    /// The current worktree's, for the queue that is in it.
    Current,
}

/// How things stand with the config file.
#[derive(Debug, Clone)]
pub enum Condition {
    /// It was read, or there has never been one.
    Good,
    /// There was one, and now there is none.
    Vanished,
    /// It cannot be read.
    Broken(Error),
    /// The caller named a file that does not exist, and that this clone has never seen.
    Misnamed(Error),
}

/// The config to go by. Unless its condition is good, that is the last good one.
#[derive(Debug)]
pub struct FoundConfig {
    pub config: Config,
    pub condition: Condition,
    /// What the file said, if there is one that can be read.
    pub text: Option<Vec<u8>>,
    copy: PathBuf,
    /// The file that the text came from, if the copy should have that text.
    to_keep: Option<PathBuf>,
}

/// A config's text, and where it was found.
struct Text {
    bytes: Result<Vec<u8>>,
    /// `None` for the one at a bare repository's HEAD.
    path: Option<PathBuf>,
    root: Option<PathBuf>,
}

impl FoundConfig {
    /// Looks for the config: at `explicit`, in the worktrees, or at a bare repository's HEAD.
    pub fn find(repo: &Repo, explicit: Option<&Path>, prefer: Prefer) -> Self {
        let name = explicit.map(|file| {
            format!(
                "-{}",
                digest::short(&path::canonical(file).to_string_lossy())
            )
        });
        let copy = repo
            .data_dir()
            .join(format!("last-good-config{}", name.unwrap_or_default()));
        let (current, main) = (repo.worktree().map(Path::to_owned), repo.main_worktree());
        let home = match (explicit, prefer) {
            (None, Prefer::Main) => main.clone().or(current.clone()),
            _ => current.clone(),
        };
        let text = match explicit {
            Some(file) => in_file(file.into(), current),
            None => {
                let mut roots = [main.clone(), current];
                if prefer == Prefer::Current {
                    roots.reverse();
                }
                let in_bare = || repo.worktree().is_none().then(|| at_head(repo)).flatten();
                roots
                    .into_iter()
                    .flatten()
                    .find_map(|root| in_file(root.join(FILE_NAME), Some(root)))
                    .or_else(in_bare)
            }
        };
        let remembered = || Config::parse(&limit::CONFIG.read(&copy).ok()??, "").ok();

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
                // A linked worktree's own config does not replace the main one's copy.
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
                    let committed = || Self::committed(repo).filter(|_| explicit.is_none());
                    let salvaged = || Config::salvage(text.bytes.as_deref().unwrap_or_default());
                    let config = remembered().or_else(committed).unwrap_or_else(salvaged);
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

    /// Keeps a good config as the last good one. A failure costs only the stand-in, so it is not
    /// reported.
    pub fn remember(&self, repo: &Repo) {
        self.copy_to(&self.copy, repo, || true);
    }

    /// Keeps a good config as the last that matched the seal, if it is new and `matches`.
    pub fn remember_as_sealed(&self, repo: &Repo, matches: impl FnOnce() -> bool) {
        self.copy_to(&repo.data_dir().join(SEALED_COPY), repo, matches);
    }

    /// The last config that matched the seal.
    pub fn sealed_copy(repo: &Repo) -> Option<Config> {
        Config::parse(
            &limit::CONFIG
                .read(&repo.data_dir().join(SEALED_COPY))
                .ok()??,
            "",
        )
        .ok()
    }

    /// Removes that copy.
    pub fn forget_sealed(repo: &Repo) {
        let _ = fs::remove_file(repo.data_dir().join(SEALED_COPY));
    }

    /// The config at HEAD, if that has a good one.
    pub fn committed(repo: &Repo) -> Option<Config> {
        at_head(repo)?.parse().ok()
    }

    fn copy_to(&self, copy: &Path, repo: &Repo, is_wanted: impl FnOnce() -> bool) {
        let (Some(bytes), Some(source)) = (&self.text, &self.to_keep) else {
            return;
        };
        if fs::read(copy).is_ok_and(|kept| kept == *bytes) || !is_wanted() {
            return;
        }
        let keep = || {
            repo.sharing().create_dir(path::parent(copy))?;
            let mut file = Replacement::of(copy, repo.sharing())?;
            file.set_mode(fs::metadata(source)?.permissions().mode() & 0o666)?;
            file.write_all(bytes)?;
            file.commit()
        };
        let _ = keep();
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
    let (head, mut objects) = (repo.head().ok()??, repo.objects());
    let blob = objects.file(head, FILE_NAME).transpose()?;
    let bytes =
        blob.and_then(|blob| Ok(objects.content(blob, FILE_NAME, limit::CONFIG)??.to_vec()));
    Some(Text {
        bytes,
        path: None,
        root: None,
    })
}
