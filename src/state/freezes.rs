//! The times in which nothing is to be deployed.

use serde::{Deserialize, Serialize};

use crate::config::ChannelKind;
use crate::model::{ChannelName, Freeze, Record, RecordId};
use crate::time::Instant;

/// Every freeze there has been, oldest first. A new one never shortens another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Freezes(Vec<Frozen>);

/// One freeze.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frozen {
    /// The id of its record.
    pub id: RecordId,
    /// `None` for every channel.
    pub channel: Option<ChannelName>,
    pub from: Instant,
    pub until: Instant,
    pub actor: Option<String>,
    pub message: Option<String>,
    /// Whether the slots that are due in it are excused. Under a seal, that takes a signature.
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
                (frozen.until, frozen.lifted) = (frozen.until.min(record.at), true);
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

    /// Of the freezes that hold a channel now, the one that ends last.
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

    /// When the freeze began that excuses what a channel has due at `instant`, if one does.
    pub fn excusing(
        &self,
        channel: &ChannelName,
        kind: ChannelKind,
        instant: Instant,
    ) -> Option<Instant> {
        let excuses = |frozen: &&Frozen| {
            frozen.excuses_slots
                && frozen.covers(channel, kind)
                && (frozen.from..frozen.until).contains(&instant)
        };
        self.0
            .iter()
            .filter(excuses)
            .map(|frozen| frozen.from)
            .min()
    }
}

impl Frozen {
    /// A freeze of everything is about releases, so backups and other jobs go on.
    fn covers(&self, channel: &ChannelName, kind: ChannelKind) -> bool {
        self.channel
            .as_ref()
            .map_or(kind == ChannelKind::Deploy, |own| own == channel)
    }
}

/// `site is frozen until 2026-09-01 12:00 UTC, by ann: the sale`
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
