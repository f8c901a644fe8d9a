//! `kittyclaw.toml`: where it is found and what it says.

mod channel;
mod notify;
mod queue;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

pub use self::channel::{Cadence, Channel, Deps, PackageManager, RetryPolicy};
pub use self::notify::{Notifier, Secret, Service};
pub use self::queue::{Count, Queue};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::sys::limit;
use crate::sys::text::{NOT_UTF8, decode, excerpt, join, line_at};
use crate::time::Span;

pub const FILE_NAME: &str = "kittyclaw.toml";
pub const DEFAULT_CHANNEL: &str = "deploy";
pub const DEFAULT_QUEUE: &str = "posts";

#[derive(Debug, Clone, Default)]
pub struct Config {
    pub sync: Option<Sync>,
    pub channels: BTreeMap<String, Channel>,
    pub queues: BTreeMap<String, Queue>,
    pub notifiers: BTreeMap<String, Notifier>,
    /// The worktree that it belongs to.
    pub root: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct Sync {
    pub remote: String,
    pub timeout: Option<Span>,
}

/// Whose config to use when the two worktrees both have one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefer {
    /// So that an old branch cannot change a verdict or a cap.
    Main,
    Current,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    sync: Option<String>,
    sync_timeout: Option<Span>,
    #[serde(default)]
    channel: BTreeMap<String, Spanned<channel::Table>>,
    #[serde(default)]
    queue: BTreeMap<String, Spanned<Queue>>,
    #[serde(default)]
    notify: BTreeMap<String, Spanned<notify::Table>>,
}

impl Config {
    pub fn load(repo: &Repo, explicit: Option<&Path>, prefer: Prefer) -> Result<Self> {
        let current = repo.worktree().map(Path::to_owned);
        if let Some(path) = explicit {
            let missing =
                || Error::new(format!("the config file {} does not exist", path.display()));
            return Self::read(path, current)?.ok_or_else(missing);
        }
        let mut roots = [repo.main_worktree(), current.clone()];
        if prefer == Prefer::Current {
            roots.reverse();
        }
        for root in roots.iter().flatten() {
            if let Some(config) = Self::read(&root.join(FILE_NAME), Some(root.clone()))? {
                return Ok(config);
            }
        }
        Ok(Self {
            root: current,
            ..Self::default()
        })
    }

    fn read(path: &Path, root: Option<PathBuf>) -> Result<Option<Self>> {
        let Some(bytes) = limit::CONFIG.read(path)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            root,
            ..Self::parse(&bytes, &path.to_string_lossy())?
        }))
    }

    /// `origin` names the text in errors.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let text =
            decode(bytes).map_err(|line| Error::new(format!("{origin}:{line}: {NOT_UTF8}")))?;
        let at = |offset: usize, cause: &str| {
            let line = line_at(&text, offset);
            let source = text.lines().nth(line - 1).unwrap_or_default();
            // Only up to the `=`: the value may be a secret.
            let shown = source
                .split_inclusive('=')
                .next()
                .map(|key| format!("{line} | {}", excerpt(key, 80)));
            Error::new(format!("{origin}:{line}: {cause}")).details(shown)
        };
        let file: File = toml::from_str(&text).map_err(|error| {
            let cause = error.message().trim_end();
            let cause = if cause.starts_with("invalid") && cause.contains("://") {
                "this key is not of the right type"
            } else {
                cause
            };
            at(error.span().map_or(0, |span| span.start), cause)
        })?;
        Ok(Self {
            sync: file.sync.map(|remote| Sync {
                remote,
                timeout: file.sync_timeout,
            }),
            channels: settle("channel", file.channel, channel::Table::settle, at)?,
            queues: settle("queue", file.queue, Queue::settle, at)?,
            notifiers: settle("notify", file.notify, notify::Table::settle, at)?,
            root: None,
        })
    }

    /// Whether the config says what to watch. If not, every channel in the journal is daily.
    pub fn declares_subjects(&self) -> bool {
        !self.channels.is_empty() || !self.queues.is_empty()
    }

    pub fn channel(&self, name: &str) -> Channel {
        match self.channels.get(name) {
            Some(channel) => channel.clone(),
            None if self.declares_subjects() => Channel::unscheduled(),
            None => Channel::daily(),
        }
    }

    /// The only configured channel, or else `deploy`.
    pub fn default_channel(&self) -> &str {
        let mut names = self.channels.keys();
        names
            .next()
            .filter(|_| names.len() == 0)
            .map_or(DEFAULT_CHANNEL, String::as_str)
    }

    /// The warning for a receipt that no watchdog will look at.
    pub fn undeclared(&self, channel: &str) -> Option<String> {
        (!self.channels.is_empty() && !self.channels.contains_key(channel)).then(|| {
            let declared = join(self.channels.keys(), ", ");
            format!("channel {channel:?} is not in {FILE_NAME}, which has {declared}; the watchdog ignores it")
        })
    }
}

/// Checks what no single key can show, and blames the table's first line.
fn settle<T, U>(
    section: &str,
    tables: BTreeMap<String, Spanned<T>>,
    check: impl Fn(T) -> Result<U, String>,
    at: impl Fn(usize, &str) -> Error,
) -> Result<BTreeMap<String, U>> {
    let one = |(name, table): (String, Spanned<T>)| {
        let start = table.span().start;
        let settled = check(table.into_inner())
            .map_err(|cause| at(start, &format!("[{section}.{name}]: {cause}")))?;
        Ok((name, settled))
    };
    tables.into_iter().map(one).collect()
}
