//! Doing one thing in many repositories at once. Each keeps its own config, journal and notifiers, and
//! none can hold up another.

mod roster;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

pub use self::roster::Roster;
use crate::config::FILE_NAME;
use crate::error::{Context, Error, Result};
use crate::git::Repo;
use crate::sys::text::{NOT_UTF8, decode};
use crate::sys::{self, limit, path};
use crate::time::Span;
use crate::watchdog::rules::Health;
use crate::workspace::{Listener, Options, Workspace, folder_name};

/// The number of repositories worked on at once. A repository that has taken longer than `SLOW` is waiting for
/// something, and no longer counts.
const AT_ONCE: usize = 8;
const SLOW: Duration = Duration::from_millis(500);
/// The environment variables that would point every member of the fleet at the same repository.
const OVERRIDES: [&str; 4] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "KITTYCLAW_JOURNAL",
];

/// One repository of a fleet, and what came of the work there.
pub struct FleetMember<T> {
    /// The member's name, which is unique in the fleet.
    pub name: String,
    pub path: PathBuf,
    pub outcome: Result<T>,
}

/// The status of a member or a fleet, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FleetStatus {
    Ok,
    Warn,
    Unknown,
    Alert,
}

impl<T> FleetMember<T> {
    /// The member's status. `health` extracts the health from a successful outcome.
    pub fn status(&self, health: impl Fn(&T) -> Health) -> FleetStatus {
        self.outcome
            .as_ref()
            .map_or(FleetStatus::Unknown, |outcome| match health(outcome) {
                Health::Paused | Health::Ok => FleetStatus::Ok,
                Health::Warn => FleetStatus::Warn,
                Health::Alert => FleetStatus::Alert,
            })
    }
}

/// What a member's thread reports.
enum News<T> {
    Named(String),
    /// The outcome to report if the work does not finish.
    Interim(T),
    /// The final outcome; `None` for a second worktree of a repository that another thread handles.
    Done(Option<Result<T>>),
}

/// A listener that prefixes each message with the member's folder.
struct Labelled(String, Arc<dyn Listener>);

impl Listener for Labelled {
    fn warn(&self, warning: &Error) {
        self.1.warn(&warning.clone().within(&self.0));
    }

    fn note(&self, news: &str) {
        self.1.note(&format!("{}: {news}", self.0));
    }
}

/// Runs `work` in each repository of the folder or list at `fleet`, with `timeout` for each. `work` may report an
/// interim outcome, which is used if it does not finish. Returns the members sorted by name. `progress` receives the
/// number done, and the total.
pub fn survey<T: Send + 'static>(
    fleet: &Path,
    timeout: Span,
    listener: Arc<dyn Listener>,
    progress: impl Fn(u64, u64),
    work: impl Fn(&Workspace, &dyn Fn(T)) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<FleetMember<T>>> {
    let is_shared = |name: &&&str| {
        sys::env(name)
            .is_some_and(|value| **name != "KITTYCLAW_JOURNAL" || Path::new(&value).is_absolute())
    };
    if let Some(name) = OVERRIDES.iter().find(is_shared) {
        return Err(Error::new(format!(
            "{name} is set, and would make every repository of the fleet the same one"
        )));
    }
    let paths = Arc::<[PathBuf]>::from(paths_in(fleet)?);
    let work = Arc::new(work);
    let taken = Arc::new(Mutex::default());
    let (sender, news) = mpsc::channel();
    let silent = || Err(Error::new(format!("it did not finish in {timeout}")));
    let mut members: Vec<_> = paths
        .iter()
        .map(|path| {
            Some(FleetMember {
                name: folder_name(path),
                path: path.clone(),
                outcome: silent(),
            })
        })
        .collect();
    let mut waiting = 0..paths.len();
    let mut running = BTreeMap::<usize, Instant>::new();
    loop {
        // A thread that hangs cannot be stopped. It is left behind, and ends with the process.
        running.retain(|_, began| began.elapsed() < Duration::from(timeout));
        let busy = running
            .values()
            .filter(|began| began.elapsed() < SLOW)
            .count();
        for index in waiting.by_ref().take(AT_ONCE.saturating_sub(busy)) {
            let paths = paths.clone();
            let work = work.clone();
            let taken = Arc::clone(&taken);
            let sender = sender.clone();
            let listener = listener.clone();
            let visit = move || {
                sender.send((
                    index,
                    News::Done(visit(index, &paths, &taken, listener, &sender, &*work)),
                ))
            };
            std::thread::Builder::new()
                .spawn(visit)
                .context(|| "cannot start a thread")?;
            running.insert(index, Instant::now());
        }
        if running.is_empty() {
            return Ok(told_apart(members.into_iter().flatten().collect()));
        }
        progress(
            (paths.len() - waiting.len() - running.len()) as u64,
            paths.len() as u64,
        );
        match news.recv_timeout(SLOW / 5) {
            Ok((index, News::Named(name))) => members[index]
                .iter_mut()
                .for_each(|member| member.name.clone_from(&name)),
            Ok((index, News::Interim(outcome))) => {
                if let Some(member) = &mut members[index] {
                    member.outcome = Ok(outcome);
                }
            }
            Ok((index, News::Done(outcome))) => {
                running.remove(&index);
                members[index] = members[index]
                    .take()
                    .zip(outcome)
                    .map(|(member, outcome)| FleetMember { outcome, ..member });
            }
            Err(_) => {}
        }
    }
}

fn visit<T>(
    index: usize,
    paths: &[PathBuf],
    taken: &Mutex<BTreeSet<PathBuf>>,
    listener: Arc<dyn Listener>,
    sender: &Sender<(usize, News<T>)>,
    work: impl Fn(&Workspace, &dyn Fn(T)) -> Result<T>,
) -> Option<Result<T>> {
    let path = &paths[index];
    let listener = Arc::new(Labelled(folder_name(path), listener));
    let open = |dir: &Path| Workspace::open(dir, Options::default(), listener.clone());
    let opened = fs::canonicalize(path)
        .context(|| format!("cannot find {}", path.display()))
        .and_then(|dir| {
            let workspace = open(&dir)?;
            if [workspace.repo.worktree(), Some(workspace.repo.common_dir())].contains(&Some(&dir))
            {
                match seat(&workspace, paths) {
                    seat if seat == dir => Ok(workspace),
                    seat => open(&seat),
                }
            } else {
                // Git would fall back to an enclosing repository, whose verdict says nothing about this member.
                Err(Error::new(format!(
                    "{} is not the top of a git repository",
                    path.display()
                )))
            }
        });
    if let Ok(workspace) = &opened {
        let is_new = taken
            .lock()
            .ok()?
            .insert(workspace.repo.common_dir().into());
        if !is_new {
            return None;
        }
        let _ = sender.send((index, News::Named(workspace.name())));
    }
    Some(opened.and_then(|workspace| {
        work(&workspace, &|interim| {
            drop(sender.send((index, News::Interim(interim))))
        })
    }))
}

/// The worktree that a repository is judged from, whichever is found first: the main worktree, unless that has no
/// config and another of the fleet's `paths` has.
fn seat(workspace: &Workspace, paths: &[PathBuf]) -> PathBuf {
    let home = workspace.home();
    let common = workspace.repo.common_dir();
    let has_config = |dir: &Path| dir.join(FILE_NAME).exists();
    if has_config(&home) || !common.join("worktrees").exists() {
        return home;
    }
    paths
        .iter()
        .filter(|path| has_config(path))
        .filter_map(|path| fs::canonicalize(path).ok())
        .find(|dir| Repo::open(dir).is_ok_and(|repo| repo.common_dir() == common))
        .unwrap_or(home)
}

/// The repositories that are in a folder or have been, or the paths in a list.
fn paths_in(fleet: &Path) -> Result<Vec<PathBuf>> {
    let cannot = || format!("cannot read the fleet {}", fleet.display());
    let mut paths = Vec::new();
    if fs::metadata(fleet).context(cannot)?.is_dir() {
        for entry in fs::read_dir(fleet).context(cannot)? {
            let path = entry.context(cannot)?.path();
            // An unreadable entry, such as a dangling link, may have been a repository, and must show as unknown.
            let is_plain = path.is_file()
                || path.ends_with(".git")
                || path.ends_with("lost+found")
                || path.ends_with(roster::FOLDER);
            let has = |name| path.join(name).symlink_metadata().is_ok();
            let is_member =
                [".git", "HEAD", FILE_NAME].into_iter().any(has) || fs::read_dir(&path).is_err();
            paths.extend((!is_plain && is_member).then_some(path));
        }
        paths.extend(
            Roster::of(fleet)
                .members()?
                .iter()
                .map(|name| fleet.join(name)),
        );
    } else {
        let bytes = limit::CONFIG.read(fleet)?.unwrap_or_default();
        let text = decode(&bytes)
            .map_err(|line| Error::new(format!("{}:{line}: {NOT_UTF8}", fleet.display())))?;
        let at_home =
            |line: &str| Some(Path::new(&sys::env("HOME")?).join(line.strip_prefix("~/")?));
        let lines = text
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        paths.extend(
            lines.map(|line| at_home(line).unwrap_or_else(|| path::parent(fleet).join(line))),
        );
    }
    let paths = BTreeSet::from_iter(
        paths
            .iter()
            .map(std::path::absolute)
            .collect::<Result<Vec<_>, _>>()
            .context(cannot)?,
    );
    if paths.is_empty() {
        Err(
            Error::new(format!("{} holds no repository", fleet.display()))
                .hint("name a folder of repositories, or a file with a path on each line"),
        )
    } else {
        Ok(paths.into_iter().collect())
    }
}

/// Sorts the members by name, and appends the member's path to each duplicate name.
fn told_apart<T>(mut members: Vec<FleetMember<T>>) -> Vec<FleetMember<T>> {
    members.sort_by(|one, other| one.name.cmp(&other.name));
    for namesakes in members
        .chunk_by_mut(|one, other| one.name == other.name)
        .filter(|namesakes| namesakes.len() > 1)
    {
        namesakes
            .iter_mut()
            .for_each(|member| member.name += &format!(" ({})", member.path.display()));
    }
    members
}
