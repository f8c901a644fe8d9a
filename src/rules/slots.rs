//! How each past slot of a channel went.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::{Cadence, Channel};
use crate::model::record::Receipt;
use crate::time::Instant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Pending,
    Paused,
    OnTime,
    /// After the deadline, but before the next slot.
    Late,
    Missed,
}

#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub at: Instant,
    pub outcome: Outcome,
    /// When the last target had its success.
    pub covered_at: Option<Instant>,
}

/// The times of a channel's successes, by target; `None` stands for all.
#[derive(Debug, Default)]
pub struct Successes(BTreeMap<Option<String>, std::collections::BTreeSet<Instant>>);

impl Successes {
    pub fn add(&mut self, at: Instant, receipt: &Receipt) {
        let names = receipt
            .targets
            .iter()
            .map(|target| Some(target.name.clone()));
        for name in names.chain(receipt.targets.is_empty().then_some(None)) {
            self.0.entry(name).or_default().insert(at);
        }
    }

    /// The first time by which every target has had a success since `since`.
    fn first_covering(&self, since: Instant, targets: &[String]) -> Option<Instant> {
        let first = |wanted: Option<&String>| {
            let counted = self
                .0
                .iter()
                .filter(|(name, _)| wanted.is_none() || name.is_none() || name.as_ref() == wanted);
            counted
                .filter_map(|(_, times)| times.range(since..).next().copied())
                .min()
        };
        targets.iter().try_fold(first(None)?, |latest, target| {
            Some(latest.max(first(Some(target))?))
        })
    }
}

/// The slots from `now` back to `since`, newest first. A channel without a schedule has none.
pub fn history<'a>(
    channel: &'a Channel,
    successes: &'a Successes,
    since: Instant,
    now: Instant,
    is_paused: impl Fn(Instant) -> bool + 'a,
) -> impl Iterator<Item = Slot> + 'a {
    let mut next = None;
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
        let in_time = |covered: &Instant| {
            *covered <= deadline || following.is_none_or(|next| *covered < next - *early)
        };
        let covered_at = successes
            .first_covering(at - *early, &channel.targets)
            .filter(in_time);
        let outcome = match covered_at {
            Some(covered) if covered <= deadline => Outcome::OnTime,
            _ if is_paused(deadline) => Outcome::Paused,
            Some(_) => Outcome::Late,
            None if now < deadline => Outcome::Pending,
            None => Outcome::Missed,
        };
        Some(Slot {
            at,
            outcome,
            covered_at,
        })
    })
}
