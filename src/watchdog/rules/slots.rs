//! How each past slot of a channel went.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use crate::config::Cadence;
use crate::ledger::state::Outcome;
use crate::time::{Instant, Span};
use crate::workspace::rules::Calendar;
use crate::workspace::rules::calendar::Era;

/// How one slot went, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SlotOutcome {
    Pending,
    /// A pause, a freeze or a maintenance window excused the slot. Scripts see this outcome as `paused`.
    #[strum(serialize = "excused")]
    Paused,
    OnTime,
    /// The successful work began before the next slot, but ended after the deadline.
    Late,
    Missed,
}

/// One time at which a channel was due.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub at: Instant,
    pub outcome: SlotOutcome,
    /// The time by which every target had a success for the slot.
    pub covered_at: Option<Instant>,
}

/// The start and end times of a channel's successes, by target. The key `None` stands for all targets.
#[derive(Debug, Default)]
pub struct PastSuccesses(BTreeMap<Option<String>, BTreeSet<(Instant, Instant)>>);

impl PastSuccesses {
    /// The successes among `outcomes` that cover a slot.
    pub fn of(outcomes: &[Outcome]) -> Self {
        let mut all = Self::default();
        for outcome in outcomes.iter().filter(|it| it.covers_slot()) {
            let names = outcome.touched.iter().cloned().map(Some);
            for name in names.chain(outcome.touched.is_empty().then_some(None)) {
                all.0
                    .entry(name)
                    .or_default()
                    .insert((outcome.began, outcome.at));
            }
        }
        all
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
    let of_era = move |era: Era<'a>| {
        let Some(Cadence::Slots {
            schedule, grace, ..
        }) = era.cadence
        else {
            return None;
        };
        let latest = schedule.at_or_before(
            era.until
                .map_or(now, |until| now.min(until - Span::millis(1))),
        );
        let slots = std::iter::successors(latest, |slot| schedule.before(*slot))
            .take_while(move |slot| Some(*slot) >= era.from.max(Some(since)));
        Some(slots.filter_map(move |slot| Some((slot, *grace, calendar.need_of(era, slot)?))))
    };
    let mut period = Instant::MAX..Instant::MAX;
    calendar
        .eras()
        .filter_map(of_era)
        .flatten()
        .map(move |(at, grace, need)| {
            // A success counts for the one slot that it began in.
            if need.since < period.start {
                period = need.since..period.start;
            }
            let deadline = at + grace;
            let covered_at =
                successes.first_covering(period.clone(), &need.among(&calendar.channel.targets));
            let outcome = match covered_at {
                Some(covered) if covered <= deadline => SlotOutcome::OnTime,
                _ if calendar.excuse(at, grace).is_some() => SlotOutcome::Paused,
                Some(_) => SlotOutcome::Late,
                None if now < deadline => SlotOutcome::Pending,
                None => SlotOutcome::Missed,
            };
            Slot {
                at,
                outcome,
                covered_at,
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::state::Outcome;
    use crate::workspace::rules::examples::{SITE, at, channel, journal};

    #[test]
    fn a_success_counts_for_the_slot_that_it_began_in() {
        use SlotOutcome::*;
        let window = "maintenance = [{ start = '0 5 * * *', duration = '3h' }]";
        #[rustfmt::skip]
        let table = [
            // Config  Journal          Now      The slot at 06:00, which has an hour
            ("",       "06:30 success", "12:00", OnTime),
            ("",       "07:30 success", "12:00", Late),
            ("",       "05:30 success", "12:00", Missed),
            ("",       "",              "06:30", Pending),
            (window,   "",              "12:00", Paused),
        ];
        for (config, events, now, outcome) in table {
            let channel = channel(&format!("schedule = '0 6 * * *'\ngrace = '1h'\n{config}"));
            let records = journal(events);
            let name = SITE.into();
            let state = crate::ledger::state::State::of(&records, at(now));
            let successes =
                PastSuccesses::of(&Vec::from_iter(records.iter().map(Outcome::by_hand)));
            let latest = history(
                Calendar::new(&name, &channel, &state),
                &successes,
                at("00:00"),
                at(now),
            )
            .next();
            assert_eq!(
                latest.map(|slot| slot.outcome),
                Some(outcome),
                "{config} | {events}"
            );
        }
    }
}
