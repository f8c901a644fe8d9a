//! Parsing and validation of `kittyclaw.toml`.
//!
//! A setting is one field of [`Channel`], [`Queue`] or [`Notifier`]. Its `serde` attributes give its default and say how
//! it is read, and a seal covers whatever it serializes to.

mod canonical;
mod channel;
mod defaults;
pub mod draft;
mod mistakes;
mod notify;
mod probe;
mod queue;
mod selection;
mod statuses;
mod sync;
mod values;
pub mod words;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

pub use self::channel::{
    Cadence, Channel, ChannelKind, Deps, MOST_PER_DAY, PackageManager, PastRule, RetryPolicy,
    Window,
};
pub use self::notify::{EventKind, GitHubProject, Notifier, Secret, Service};
pub use self::probe::{HeaderVariables, ProbeSpec, ProbeUrl};
pub use self::queue::{Count, Fields, Format, Network, Queue};
pub use self::selection::{Expiry, OrderBy, OrderKey, PerSlot, SentList, Undated};
pub use self::statuses::RowStatus;
pub use self::sync::Syncing;
use crate::error::{Error, Result};
use crate::model::{ChannelName, Level, NotifierName, QueueName, Subject};
use crate::sys::text::{NOT_UTF8, decode, join, line_at};
use crate::time::Span;

/// The name of the config file, which is at the root of a worktree.
pub const FILE_NAME: &str = "kittyclaw.toml";
/// The default channel for a receipt, used unless exactly one channel is configured.
pub const DEFAULT_CHANNEL: &str = "deploy";
/// The name of the queue when none is configured.
pub const DEFAULT_QUEUE: &str = "posts";

/// The parsed contents of `kittyclaw.toml`. The default value is the config of an empty file.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// The repository's name, if the file gives one.
    pub name: Option<String>,
    pub sync: Option<Syncing>,
    /// Whether the file sets `sync = false`, which declares that no other clone deploys or posts.
    pub is_only_clone: bool,
    pub channels: BTreeMap<ChannelName, Channel>,
    pub queues: BTreeMap<QueueName, Queue>,
    pub notifiers: BTreeMap<NotifierName, Notifier>,
    /// The root of the worktree that this config belongs to.
    pub root: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    sync: Option<sync::RemoteName>,
    sync_timeout: Option<Span>,
    #[serde(default)]
    sync_ref: sync::RefName,
    sync_create: Option<bool>,
    sync_required: Option<bool>,
    resolve_after: Option<Span>,
    #[serde(default)]
    channel: BTreeMap<ChannelName, Spanned<Channel>>,
    #[serde(default)]
    queue: BTreeMap<QueueName, Spanned<Queue>>,
    #[serde(default)]
    notify: BTreeMap<NotifierName, Spanned<Notifier>>,
}

impl Config {
    /// Reads a config's text.
    /// `origin` names the text in errors.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let text =
            decode(bytes).map_err(|line| Error::new(format!("{origin}:{line}: {NOT_UTF8}")))?;
        let at = |offset: usize, cause: &str| {
            let line = line_at(&text, offset);
            let shown = mistakes::keys_at(&text, offset).map(|keys| format!("{line} | {keys}"));
            Error {
                quotes_source: true,
                ..Error::new(format!("{origin}:{line}: {cause}")).details(shown)
            }
        };
        let file: File = toml::from_str(&text).map_err(|error| {
            let cause = error.message().trim_end();

            at(
                error.span().map_or(0, |span| span.start),
                &mistakes::in_plain_words(cause),
            )
        })?;
        let starts = BTreeMap::from_iter(
            file.channel
                .iter()
                .map(|(name, table)| (name.clone(), table.span().start)),
        );
        let queue_starts = Vec::from_iter(file.queue.values().map(|table| table.span().start));
        let mut config = Self {
            name: file.name.filter(|name| !name.trim().is_empty()),
            is_only_clone: matches!(file.sync, Some(sync::RemoteName(None))),
            sync: file.sync.and_then(|remote| remote.0).map(|remote| Syncing {
                remote,
                reference: file.sync_ref.0,
                timeout: file.sync_timeout,
                create: file.sync_create,
                required: file.sync_required,
            }),
            channels: validate("channel", file.channel, Channel::validate, at)?,
            queues: validate("queue", file.queue, Queue::validate, at)?,
            notifiers: validate("notify", file.notify, Notifier::validate, at)?,
            root: None,
        };
        for (name, start) in starts {
            config
                .check_requires(&name)
                .and_then(|()| config.check_watching(&name))
                .map_err(|cause| at(start, &format!("[channel.{name}]: {cause}")))?;
        }
        for (old, present) in config.renames() {
            for notifier in config.notifiers.values_mut() {
                if notifier.names(&Subject::Channel(old.clone())) {
                    notifier
                        .renamed_subjects
                        .push(Subject::Channel(present.clone()));
                }
            }
        }
        if config.queues.len() > 1 {
            for (name, queue) in &mut config.queues {
                queue.select_with("--queue", name);
            }
        }
        for ((name, queue), start) in config.queues.iter().zip(queue_starts) {
            if let Some((other, _)) = config
                .queues
                .iter()
                .find(|(other, it)| *other != name && queue.takes_rows_of(it))
            {
                let cause = format!(
                    "[queue.{name}] would take the rows of [queue.{other}] as it sends them"
                );
                return Err(at(start, &cause).hint("make them one queue with `targets`, or give each a `mark` and `posted` of its own"));
            }
        }
        let of_channels = config
            .channels
            .values_mut()
            .map(|channel| &mut channel.resolve_after);
        for own in of_channels.chain(
            config
                .queues
                .values_mut()
                .map(|queue| &mut queue.resolve_after),
        ) {
            *own = own.or(file.resolve_after);
        }
        Ok(config)
    }

    fn check_watching(&self, name: &ChannelName) -> Result<(), String> {
        let channel = &self.channels[name];
        let is_taken = |old: &&ChannelName| {
            self.queues.contains_key(&***old)
                || self
                    .channels
                    .iter()
                    .any(|(other, it)| other == *old || other != name && it.was.contains(old))
        };
        match channel.was.iter().find(is_taken) {
            Some(old) => Err(format!("`was` names {old}, which another table has too")),
            None if channel.watch_probes && channel.probes.is_empty() => {
                Err("`watch_probes` needs `probes`".into())
            }
            None => Ok(()),
        }
    }

    /// A map from each former channel name to the channel's current name.
    pub fn renames(&self) -> BTreeMap<ChannelName, ChannelName> {
        let pairs = self.channels.iter().flat_map(|(name, channel)| {
            channel
                .was
                .iter()
                .map(move |old| (old.clone(), name.clone()))
        });
        pairs.collect()
    }

    fn check_requires(&self, name: &ChannelName) -> Result<(), String> {
        let Some(upstream) = self.upstream_of(name).next() else {
            return Ok(());
        };
        match self.channels.get(upstream) {
            None => Err(format!(
                "`requires` names {upstream:?}, and there is no such channel"
            )),
            Some(channel) if channel.is_job() => Err(format!(
                "`requires` names {upstream}, a job, which ships no commit"
            )),
            Some(_) if self.upstream_of(name).any(|other| other == name) => {
                Err("`requires` leads back to this channel".into())
            }
            Some(_) => Ok(()),
        }
    }

    /// The channels that a commit must pass before it reaches `name`, nearest first.
    pub fn upstream_of(&self, name: &ChannelName) -> impl Iterator<Item = &ChannelName> {
        let required_by = |name: &ChannelName| self.channels.get(name)?.requires.as_ref();
        std::iter::successors(required_by(name), move |name| required_by(name))
            .take(self.channels.len())
    }

    /// Recovers the channel names, queue names and sync remote from a config that does not parse. They are enough to
    /// record a fact in the right place.
    pub(crate) fn salvage(bytes: &[u8]) -> Self {
        let text = decode(bytes).unwrap_or_default();
        let table = toml::de::DeTable::parse_recoverable(&text).0.into_inner();
        let get = |key: &str| table.get(key).map(Spanned::get_ref);
        let names = |section: &str| {
            let tables = get(section)
                .and_then(|tables| tables.as_table())
                .into_iter();
            tables
                .flat_map(|tables| tables.keys())
                .map(|name| name.get_ref().to_string())
        };
        let sync = get("sync")
            .and_then(|remote| remote.as_str())
            .map(|remote| Syncing {
                reference: get("sync_ref")
                    .and_then(|name| name.as_str())
                    .unwrap_or(crate::git::DEFAULT_REF)
                    .into(),
                ..Syncing::through(remote)
            });
        Self {
            sync,
            channels: names("channel")
                .map(|name| (name.into(), Channel::unscheduled()))
                .collect(),
            queues: names("queue")
                .map(|name| (name.into(), Queue::default()))
                .collect(),
            ..Self::default()
        }
    }

    /// The name that a channel has now, which is `name` itself unless a channel lists it under `was`.
    pub fn present_name<'a>(&'a self, name: &'a ChannelName) -> &'a ChannelName {
        self.channels
            .iter()
            .find(|(_, channel)| channel.was.contains(name))
            .map_or(name, |(present, _)| present)
    }

    /// The settings of a channel. If no channel is configured, every name gets the default daily schedule, except a
    /// queue's name, whose channel holds that queue's posts.
    pub fn channel(&self, name: &ChannelName) -> Channel {
        match self.channels.get(self.present_name(name)) {
            Some(channel) => channel.clone(),
            None if self.channels.is_empty() && !self.queues.contains_key(&**name) => {
                Channel::daily()
            }
            None => Channel::unscheduled(),
        }
    }

    /// The present name of the `given` channel, or else the only configured channel, or else that of `deploy`.
    pub fn channel_or_default(&self, given: Option<&ChannelName>) -> ChannelName {
        let mut names = self.channels.keys();
        match (given, names.next(), names.next()) {
            (Some(given), ..) => self.present_name(given).clone(),
            (None, Some(only), None) => only.clone(),
            (None, ..) => self.present_name(&DEFAULT_CHANNEL.into()).clone(),
        }
    }

    /// The environment variables that the config names, each of which holds a secret.
    pub fn secret_variables(&self) -> Vec<&str> {
        let of_probes = self
            .channels
            .values()
            .flat_map(|channel| &channel.probes)
            .flat_map(|probe| probe.headers.0.values());
        of_probes
            .chain(self.notifiers.values().flat_map(Notifier::variables))
            .map(String::as_str)
            .collect()
    }

    /// The notifiers that are sent notices.
    pub fn notice_receivers(&self) -> impl Iterator<Item = (&NotifierName, &Notifier)> {
        self.notifiers
            .iter()
            .filter(|(_, notifier)| !notifier.events.is_empty())
    }

    /// Whether any notifier is to be told of an incident of `subject` at `level`.
    pub fn routes(&self, subject: &Subject, level: Level) -> bool {
        self.notice_receivers()
            .any(|(_, notifier)| notifier.wants(subject, level))
    }

    /// Whether any notifier takes incidents. A heartbeat does not, and nor does one that hears only of deploys.
    pub fn has_incident_notifier(&self) -> bool {
        self.notifiers
            .values()
            .any(|notifier| notifier.events.contains(&EventKind::Incident))
    }

    /// What is wrong with the `given` channel and targets, if the config does not declare them. A config with no channels
    /// accepts any channel, and a channel with no `targets` accepts any target.
    pub fn undeclared<'a>(
        &self,
        given: Option<&ChannelName>,
        targets: impl IntoIterator<Item = &'a str>,
    ) -> Option<Error> {
        let channel = &self.channel_or_default(given);
        let Some(Channel {
            targets: listed, ..
        }) = self.channels.get(channel)
        else {
            let listed = join(self.channels.keys(), ", ");
            let message = match given {
                _ if self.channels.is_empty() => return None,
                Some(given) => {
                    format!("channel {given:?} is not in {FILE_NAME}, which has {listed}")
                }
                None => format!("no --channel was given, and {FILE_NAME} has {listed}"),
            };
            return Some(Error::new(message).hint("name one of those with --channel"));
        };
        let target = targets
            .into_iter()
            .find(|target| !listed.is_empty() && !listed.iter().any(|it| it == target))?;
        let message = format!(
            "target {target:?} is not in [channel.{channel}], which has {}",
            join(listed, ", ")
        );
        Some(Error::new(message).hint("name one of those with --target"))
    }
}

/// Runs `check`, the validation that spans several keys, on each table. An error points at the table's first line.
fn validate<N: Ord + std::fmt::Display, T, U>(
    section: &str,
    tables: BTreeMap<N, Spanned<T>>,
    check: impl Fn(T) -> Result<U, String>,
    at: impl Fn(usize, &str) -> Error,
) -> Result<BTreeMap<N, U>> {
    let one = |(name, table): (N, Spanned<T>)| {
        let start = table.span().start;
        let settled = check(table.into_inner())
            .map_err(|cause| at(start, &format!("[{section}.{name}]: {cause}")))?;
        Ok((name, settled))
    };
    tables.into_iter().map(one).collect()
}
