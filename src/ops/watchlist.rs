//! Which subjects are watched, and judging them all.

use std::collections::BTreeMap;

use crate::config::{Cadence, Channel, Config, DEFAULT_CHANNEL, FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::journal::Snapshot;
use crate::model::record::Level;
use crate::queue::{Document, Situation, Store};
use crate::receipt::post;
use crate::rules::verdict::{Finding, Health, Reason, Verdict};
use crate::state::State;
use crate::sys::text::{count, join};
use crate::time::{Span, UTC};

pub const JOURNAL: &str = "journal";

pub fn channel_subject(name: &str) -> String {
    format!("channel/{name}")
}

pub fn queue_subject(name: &str) -> String {
    format!("queue/{name}")
}

/// The configured channels or, with nothing configured, those in the journal.
pub fn channel_names(config: &Config, state: &State) -> Vec<String> {
    if config.declares_subjects() {
        return config.channels.keys().cloned().collect();
    }
    let seen = state.channels.iter().filter(|(_, channel)| {
        channel
            .first_receipt_at
            .or(channel.earliest_future)
            .is_some()
    });
    Some(seen.map(|(name, _)| name.clone()).collect::<Vec<_>>())
        .filter(|seen| !seen.is_empty())
        .unwrap_or(vec![DEFAULT_CHANNEL.into()])
}

/// The subjects that `name` means: a channel, a queue, both, or one spelled out as `queue/posts`.
pub fn subjects_named(name: &str, config: &Config, state: &State) -> Result<Vec<String>> {
    let channels = channel_names(config, state)
        .into_iter()
        .map(|name| (channel_subject(&name), name));
    let queues = config
        .queues
        .keys()
        .map(|name| (queue_subject(name), name.clone()));
    let all: Vec<_> = channels.chain(queues).collect();
    let named: Vec<_> = all
        .iter()
        .filter(|(subject, own)| name == subject || name == own)
        .map(|(subject, _)| subject.clone())
        .collect();
    match name {
        _ if !named.is_empty() => Ok(named),
        JOURNAL => Ok(vec![JOURNAL.into()]),
        _ => Err(
            Error::new(format!("nothing named {name:?} is watched")).hint(format!(
                "the watchdog looks at {}",
                join(all.iter().map(|(subject, _)| subject), ", ")
            )),
        ),
    }
}

/// What a check looks at. The queues are read beforehand, outside the journal's lock.
pub struct Watchlist<'a> {
    config: &'a Config,
    /// Empty for everything.
    only: &'a [String],
    max_age: Option<Span>,
    pub queues: BTreeMap<&'a str, (&'a Queue, Result<Document>)>,
}

impl<'a> Watchlist<'a> {
    pub fn load(
        repo: &Repo,
        config: &'a Config,
        only: &'a [String],
        max_age: Option<Span>,
    ) -> Result<Self> {
        let known = |name: &&String| {
            config.channels.contains_key(*name) || config.queues.contains_key(*name)
        };
        if let Some(name) = only
            .iter()
            .find(|name| !known(name))
            .filter(|_| config.declares_subjects() && max_age.is_none())
        {
            return Err(Error::new(format!(
                "{FILE_NAME} has no channel or queue named {name:?}"
            ))
            .hint("add it there, or say how fresh it must be with --max-age"));
        }
        let wanted = config
            .queues
            .iter()
            .filter(|(name, _)| only.is_empty() || only.contains(name));
        let queues = wanted.map(|(name, queue)| {
            (
                name.as_str(),
                (queue, Store::watched(repo, queue, config.root.as_deref())),
            )
        });
        Ok(Self {
            config,
            only,
            max_age,
            queues: queues.collect(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.only.is_empty()
    }

    pub fn channels(&self, state: &State) -> BTreeMap<String, Channel> {
        let only_a_queue = |name: &String| {
            self.config.queues.contains_key(name) && !self.config.channels.contains_key(name)
        };
        let names = if self.is_full() {
            channel_names(self.config, state)
        } else {
            self.only.to_vec()
        };
        let with_channel = |name: String| {
            let channel = self.config.channel(&name);
            (
                name,
                Channel {
                    cadence: self.max_age.map(Cadence::MaxAge).or(channel.cadence),
                    ..channel
                },
            )
        };
        names
            .into_iter()
            .filter(|name| !only_a_queue(name))
            .map(with_channel)
            .collect()
    }

    pub fn judge(&self, snapshot: &Snapshot) -> Result<Vec<Verdict>> {
        let (state, now) = (snapshot.state()?, snapshot.now);
        let channels = self.channels(state);
        let mut verdicts: Vec<_> = channels
            .iter()
            .map(|(name, channel)| crate::rules::channel_verdict::judge(name, channel, state, now))
            .collect();
        for (name, (queue, document)) in &self.queues {
            let verdict = match document {
                Ok(document) => {
                    let sent = post::sent(snapshot, name, queue, document)?;
                    Verdict::of_queue(
                        queue_subject(name),
                        &Situation {
                            queue,
                            document,
                            sent: &sent,
                            now,
                        }
                        .lag(),
                    )
                }
                // Nothing can be posted from it, which is worse than a bad row.
                Err(error) => {
                    let finding = Finding {
                        reason: Reason::Unreadable,
                        level: Level::Alert,
                        message: error.to_string(),
                    };
                    Verdict::new(queue_subject(name), vec![finding], String::new())
                }
            };
            verdicts.push(Verdict {
                last_success_at: state.channel(name).last_success(),
                ..verdict
            });
        }
        let damage = snapshot.damage().map(|damage| {
            let (lines, first) = (count(damage.lines, "damaged line"), damage.first_line);
            let message = format!("{lines}, from line {first}; run `kittyclaw journal repair`");
            Finding {
                reason: Reason::Damaged,
                level: Level::Warn,
                message,
            }
        });
        if damage.is_some() || self.is_full() && state.incidents.get(JOURNAL).is_some() {
            verdicts.push(Verdict::new(
                JOURNAL.into(),
                Vec::from_iter(damage),
                "no damage was met".into(),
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
}
