//! Recurring slots, by Vixie cron's rules for day fields and daylight saving.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use chrono::{NaiveTime, Timelike};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};

use super::{Date, Instant, Span, UTC, Zone};
use crate::sys::text::join;

/// The slots of a cron expression or of a list of times of day, in one zone.
#[derive(Clone)]
pub struct Schedule {
    /// The parsed cron expressions. A slot is a time that any of them matches.
    crons: Vec<Cron>,
    /// The normalised text of each cron expression.
    lines: BTreeSet<String>,
    zone: Zone,
    /// The days that have no slots, in the schedule's zone.
    skipped: BTreeSet<Date>,
    /// A cache of the next slot after each queried second. A queue's history repeats the same queries thousands of
    /// times.
    successors: Successors,
}

#[derive(Default)]
struct Successors(Mutex<foldhash::HashMap<i64, Option<Instant>>>);

/// A clone starts with an empty cache, so that threads with their own copy of a schedule never contend for a lock.
impl Clone for Successors {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Shows everything that determines the slots, and leaves out the cache, which changes with use.
impl std::fmt::Debug for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?} in {:?} but for {:?}",
            self.lines, self.zone, self.skipped
        )
    }
}

impl Schedule {
    /// Parses a five-field cron expression, or a shorthand such as `@daily`. The schedule is in UTC until
    /// [`Self::in_zone`] changes it.
    pub fn cron(expression: &str) -> Result<Self, String> {
        let schedule = Self::of(vec![parse_cron(expression)?]);
        if schedule.after(Instant::default()).is_none() {
            return Err(format!("{expression:?} never fires"));
        }
        Ok(schedule)
    }

    /// The slots of all these entries, each a cron expression or a time of day.
    pub fn any_of(entries: &[String]) -> Result<Self, String> {
        let is_cron = |entry: &String| {
            !entry.contains(':') && (entries.len() == 1 || entry.contains([' ', '@']))
        };
        let (lines, times): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_cron);
        let daily = (lines.is_empty() || !times.is_empty()).then(|| Self::daily_at(&times));
        let all = lines
            .iter()
            .map(|line| Self::cron(line))
            .chain(daily)
            .collect::<Result<Vec<_>, _>>()?;
        all.iter()
            .flat_map(|schedule| &schedule.lines)
            .map(|line| parse_cron(line))
            .collect::<Result<_, _>>()
            .map(Self::of)
    }

    /// A schedule with a slot at each of `times` every day.
    pub fn daily_at(times: &[String]) -> Result<Self, String> {
        let mut hours_by_minute = BTreeMap::<u32, BTreeSet<u32>>::new();
        for text in times {
            let read = |format| NaiveTime::parse_from_str(text.trim(), format).ok();
            let time = (["%H:%M", "%H:%M:00", "%I:%M %p"].into_iter().find_map(read))
                .ok_or_else(|| format!("{text:?} is not a time of day; write it as \"23:00\""))?;
            hours_by_minute
                .entry(time.minute())
                .or_default()
                .insert(time.hour());
        }
        if hours_by_minute.is_empty() {
            return Err("the list of slots is empty".into());
        }
        let cron = |(minute, hours)| parse_cron(&format!("{minute} {} * * *", join(hours, ",")));
        hours_by_minute
            .into_iter()
            .map(cron)
            .collect::<Result<_, _>>()
            .map(Self::of)
    }

    fn of(all: Vec<(String, Cron)>) -> Self {
        let (lines, crons) = all.into_iter().unzip();
        Self {
            crons,
            lines,
            skipped: BTreeSet::new(),
            zone: UTC,
            successors: Successors::default(),
        }
    }

    /// The same wall-clock times in another zone.
    pub fn in_zone(self, zone: Zone) -> Self {
        Self {
            zone,
            successors: Successors::default(),
            ..self
        }
    }

    /// The same schedule, without the slots on the `skipped` days.
    pub fn skipping(self, skipped: BTreeSet<Date>) -> Self {
        Self {
            skipped,
            successors: Successors::default(),
            ..self
        }
    }

    /// The days that have no slots.
    pub fn skipped(&self) -> &BTreeSet<Date> {
        &self.skipped
    }

    /// The schedule's cron expressions.
    pub fn lines(&self) -> &BTreeSet<String> {
        &self.lines
    }

    /// The first slot strictly after `instant`.
    pub fn after(&self, instant: Instant) -> Option<Instant> {
        let next = |from: Instant| {
            let from = self.whole_second(from);
            self.crons
                .iter()
                .filter_map(|cron| cron.find_next_occurrence(&from, false).ok())
                .min()
                .map(Instant::from)
        };
        let past = |day| next(Instant::end_of(day, self.zone) - Span::seconds(1));
        *self
            .successors
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(instant.unix())
            .or_insert_with(|| self.unskipped(next(instant), past))
    }

    /// The first slot that is not on a skipped day, starting from `slot`. `beyond` returns the nearest slot past a
    /// given day, in the direction of the search.
    fn unskipped(
        &self,
        mut slot: Option<Instant>,
        beyond: impl Fn(Date) -> Option<Instant>,
    ) -> Option<Instant> {
        while let Some(day) = self.skipped.get(&slot?.in_zone(self.zone).date()) {
            slot = beyond(*day);
        }
        slot
    }

    /// The first slot that is not before `instant`.
    pub fn at_or_after(&self, instant: Instant) -> Option<Instant> {
        self.after(instant - Span::from(std::time::Duration::from_nanos(1)))
    }

    /// The last slot that is not after `instant`.
    pub fn at_or_before(&self, instant: Instant) -> Option<Instant> {
        let previous = |from: Instant| {
            let from = self.whole_second(from);
            self.crons
                .iter()
                .filter_map(|cron| cron.find_previous_occurrence(&from, true).ok())
                .max()
                .map(Instant::from)
        };
        self.unskipped(previous(instant), |day| {
            previous(Instant::start_of(day, self.zone) - Span::seconds(1))
                .filter(|slot| slot.in_zone(self.zone).date() < day)
        })
    }

    /// The last slot before `instant`.
    pub fn before(&self, instant: Instant) -> Option<Instant> {
        self.at_or_before(instant - Span::from(std::time::Duration::from_nanos(1)))
    }

    /// The slots strictly after `instant`.
    pub fn coming(&self, instant: Instant) -> impl Iterator<Item = Instant> {
        std::iter::successors(self.after(instant), |slot| self.after(*slot))
    }

    fn whole_second(&self, instant: Instant) -> chrono::DateTime<Zone> {
        Instant::from_unix(instant.unix()).in_zone(self.zone).0
    }
}

fn parse_cron(expression: &str) -> Result<(String, Cron), String> {
    let lower = expression.trim().to_lowercase();
    // Shorthands are expanded here, because the rules below inspect the individual fields.
    let expanded = match lower.as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    };
    let wild: Vec<bool> = expanded
        .split_whitespace()
        .map(|field| field.starts_with('*'))
        .collect();
    let [minute, hour, day, _, weekday] = wild[..] else {
        return Err(format!(
            "{expression:?} is not a schedule; write five cron fields (minute hour day month weekday), @daily, or a time such as \"09:00\""
        ));
    };
    CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(if minute || hour {
            FixedTimeRule::NoWildcard
        } else {
            FixedTimeRule::All
        })
        .dom_and_dow(day || weekday)
        .build()
        .parse(expanded)
        .map(|cron| (join(expanded.split_whitespace(), " "), cron))
        .map_err(|cause| format!("{expression:?} is not a cron expression: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::parse;

    fn at(text: &str) -> Instant {
        parse(text, UTC).unwrap().instant
    }

    #[test]
    fn every_vixie_cron_vector_agrees() {
        let vectors = include_str!("../../tests/fixtures/cron-vectors.jsonl");
        assert_eq!(vectors.lines().count(), 1000);
        for line in vectors.lines() {
            let vector: BTreeMap<&str, &str> = serde_json::from_str(line).unwrap();
            let schedule = Schedule::cron(vector["expr"])
                .unwrap()
                .in_zone(vector["tz"].parse().unwrap());
            assert_eq!(
                schedule.before(at(vector["at"])),
                Some(at(vector["prev"])),
                "{line}"
            );
            assert_eq!(
                schedule.after(at(vector["at"])),
                Some(at(vector["next"])),
                "{line}"
            );
        }
    }

    #[test]
    fn a_fraction_of_a_second_after_a_slot_is_after_it() {
        let daily = Schedule::cron("@DAILY").unwrap();
        let slot = at("2026-08-30");
        let just_after = at("2026-08-30T00:00:00.4Z");
        assert_eq!(daily.before(just_after), Some(slot));
        assert_eq!(daily.at_or_after(slot), Some(slot));
        assert_eq!(daily.at_or_after(just_after), Some(at("2026-08-31")));
    }

    #[test]
    fn hourly_fires_in_both_passes_of_a_repeated_hour() {
        let hourly = Schedule::cron("@hourly")
            .unwrap()
            .in_zone("Europe/Paris".parse().unwrap());
        assert_eq!(
            hourly.after(at("2026-10-25T02:00+02:00")),
            Some(at("2026-10-25T02:00+01:00"))
        );
    }

    #[test]
    fn times_of_day_need_not_share_a_minute() {
        let slots = Schedule::daily_at(&["23:00".into(), "8:30".into()]).unwrap();
        let expected = ["2026-08-30 08:30", "2026-08-30 23:00", "2026-08-31 08:30"].map(at);
        assert_eq!(
            slots.coming(at("2026-08-30")).take(3).collect::<Vec<_>>(),
            expected
        );
    }
}
