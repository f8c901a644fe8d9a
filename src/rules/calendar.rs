//! When a channel is due, and what is excused: by a maintenance window, a pause or a freeze.
//!
//! An excuse covers its own time, and never hides a miss that came before it.

use super::Need;
use crate::config::{Cadence, Channel};
use crate::model::{ChannelName, Subject};
use crate::state::State;
use crate::time::{Instant, Span};

/// Excuses that follow one another for longer than this are a mistake, such as a window that never closes.
const MOST_EXCUSES: usize = 2000;

/// One channel's calendar.
#[derive(Clone, Copy)]
pub struct Calendar<'a> {
    pub channel: &'a Channel,
    /// The channel's name, and the state that holds its pauses and freezes.
    records: Option<(&'a ChannelName, &'a State)>,
}

impl<'a> Calendar<'a> {
    /// The calendar that the watchdog and the history go by.
    pub fn new(name: &'a ChannelName, channel: &'a Channel, state: &'a State) -> Self {
        Self {
            channel,
            records: Some((name, state)),
        }
    }

    /// The calendar that the config alone makes. `run --if-due` goes by this, since a pause does not stop
    /// deploys, and a deploy that a freeze has held up is still wanted afterwards.
    pub fn configured(channel: &'a Channel) -> Self {
        Self {
            channel,
            records: None,
        }
    }

    /// When the window or freeze that holds `instant` began.
    pub(super) fn closed_since(self, instant: Instant) -> Option<Instant> {
        let windows = self.channel.maintenance.iter().filter_map(|window| {
            window
                .start
                .at_or_before(instant)
                .filter(|start| instant < *start + window.duration)
        });
        windows.chain(self.frozen_since(instant)).min()
    }

    fn frozen_since(self, instant: Instant) -> Option<Instant> {
        self.records
            .and_then(|(name, state)| state.freezes.excusing(name, self.channel.kind, instant))
    }

    /// If `slot` is excused, a time from which every slot up to it is.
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

    /// Whether slot after slot from `now` on is excused, so that none would ever be due.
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

    /// The success that is needed by now: for the latest slot whose deadline has passed, and that is not excused.
    pub fn overdue(self, now: Instant) -> Option<Need> {
        self.need(now, true)
    }

    /// As [`Self::overdue`], for the latest slot whatever its deadline.
    pub fn current(self, now: Instant) -> Option<Need> {
        self.need(now, false)
    }

    fn need(self, now: Instant, waits_for_deadline: bool) -> Option<Need> {
        match self.channel.cadence.as_ref()? {
            Cadence::MaxAge(age) => {
                let open = std::iter::successors(Some(now), |at| {
                    Some(self.closed_since(*at)? - Span::millis(1))
                });
                Some(Need {
                    since: open.take(MOST_EXCUSES).last()? - *age,
                    slot: None,
                })
            }
            Cadence::Slots {
                schedule,
                grace,
                early,
            } => {
                let latest = schedule.at_or_before(if waits_for_deadline {
                    now - *grace
                } else {
                    now
                })?;
                let mut slot = latest;
                for _ in 0..MOST_EXCUSES {
                    let Some(from) = self.excuse(slot, *grace) else {
                        return Some(Need {
                            since: slot - *early,
                            slot: Some(slot),
                        });
                    };
                    slot = schedule.before(from)?;
                }
                Some(Need {
                    since: latest - *early,
                    slot: Some(latest),
                })
            }
        }
    }

    /// The first deadline after `now` that a success at `covered` does not meet, and that is not excused.
    pub(super) fn next_deadline(self, covered: Option<Instant>, now: Instant) -> Option<Instant> {
        match self.channel.cadence.as_ref()? {
            Cadence::MaxAge(age) => Some(covered? + *age).filter(|deadline| *deadline >= now),
            Cadence::Slots {
                schedule,
                grace,
                early,
            } => {
                let slots = schedule.coming(
                    covered
                        .map(|at| at + *early)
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
