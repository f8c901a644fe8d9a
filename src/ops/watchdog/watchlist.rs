//! Which subjects are watched, and judging them all.

use std::collections::BTreeMap;

use super::briefing;
use crate::config::{Cadence, Channel, Config, DEFAULT_CHANNEL, FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::ledger::Snapshot;
use crate::model::{ChannelName, Level, QueueName, Reason, Subject};
use crate::ops::Workspace;
use crate::ops::queue::posts;
use crate::ops::seal::{self, Governing};
use crate::queue::{Document, Situation, Store};
use crate::rules::{Health, Verdict, channel_verdict};
use crate::state::{ChannelState, State};
use crate::sys::text::{count, join};
use crate::time::{Span, UTC};

/// The configured channels or, if there are none, those that have receipts in the journal.
pub(in crate::ops) fn channel_names(config: &Config, state: &State) -> Vec<ChannelName> {
    if !config.channels.is_empty() {
        return config.channels.keys().cloned().collect();
    }
    // A configured queue is watched in its own way, and so are its posts.
    let is_watched =
        |(name, channel): &(&ChannelName, &ChannelState)| match config.queues.is_empty() {
            true => channel
                .first_receipt_at
                .or(channel.earliest_future)
                .is_some(),
            false => channel.has_deploys && !config.queues.contains_key(&***name),
        };
    let seen: Vec<_> = state
        .channels
        .iter()
        .filter(is_watched)
        .map(|(name, _)| name.clone())
        .collect();
    if seen.is_empty() && config.queues.is_empty() {
        vec![DEFAULT_CHANNEL.into()]
    } else {
        seen
    }
}

/// The subjects that `name` means: a channel, a queue, both, or one spelled out as `queue/posts`.
pub(super) fn subjects_named(name: &str, config: &Config, state: &State) -> Result<Vec<Subject>> {
    let channels = channel_names(config, state)
        .into_iter()
        .map(Subject::Channel);
    let all: Vec<_> = channels
        .chain(config.queues.keys().cloned().map(Subject::Queue))
        .collect();
    let spelled_out = Subject::from(name.to_owned());
    let meanings = [
        spelled_out.clone(),
        Subject::Channel(name.into()),
        Subject::Queue(name.into()),
    ];
    let named: Vec<_> = all
        .iter()
        .filter(|subject| meanings.contains(subject))
        .cloned()
        .collect();
    match spelled_out {
        _ if !named.is_empty() => Ok(named),
        Subject::Journal => Ok(vec![Subject::Journal]),
        _ => Err(Error::new(format!("nothing named {name:?} is watched"))
            .hint(format!("the watchdog looks at {}", join(all, ", ")))),
    }
}

/// What a check looks at. The queues are read beforehand, outside the journal's lock.
pub(in crate::ops) struct Watchlist<'a> {
    workspace: &'a Workspace,
    /// Whether incidents will follow the verdicts.
    pub is_recorded: bool,
    /// The names of channels and queues; empty for everything.
    only: &'a [String],
    max_age: Option<Span>,
    pub queues: BTreeMap<&'a QueueName, (&'a Queue, Result<Document>)>,
}

impl<'a> Watchlist<'a> {
    pub(in crate::ops) fn load(
        workspace: &'a Workspace,
        only: &'a [String],
        max_age: Option<Span>,
    ) -> Result<Self> {
        let config = workspace.config()?;
        let wanted = config
            .queues
            .iter()
            .filter(|(name, _)| only.is_empty() || only.iter().any(|only| **name == **only));
        let read = |queue| Store::watched(&workspace.repo, queue, config.root.as_deref());
        let queues = wanted
            .map(|(name, queue)| (name, (queue, read(queue))))
            .collect();
        Ok(Self {
            workspace,
            is_recorded: false,
            only,
            max_age,
            queues,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.only.is_empty()
    }

    /// The channels to judge, with their settings.
    pub(in crate::ops) fn channels(&self, state: &State) -> Result<BTreeMap<ChannelName, Channel>> {
        if self.max_age.is_some() && self.is_recorded && state.seals.current.is_some() {
            return Err(seal::needs_key("--max-age").hint("add --dry-run"));
        }
        let config = &*self.workspace.governing(state).config;
        let watched = channel_names(config, state);
        let named = self
            .only
            .iter()
            .map(|name| ChannelName::from(name.as_str()));
        let named: Vec<_> = named
            .filter(|name| watched.contains(name) || !config.queues.contains_key(&**name))
            .collect();
        let is_configured = !config.channels.is_empty() || !config.queues.is_empty();
        if let Some(name) = named.iter().find(|name| !watched.contains(name))
            && is_configured
            && self.max_age.is_none()
        {
            return Err(Error::new(format!(
                "{FILE_NAME} has no channel or queue named {name:?}"
            ))
            .hint("add it there, or say how fresh it must be with --max-age"));
        }
        let with_settings = |name: ChannelName| {
            let channel = config.channel(&name);
            let cadence = self.max_age.map(Cadence::MaxAge).or(channel.cadence);
            (name, Channel { cadence, ..channel })
        };
        Ok(if self.is_full() { watched } else { named }
            .into_iter()
            .map(with_settings)
            .collect())
    }

    /// A verdict on each subject.
    pub(in crate::ops) fn judge(&self, snapshot: &Snapshot) -> Result<Vec<Verdict>> {
        let (state, now) = (snapshot.state()?, snapshot.now);
        let channels = self.channels(state)?;
        let mut verdicts: Vec<_> = channels
            .iter()
            .map(|(name, channel)| {
                let verdict = channel_verdict::judge(name, channel, state, now);
                let details = verdict
                    .status
                    .level()
                    .map(|_| Box::new(briefing::brief(self.workspace, snapshot, name, channel)));
                Verdict { details, ..verdict }
            })
            .collect();
        let Governing { config, breach } = self.workspace.governing(state);
        // A queue whose settings have left the seal gets no verdict, so it cannot resolve its incident.
        let own = state
            .seals
            .current
            .as_ref()
            .filter(|_| breach.is_some())
            .map(|seal| {
                (
                    &seal.rules,
                    self.workspace.found.config.sealed(&seal.rules.salt),
                )
            });
        let is_as_sealed = |name: &QueueName| {
            config.queues.contains_key(name)
                && own
                    .as_ref()
                    .is_none_or(|(sealed, own)| sealed.queues.get(name) == own.queues.get(name))
        };
        for (name, (queue, document)) in self.queues.iter().filter(|(name, _)| is_as_sealed(name)) {
            verdicts.push(self.judge_queue(snapshot, name, queue, document)?);
        }

        // These two are subjects only while something is wrong with them, and once more to say that
        // it is over.
        let is_open = |subject: &Subject| self.is_full() && state.incidents.get(subject).is_some();
        if let Some(damage) = snapshot.damage() {
            let (lines, first) = (count(damage.lines, "damaged line"), damage.first_line);
            let message = format!("{lines}, from line {first}; run `kittyclaw journal repair`");
            verdicts.push(Verdict::of_one(
                Subject::Journal,
                Reason::Damaged,
                Level::Warn,
                message,
            ));
        } else if is_open(&Subject::Journal) {
            verdicts.push(Verdict::new(
                Subject::Journal,
                Vec::new(),
                "no damage was met".into(),
            ));
        }
        if let Some(breach) = &breach {
            verdicts.push(Verdict::of_one(
                Subject::Config,
                Reason::Unsealed,
                Level::Alert,
                breach.clone(),
            ));
        } else if is_open(&Subject::Config) {
            verdicts.push(Verdict::new(
                Subject::Config,
                Vec::new(),
                format!("{FILE_NAME} is as it should be"),
            ));
        }

        for verdict in &mut verdicts {
            verdict.incident = state
                .incidents
                .get(&verdict.subject)
                .map(|incident| incident.id);
            if let Some(pause) = state.pause_at(&verdict.subject, now) {
                (verdict.status, verdict.reasons) = (Health::Paused, Vec::new());
                verdict.message = format!("paused until {}", pause.until.in_zone(UTC));
            }
        }
        Ok(verdicts)
    }

    fn judge_queue(
        &self,
        snapshot: &Snapshot,
        name: &QueueName,
        queue: &Queue,
        document: &Result<Document>,
    ) -> Result<Verdict> {
        let subject = Subject::Queue(name.clone());
        let verdict = match document {
            Ok(document) => {
                let sent = posts::bearing_on(self.workspace, snapshot, name, queue, document)?;
                let situation = Situation {
                    queue,
                    document,
                    sent: &sent,
                    now: snapshot.now,
                };
                Verdict::of_queue(subject, &situation.project().lag())
            }
            // Nothing can be posted from it, which is worse than a bad row.
            Err(error) => {
                Verdict::of_one(subject, Reason::Unreadable, Level::Alert, error.to_string())
            }
        };
        let last_success_at = snapshot
            .known_state()
            .channel(&name.channel())
            .successes
            .last();
        Ok(Verdict {
            last_success_at,
            ..verdict
        })
    }
}
