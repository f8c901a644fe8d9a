//! When a channel is due, and what is excused: by a maintenance window, a pause or a freeze.
//!
//! An excuse covers only its own period, and never hides an earlier miss. A config change hides none either: each slot
//! is judged by the rule that was in force at its time.

use std::time::Duration;

use super::Need;
use crate::config::{Cadence, Channel};
use crate::ledger::state::State;
use crate::model::{ChannelName, Subject};
use crate::time::{Instant, Schedule, Span};

/// The most consecutive excuses that are followed. A longer chain is a mistake, such as a window that never closes.
pub(super) const MOST_EXCUSES: usize = 2000;

/// The longest lead time under `max_age`: work becomes due this long before its deadline, so that cron can start it in
/// time. For a short age, the lead time is a hundredth of the age.
const LONGEST_LEAD: Span = Span::minutes(10);

/// A stretch of time in which a channel had one rule.
#[derive(Clone, Copy)]
pub(crate) struct Era<'a> {
    /// When the rule took effect. `None` for the earliest known rule.
    pub from: Option<Instant>,
    /// When the rule was replaced. `None` for the current rule.
    pub until: Option<Instant>,
    pub cadence: Option<&'a Cadence>,
    targets: Option<&'a [String]>,
    /// The cadence of the previous rule.
    before: Option<&'a Cadence>,
}

/// One channel's calendar.
#[derive(Clone, Copy)]
pub struct Calendar<'a> {
    pub channel: &'a Channel,
    /// The channel's name, and the state that holds its pauses and freezes.
    pub(super) records: Option<(&'a ChannelName, &'a State)>,
}

impl<'a> Calendar<'a> {
    /// The calendar that the watchdog and the history use, which includes pauses and freezes.
    pub fn new(name: &'a ChannelName, channel: &'a Channel, state: &'a State) -> Self {
        Self {
            channel,
            records: Some((name, state)),
        }
    }

    /// The calendar from the config alone, without pauses or freezes. `run --if-due` uses it, since a pause does not
    /// stop deploys, and a deploy that a freeze has delayed is still wanted afterwards.
    pub fn configured(channel: &'a Channel) -> Self {
        Self {
            channel,
            records: None,
        }
    }

    /// The channel's rules, newest first.
    pub(crate) fn eras(self) -> impl Iterator<Item = Era<'a>> {
        let channel = self.channel;
        let past = &channel.past;
        (0..=past.len()).map(move |number| {
            // Era 0 has the present rule, and each later one a rule of `past`.
            let own = number.checked_sub(1).map(|index| &past[index]);
            let before = past.get(number);
            Era {
                from: before.map(|rule| rule.until),
                until: own.map(|rule| rule.until),
                cadence: own.map_or(channel.cadence.as_ref(), |rule| rule.cadence.as_ref()),
                targets: own.map(|rule| &rule.targets[..]),
                before: before.and_then(|rule| rule.cadence.as_ref()),
            }
        })
    }

    /// The end time of the maintenance in progress at `now`. Windows that never end are a mistake, and are ignored.
    pub fn maintenance_until(self, now: Instant) -> Option<Instant> {
        let end_of = |at: &Instant| {
            let ends = self
                .channel
                .maintenance
                .iter()
                .filter_map(|window| Some(window.start.at_or_before(*at)? + window.duration));
            ends.max().filter(|end| end > at)
        };
        let ends = Vec::from_iter(std::iter::successors(end_of(&now), end_of).take(MOST_EXCUSES));
        let end = *ends.last()?;
        if ends.len() == MOST_EXCUSES || Self::configured(self.channel).excuses_all(now) {
            return None;
        }
        Some(end)
    }

    /// The start time of the maintenance window or freeze in effect at `instant`.
    fn closed_since(self, instant: Instant) -> Option<Instant> {
        let windows = self.channel.maintenance.iter().filter_map(|window| {
            window
                .start
                .at_or_before(instant)
                .filter(|start| instant < *start + window.duration)
        });
        windows.chain(self.frozen_since(instant)).min()
    }

    pub(crate) fn frozen_since(self, instant: Instant) -> Option<Instant> {
        self.records
            .and_then(|(name, state)| state.freezes.excusing(name, self.channel.kind, instant))
    }

    /// The start of a range of excused slots that reaches up to `slot`; `None` if `slot` is not excused.
    pub fn excuse(self, slot: Instant, grace: Span) -> Option<Instant> {
        let paused = self.records.and_then(|(name, state)| {
            state.pause_at(&Subject::Channel(name.clone()), slot + grace)
        });
        let by_deadline = paused
            .map(|pause| pause.from)
            .into_iter()
            .chain(self.closed_since(slot + grace));
        by_deadline
            .map(|from| from - grace)
            .chain(self.frozen_since(slot))
            .min()
    }

    /// Whether every slot from `now` on is excused, so that none would ever be due.
    pub fn excuses_all(self, now: Instant) -> bool {
        let Some(Cadence::Slots {
            schedule, grace, ..
        }) = &self.channel.cadence
        else {
            return false;
        };
        let mut slots = schedule.coming(now).take(MOST_EXCUSES).peekable();
        slots.peek().is_some() && slots.all(|slot| self.excuse(slot, *grace).is_some())
    }

    /// The success required by `now`: that of the latest unexcused slot whose deadline has passed.
    pub fn overdue(self, now: Instant) -> Option<Need<'a>> {
        self.need(now, true)
    }

    /// The success required for the latest slot, like [`Self::overdue`] but whether or not its deadline has passed.
    pub fn current(self, now: Instant) -> Option<Need<'a>> {
        self.need(now, false)
    }

    fn need(self, now: Instant, waits_for_deadline: bool) -> Option<Need<'a>> {
        // The longest `max_age` among the later rules, or `None` once one of those rules has no `max_age`.
        let mut later_age = Some(Span::ZERO);
        for era in self.eras() {
            match era.cadence? {
                Cadence::MaxAge(age) => {
                    later_age = later_age.map(|later| later.max(*age));
                    let back = |end, age| {
                        if waits_for_deadline {
                            self.count_back(end, age)
                        } else {
                            self.last_running(end) - age
                        }
                    };
                    let since = later_age
                        .map(|age| back(now, age))
                        .max(era.until.map(|until| back(until, *age)))?;
                    let need = Need {
                        since,
                        slot: None,
                        past_targets: era.targets,
                    };
                    if !waits_for_deadline && era.until.is_none() {
                        return Some(Need {
                            since: since + LONGEST_LEAD.min((Duration::from(*age) / 100).into()),
                            ..need
                        });
                    } else if Some(since) >= era.from {
                        return Some(need);
                    }
                }
                Cadence::Slots {
                    schedule, grace, ..
                } => {
                    later_age = None;
                    let latest = if waits_for_deadline {
                        now - *grace
                    } else {
                        now
                    };
                    let latest = era
                        .until
                        .map_or(latest, |until| latest.min(until - Span::millis(1)));
                    if let Some(slot) = self
                        .unexcused(schedule, *grace, latest)
                        .filter(|slot| Some(*slot) >= era.from)
                    {
                        return self.need_of(era, slot);
                    }
                }
            }
        }
        None
    }

    /// The last instant up to `now` at which the clock of `max_age` was running. Work falls due by the wall clock, and so
    /// well before it is overdue, but not during a stop.
    fn last_running(self, now: Instant) -> Instant {
        let before_stop = |at: &Instant| Some(self.stopped_since(*at)? - Span::millis(1));
        std::iter::successors(Some(now), before_stop)
            .take(MOST_EXCUSES)
            .last()
            .unwrap_or(now)
    }

    /// The latest slot up to `limit` that is not excused.
    fn unexcused(self, schedule: &Schedule, grace: Span, limit: Instant) -> Option<Instant> {
        let latest = schedule.at_or_before(limit)?;
        let mut slot = latest;
        for _ in 0..MOST_EXCUSES {
            let Some(from) = self.excuse(slot, grace) else {
                return Some(slot);
            };
            slot = schedule.before(from)?;
        }
        Some(latest)
    }

    /// The success required for one of an era's slots. If a day's only slot was moved to later that day after its old
    /// time had passed, the old and new times count as one slot.
    pub(crate) fn need_of(self, era: Era<'a>, slot: Instant) -> Option<Need<'a>> {
        let Cadence::Slots {
            schedule, early, ..
        } = era.cadence?
        else {
            return None;
        };
        let day = |at: Instant| at.in_zone(self.channel.zone).date();
        let is_only = |schedule: &Schedule, at| {
            day(at) == day(slot)
                && [schedule.before(at), schedule.after(at)]
                    .iter()
                    .flatten()
                    .all(|it| day(*it) != day(at))
        };
        let moved_from = match era.before.zip(era.from) {
            Some((
                Cadence::Slots {
                    schedule: old,
                    early,
                    ..
                },
                from,
            )) if day(from) == day(slot) => old
                .before(from)
                .filter(|at| is_only(old, *at) && is_only(schedule, slot))
                .map(|at| at - *early),
            _ => None,
        };
        Some(Need {
            since: moved_from.unwrap_or(slot - *early),
            slot: Some(slot),
            past_targets: era.targets,
        })
    }

    /// The first unexcused deadline after `now` that a success at the time `covered` does not meet.
    pub(crate) fn next_deadline(self, covered: Option<Instant>, now: Instant) -> Option<Instant> {
        let changed = self.channel.past.first().map(|rule| rule.until);
        match self.channel.cadence.as_ref()? {
            Cadence::MaxAge(age) => {
                Some(self.count_on(covered.or(changed)?, *age)).filter(|deadline| *deadline >= now)
            }
            Cadence::Slots {
                schedule,
                grace,
                early,
            } => {
                let slots = schedule.coming(
                    covered
                        .map(|at| at + *early)
                        .max(changed)
                        .unwrap_or_default()
                        .max(now - *grace),
                );
                Some(
                    slots
                        .take(MOST_EXCUSES)
                        .find(|slot| self.excuse(*slot, *grace).is_none())?
                        + *grace,
                )
            }
        }
    }
}
