//! Writing a first config.

mod draft;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde::Serialize;

use crate::config::{Config, FILE_NAME};
use crate::error::{Context, Error, Refusal, Result};
use crate::ledger::Consistency;
use crate::model::ChannelName;
use crate::queue::adopt::{self, Learned};
use crate::sys::path;
use crate::sys::text::shell_word;
use crate::workspace::{Workspace, program};

/// The config that was guessed, and what became of it.
#[derive(Serialize)]
pub struct Initialised {
    pub path: String,
    pub written: bool,
    /// The text of the file.
    pub config: String,
    pub channels: Vec<ChannelName>,
    /// The path of the queue that was found.
    pub queue: Option<String>,
    /// How well the settings fit that queue.
    #[serde(flatten)]
    pub fit: Option<Learned>,
    pub crontab: String,
    /// Whether the config turns `sync` on.
    pub sync: bool,
    /// Whether the caller, the journal or a deploy script shows that the repository is for deploys.
    #[serde(skip)]
    pub is_for_deploys: bool,
    /// How many lines are marked as guessed.
    #[serde(skip)]
    pub guesses: usize,
}

/// What the caller knows of the repository's queue.
#[derive(Clone, Copy)]
pub enum QueueFile<'a> {
    Unknown,
    At(&'a Path),
    Absent,
}

/// Guesses a config and, unless `dry_run`, writes it where there is none.
pub fn init(workspace: &Workspace, file: QueueFile<'_>, dry_run: bool) -> Result<Initialised> {
    let _shown = workspace.busy("looking at the repository");
    let repo = &workspace.repo;
    let root = repo.require_worktree()?;
    // The main worktree's config is the one that the watchdog reads, so a second would be ignored.
    let main = repo.main_worktree().unwrap_or_else(|| root.into());
    let existing = Some(main.join(FILE_NAME)).filter(|path| path.exists());
    let target = workspace
        .options
        .config_file
        .clone()
        .or(existing)
        .unwrap_or_else(|| root.join(FILE_NAME));

    // An existing config is refused first, so that nobody is asked about a queue for nothing.
    if !dry_run && target.exists() {
        return Err(exists(&target));
    }
    let snapshot = workspace.read(Consistency::Local)?;
    let queue = match file {
        QueueFile::Unknown => adopt::learn(repo, None, snapshot.now)?,
        QueueFile::At(file) => {
            adopt::learn(repo, Some(&path::from_root(root, file)?), snapshot.now)?
        }
        QueueFile::Absent => None,
    };
    let draft = draft::draft(repo, &snapshot, queue)?;
    Config::parse(draft.text.as_bytes(), "the config that was guessed")?;
    if !dry_run {
        create(&target, &draft.text)?;
    }
    Ok(Initialised {
        path: target.to_string_lossy().into_owned(),
        written: !dry_run,
        config: draft.text,
        channels: draft.channels,
        queue: draft.queue.as_ref().map(|found| found.path.clone()),
        fit: draft.queue,
        crontab: crontab_line(workspace, &main)?,
        guesses: draft.guesses,
        is_for_deploys: matches!(file, QueueFile::Absent)
            || has_deploy_script(root)
            || snapshot
                .known_state()
                .channels
                .values()
                .any(|channel| channel.has_deploys),
        sync: draft.syncs,
    })
}

fn has_deploy_script(root: &Path) -> bool {
    let folders = ["", "bin", "scripts"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(root.join(folder)));
    folders.flatten().flatten().any(|entry| {
        entry
            .path()
            .file_stem()
            .is_some_and(|stem| stem == "deploy")
    })
}

fn exists(path: &Path) -> Error {
    Error::refused(
        Refusal::Exists,
        format!("{} exists already", path.display()),
    )
    .hint("--dry-run prints what would be guessed")
}

fn create(path: &Path, text: &str) -> Result<()> {
    let cannot = || format!("cannot write {}", path.display());
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(exists(path));
        }
        created => created.context(cannot)?,
    };
    file.write_all(text.as_bytes())
        .inspect_err(|_| _ = fs::remove_file(path))
        .context(cannot)
}

/// The crontab line that runs the watchdog. The paths must be absolute, because cron has a minimal `PATH` and starts in
/// the home directory.
pub fn crontab_line(workspace: &Workspace, root: &Path) -> Result<String> {
    // Cron treats an unescaped `%` as the end of the command.
    let word = |path: &Path| shell_word(&path.to_string_lossy()).replace('%', r"\%");
    let config = match &workspace.options.config_file {
        Some(file) => format!(" --config {}", word(&path::canonical(file))),
        None => String::new(),
    };
    Ok(format!(
        "*/10 * * * * {} -C {}{config} watchdog check --quiet",
        word(&program()?),
        word(root)
    ))
}
