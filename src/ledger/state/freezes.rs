//! Freezes: the periods in which nothing may be deployed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::config::ChannelKind;
use crate::model::{ChannelName, Freeze, Record, RecordId};
use crate::time::Instant;

/// Every freeze ever recorded, oldest first. A new freeze never shortens another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Freezes(Vec<Frozen>);

/// One freeze.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frozen {
    /// The id of the record that began the freeze.
    pub id: RecordId,
    /// The frozen channel. `None` means every channel.
    pub channel: Option<ChannelName>,
    pub from: Instant,
    pub until: Instant,
    pub actor: Option<String>,
    pub message: Option<String>,
    /// Whether the slots that fall due during the freeze are excused. Under a seal, excusing them needs a signature.
    pub excuses_slots: bool,
    lifted: bool,
}

impl Freezes {
    pub(super) fn apply(&mut self, record: &Record, freeze: &Freeze, excuses_slots: bool) {
        let Freeze {
            channel,
            until,
            ends,
            message,
            actor,
        } = freeze.clone();
        let Some(until) = until else {
            for frozen in self
                .0
                .iter_mut()
                .filter(|frozen| channel.is_none() || frozen.channel == channel)
                .filter(|frozen| ends.as_ref().is_none_or(|ends| ends.contains(&frozen.id)))
            {
                frozen.until = frozen.until.min(record.at);
                frozen.lifted = true;
            }
            return;
        };
        self.0.push(Frozen {
            id: record.id,
            channel,
            from: record.at,
            until,
            actor,
            message,
            excuses_slots,
            lifted: false,
        });
    }

    /// The freezes that have neither ended nor been lifted.
    pub fn in_force(&self, now: Instant) -> impl Iterator<Item = &Frozen> {
        self.0
            .iter()
            .filter(move |frozen| !frozen.lifted && now < frozen.until)
    }

    /// The freeze that ends last among those in force on a channel now.
    pub fn holding(
        &self,
        channel: &ChannelName,
        kind: ChannelKind,
        now: Instant,
    ) -> Option<&Frozen> {
        self.in_force(now)
            .filter(|frozen| frozen.covers(channel, kind))
            .max_by_key(|frozen| frozen.until)
    }

    /// The start time of the earliest freeze that excuses a channel's work due at `instant`, if any.
    pub fn excusing(
        &self,
        channel: &ChannelName,
        kind: ChannelKind,
        instant: Instant,
    ) -> Option<Instant> {
        let periods = self.excused_periods(channel, kind);
        periods
            .filter(|period| period.contains(&instant))
            .map(|period| period.start)
            .min()
    }

    /// The periods of the freezes that excuse a channel's work.
    pub fn excused_periods(
        &self,
        channel: &ChannelName,
        kind: ChannelKind,
    ) -> impl Iterator<Item = Range<Instant>> {
        self.0
            .iter()
            .filter(move |frozen| frozen.excuses_slots && frozen.covers(channel, kind))
            .map(|frozen| frozen.from..frozen.until)
    }
}

impl Frozen {
    /// Whether the freeze applies to a channel. A freeze that names no channel is meant for releases, so backups and
    /// other jobs continue.
    fn covers(&self, channel: &ChannelName, kind: ChannelKind) -> bool {
        self.channel
            .as_ref()
            .map_or(kind != ChannelKind::Job, |own| own == channel)
    }
}

/// Formats a freeze as in `site is frozen until 2026-09-01 12:00 UTC, by ann: the sale`.
impl std::fmt::Display for Frozen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} is frozen until {}",
            self.channel.as_deref().unwrap_or("every channel"),
            self.until.in_zone(crate::time::UTC)
        )?;
        self.actor
            .iter()
            .try_for_each(|actor| write!(f, ", by {actor}"))?;
        self.message
            .iter()
            .try_for_each(|message| write!(f, ": {message}"))
    }
}
