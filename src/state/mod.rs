//! What the records add up to. Nothing here depends on the config, so one checkpoint serves all.

mod channel;
mod incident;
mod outbox;
mod streak;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::channel::{ChannelState, OpenRun, Success};
pub use self::incident::{Incident, Incidents, Phase};
pub use self::outbox::{Notice, NoticeKind, Outboxes};
pub use self::streak::{Streak, Unprobed};
use crate::journal::Place;
use crate::model::record::{Body, Id, Record};
use crate::time::{Instant, Span};

/// A receipt dated further ahead than this is not fresh.
pub const SKEW: Span = Span::minutes(5);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub channels: BTreeMap<String, ChannelState>,
    pub incidents: Incidents,
    pub outboxes: Outboxes,
    /// For each subject, when it was paused, oldest first.
    pauses: BTreeMap<String, Vec<Paused>>,
    pub(crate) voided: BTreeSet<Id>,
    /// The date of the latest receipt that was not in the future when it was folded.
    latest_present: Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Paused {
    pub from: Instant,
    pub until: Instant,
}

impl State {
    pub(crate) fn apply(&mut self, record: &Record, place: Place, now: Instant) {
        match &record.body {
            Body::Receipt(receipt) => {
                let voided = self.voided.contains(&record.id);
                let future = record.at > now + SKEW;
                if !future && !voided {
                    self.latest_present = self.latest_present.max(record.at);
                }
                let channel = self.channel_mut(&receipt.channel);
                channel.index(record, receipt, place);
                if voided {
                    channel.apply_voided(receipt)
                } else {
                    channel.apply(record, receipt, place, future)
                }
            }
            Body::Retry(retry) => self.channel_mut(&retry.channel).apply_retry(record, retry),
            Body::Incident(change) => {
                if let Some((event, incident)) = self.incidents.apply(record, change) {
                    self.outboxes
                        .announce(record, event, &incident, &change.notifiers);
                }
            }
            Body::Notice(change) => self.outboxes.apply(record, change, &self.incidents),
            Body::Pause(pause) => {
                let pauses = self.pauses.entry(pause.subject.clone()).or_default();
                for earlier in pauses.iter_mut() {
                    earlier.until = earlier.until.min(record.at);
                }
                pauses.extend(pause.until.map(|until| Paused {
                    from: record.at,
                    until,
                }));
            }
            Body::Step(_)
            | Body::Consumed(_)
            | Body::Voided(_)
            | Body::Repair(_)
            | Body::Unknown
            | Body::Newer(_) => {}
        }
    }

    fn channel_mut(&mut self, name: &str) -> &mut ChannelState {
        if !self.channels.contains_key(name) {
            self.channels.insert(name.into(), ChannelState::default());
        }
        self.channels.get_mut(name).expect("it was just inserted")
    }

    /// Whether folding at `now` would put the same receipts in the future.
    pub(crate) fn holds_at(&self, now: Instant) -> bool {
        let horizon = now + SKEW;
        self.latest_present <= horizon
            && self
                .channels
                .values()
                .all(|c| c.earliest_future.is_none_or(|at| at > horizon))
    }

    pub(crate) fn witnesses(&self) -> impl Iterator<Item = &Success> {
        self.channels.values().flat_map(ChannelState::successes)
    }

    pub fn channel(&self, name: &str) -> &ChannelState {
        static UNSEEN: std::sync::LazyLock<ChannelState> =
            std::sync::LazyLock::new(ChannelState::default);
        self.channels.get(name).unwrap_or(&UNSEEN)
    }

    /// The pause that holds `instant`, if one does.
    pub fn pause_at(&self, subject: &str, instant: Instant) -> Option<Paused> {
        self.pauses
            .get(subject)?
            .iter()
            .find(|pause| (pause.from..pause.until).contains(&instant))
            .copied()
    }
}
