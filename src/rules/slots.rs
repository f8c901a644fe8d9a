//! How each past slot of a channel went.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::Calendar;
use crate::config::Cadence;
use crate::model::Receipt;
use crate::time::Instant;

/// How one slot went, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SlotOutcome {
    Pending,
    Paused,
    OnTime,
    /// It began before the next slot, but ended after the deadline.
    Late,
    Missed,
}

/// One time at which a channel was due.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub at: Instant,
    pub outcome: SlotOutcome,
    /// When the last target had its success.
    pub covered_at: Option<Instant>,
}

/// When each of a channel's successes began and ended, by target; `None` stands for all.
#[derive(Debug, Default)]
pub struct PastSuccesses(BTreeMap<Option<String>, BTreeSet<(Instant, Instant)>>);

impl PastSuccesses {
    /// Adds a success whose record is dated `at`.
    pub fn add(&mut self, at: Instant, receipt: &Receipt) {
        let targets = &receipt.work.targets;
        let names = targets.iter().map(|target| Some(target.name.clone()));
        for name in names.chain(targets.is_empty().then_some(None)) {
            self.0
                .entry(name)
                .or_default()
                .insert((receipt.began(at), at));
        }
    }

    /// The first time by which every target has had a success that began in `period`.
    fn first_covering(&self, period: Range<Instant>, targets: &[String]) -> Option<Instant> {
        let pairs = (period.start, Instant::default())..(period.end, Instant::default());
        let first = |wanted: Option<&String>| {
            let counts = |name: &Option<String>| {
                wanted.is_none() || name.is_none() || name.as_ref() == wanted
            };
            let counted = self.0.iter().filter(|(name, _)| counts(name));
            counted
                .flat_map(|(_, times)| times.range(pairs.clone()))
                .map(|(_, ended)| *ended)
                .min()
        };
        targets.iter().try_fold(first(None)?, |latest, target| {
            Some(latest.max(first(Some(target))?))
        })
    }
}

/// The slots from `now` back to `since`, newest first. A channel without a schedule has none.
pub fn history<'a>(
    calendar: Calendar<'a>,
    successes: &'a PastSuccesses,
    since: Instant,
    now: Instant,
) -> impl Iterator<Item = Slot> + 'a {
    let (channel, mut next) = (calendar.channel, None);
    std::iter::from_fn(move || {
        let Some(Cadence::Slots {
            schedule,
            grace,
            early,
        }) = &channel.cadence
        else {
            return None;
        };
        let at = next
            .map_or_else(|| schedule.at_or_before(now), |next| schedule.before(next))
            .filter(|at| *at >= since)?;
        let (deadline, following) = (at + *grace, next.replace(at));
        // A success counts for the one slot that it began in.
        let period = at - *early..following.map_or(Instant::MAX, |next| next - *early);
        let covered_at = successes.first_covering(period, &channel.targets);
        let outcome = match covered_at {
            Some(covered) if covered <= deadline => SlotOutcome::OnTime,
            _ if calendar.excuse(at, *grace).is_some() => SlotOutcome::Paused,
            Some(_) => SlotOutcome::Late,
            None if now < deadline => SlotOutcome::Pending,
            None => SlotOutcome::Missed,
        };
        Some(Slot {
            at,
            outcome,
            covered_at,
        })
    })
}
