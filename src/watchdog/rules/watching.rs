//! Which subjects the watchdog judges, and its verdicts on the journal and the config themselves.

use std::collections::BTreeMap;

use super::{Health, Verdict, default_rule};
use crate::config::{Cadence, Channel, ChannelKind, Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::ledger::state::State;
use crate::model::{ChannelName, Level, Reason, Subject};
use crate::sys::text::count;
use crate::time::{Instant, Span, UTC};
use crate::workspace::rules::subjects::channel_names;
use crate::workspace::rules::{Calendar, timetables};

/// What one check is asked to look at.
#[derive(Debug, Clone, Copy, Default)]
pub struct Selection<'a> {
    /// The names of the channels and queues to check. An empty list means all of them.
    pub only: &'a [String],
    /// A maximum age that overrides each channel's own rule.
    pub max_age: Option<Span>,
}

impl Selection<'_> {
    /// Whether everything is to be judged.
    pub fn is_full(self) -> bool {
        self.only.is_empty()
    }

    /// Whether the channel or queue of this name is to be judged.
    pub fn has(self, name: &str) -> bool {
        self.is_full() || self.only.iter().any(|only| only == name)
    }

    /// The channels to judge, with their settings.
    pub fn channels(
        self,
        config: &Config,
        state: &State,
        committed_at: timetables::CommittedAt<'_>,
        now: Instant,
    ) -> Result<BTreeMap<ChannelName, Channel>> {
        let watched = channel_names(config, state);
        let named = self
            .only
            .iter()
            .map(|name| state.name_now(&name.as_str().into()).clone());
        let named: Vec<_> = named
            .filter(|name| watched.contains(name) || !config.queues.contains_key(&**name))
            .collect();
        let is_configured = !config.channels.is_empty() || !config.queues.is_empty();
        if let Some(name) = named.iter().find(|name| !watched.contains(name))
            && is_configured
            && self.max_age.is_none()
        {
            return Err(
                Error::new(format!("{FILE_NAME} has nothing named {name:?}"))
                    .hint("add it there, or say how fresh it must be with --max-age"),
            );
        }
        let with_settings = |name: ChannelName| {
            let channel = match self.max_age {
                Some(age) => Channel {
                    cadence: Some(Cadence::MaxAge(age)),
                    has_default_rule: false,
                    ..config.channel(&name)
                },
                None => settings(config, state, &name, committed_at, now),
            };
            (name, channel)
        };
        Ok(if self.is_full() { watched } else { named }
            .into_iter()
            .map(with_settings)
            .collect())
    }

    /// The verdicts on the journal and the config. Each gets a verdict only while it has a problem, and once more to
    /// report that the problem is over. `damage` is the count of damaged lines and the number of the first.
    pub fn upkeep(
        self,
        state: &State,
        damage: Option<(u64, u64)>,
        breach: Option<&str>,
    ) -> Vec<Verdict> {
        let may_resolve = |subject| self.is_full() && state.incidents.get(subject).is_some();
        let mut verdicts = Vec::new();
        if let Some((lines, first)) = damage {
            let lines = count(lines, "damaged line");
            let message = format!("{lines}, from line {first}; run `kittyclaw journal repair`");
            verdicts.push(Verdict::of_one(
                Subject::Journal,
                Reason::Damaged,
                Level::Warn,
                message,
            ));
        } else if may_resolve(&Subject::Journal) {
            verdicts.push(Verdict::new(
                Subject::Journal,
                Vec::new(),
                "no damage was met".into(),
            ));
        }
        if let Some(breach) = breach {
            verdicts.push(Verdict::of_one(
                Subject::Config,
                Reason::Unsealed,
                Level::Alert,
                breach.into(),
            ));
        } else if may_resolve(&Subject::Config) {
            verdicts.push(Verdict::new(
                Subject::Config,
                Vec::new(),
                format!("{FILE_NAME} is as it should be"),
            ));
        }
        verdicts
    }
}

/// The settings that a channel is judged by, with its past rules.
pub fn settings(
    config: &Config,
    state: &State,
    name: &ChannelName,
    committed_at: timetables::CommittedAt<'_>,
    now: Instant,
) -> Channel {
    let channel = timetables::with_past(
        config,
        name,
        state,
        (timetables::Authority::Current, committed_at),
        now,
    );
    default_rule::apply(state, name, channel)
}

/// The reason why notices about a subject are suppressed now, if they are: a pause or a maintenance window.
pub fn why_quiet(
    config: &Config,
    state: &State,
    subject: &Subject,
    now: Instant,
) -> Option<String> {
    let in_window = || match subject {
        Subject::Channel(name) => {
            let channel = config.channels.get(name)?;
            Some(format!(
                "in maintenance until {}",
                Calendar::configured(channel)
                    .maintenance_until(now)?
                    .in_zone(channel.zone)
            ))
        }
        _ => None,
    };
    state
        .pause_at(subject, now)
        .map(|pause| format!("paused until {}", pause.until.in_zone(UTC)))
        .or_else(in_window)
}

/// Adds the subject's open incident and freeze to a verdict. The verdict becomes `Paused` if notices about the subject
/// are suppressed.
pub fn conclude(mut verdict: Verdict, config: &Config, state: &State, now: Instant) -> Verdict {
    let freeze = match &verdict.subject {
        Subject::Channel(name) => state.freezes.holding(
            name,
            config
                .channels
                .get(name)
                .map_or(ChannelKind::Deploy, |it| it.kind),
            now,
        ),
        Subject::Queue(name) => state
            .freezes
            .holding(&name.channel(), ChannelKind::Deploy, now),
        Subject::Config | Subject::Journal | Subject::Other(_) => None,
    };
    if let Some(freeze) = freeze {
        verdict.frozen_until = Some(freeze.until);
        verdict.message += &format!("; frozen until {}", freeze.until.in_zone(UTC));
    }
    verdict.incident = state
        .incidents
        .get(&verdict.subject)
        .map(|incident| incident.id);
    if let Some(why) = why_quiet(config, state, &verdict.subject, now) {
        verdict.status = Health::Paused;
        verdict.reasons.clear();
        verdict.causes.clear();
        verdict.message = why;
    }
    verdict
}
