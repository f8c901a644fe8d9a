//! Whether a channel's successes keep a steady distance from its slots, as when a crontab in local time was copied into
//! a config in UTC.

use std::collections::BTreeMap;

use crate::config::Cadence;
use crate::time::{Instant, Span};

/// How many of the latest slots' successes are compared.
const COMPARED: usize = 3;
/// How much the distances may differ. The time of a receipt also depends on how long the work took.
const JITTER: Span = Span::minutes(20);
/// No time zone is further from UTC than 14 hours.
const LARGEST: Span = Span::hours(15);

/// How far from its slot work begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Offset {
    Early(Span),
    Late(Span),
}

/// The offset that the successes which began at `starts`, oldest first, have in common, if it makes them miss their
/// slots. They must belong to at least `least` slots.
pub fn steady(cadence: &Cadence, starts: &[Instant], least: usize) -> Option<Offset> {
    let Cadence::Slots {
        schedule,
        grace,
        early,
    } = cadence
    else {
        return None;
    };
    // Only a slot's first success counts, since the later ones may be of other targets.
    let mut ahead = BTreeMap::new();
    let mut behind = BTreeMap::new();
    for &start in starts {
        let next = schedule.after(start)?;
        let last = schedule.at_or_before(start)?;
        ahead.entry(next).or_insert(next - start);
        behind.entry(last).or_insert(start - last);
    }
    let common = |distances: BTreeMap<Instant, Span>| {
        let latest = Vec::from_iter(distances.into_values().rev().take(COMPARED));
        let smallest = *latest.iter().min()?;
        let is_steady =
            latest.len() >= least && latest.iter().all(|distance| *distance <= smallest + JITTER);
        (is_steady && smallest <= LARGEST).then_some(smallest)
    };
    match (common(ahead), common(behind)) {
        (Some(ahead), behind) if behind.is_none_or(|behind| ahead < behind) => {
            (ahead > *early).then_some(Offset::Early(ahead))
        }
        (_, Some(behind)) if behind > *grace => Some(Offset::Late(behind)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::{at, channel};

    #[test]
    fn only_a_steady_offset_that_misses_the_slot_is_found() {
        let cadence = channel("schedule = '0 12 * * *'").cadence.unwrap();
        #[rustfmt::skip]
        let table = [
            // The time of each day's success
            ("10:00 10:05 10:01",       Some(Offset::Early(Span::minutes(115)))),
            ("19:00 19:10",             Some(Offset::Late(Span::hours(7)))),
            ("12:05 19:00 19:00 19:00", Some(Offset::Late(Span::hours(7)))),
            ("19:00",                   None),
            ("12:30 12:31 12:30",       None),
            ("15:00 19:00 17:00",       None),
            ("19:00 19:00 12:05",       None),
        ];
        for (times, expected) in table {
            let days = (0..).zip(times.split(' '));
            let starts = Vec::from_iter(days.map(|(day, clock)| at(clock) + Span::days(day)));
            assert_eq!(steady(&cadence, &starts, 2), expected, "{times}");
        }
    }
}
