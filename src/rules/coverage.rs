//! Which success a channel needs, and whether it has it.

use crate::config::{Cadence, Channel};
use crate::state::{ChannelState, Paused};
use crate::time::Instant;

/// A success is needed at or after `since`.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    pub since: Instant,
    /// `None` under `max_age`.
    pub slot: Option<Instant>,
}

impl Need {
    /// For `run --if-due`: the latest slot, whatever its grace.
    pub fn current(cadence: &Cadence, now: Instant) -> Option<Self> {
        Some(match cadence {
            Cadence::MaxAge(age) => Self {
                since: now - *age,
                slot: None,
            },
            Cadence::Slots {
                schedule, early, ..
            } => {
                let slot = schedule.at_or_before(now)?;
                Self {
                    since: slot - *early,
                    slot: Some(slot),
                }
            }
        })
    }

    /// For the watchdog: the latest slot whose deadline has passed outside a pause. A pause excuses
    /// its own slots, and not one that was missed before it.
    pub fn overdue(
        cadence: &Cadence,
        now: Instant,
        pause_at: impl Fn(Instant) -> Option<Paused>,
    ) -> Option<Self> {
        let Cadence::Slots {
            schedule,
            grace,
            early,
        } = cadence
        else {
            return Self::current(cadence, now);
        };
        let mut slot = schedule.at_or_before(now - *grace)?;
        while let Some(pause) = pause_at(slot + *grace) {
            slot = schedule.before(pause.from - *grace)?;
        }
        Some(Self {
            since: slot - *early,
            slot: Some(slot),
        })
    }

    pub fn is_met(self, state: &ChannelState, targets: &[String]) -> bool {
        covered_at(state, targets) >= Some(self.since)
    }

    pub fn lacking<'a>(self, state: &ChannelState, targets: &'a [String]) -> Vec<&'a str> {
        targets
            .iter()
            .map(String::as_str)
            .filter(|target| state.last_success_of(target) < Some(self.since))
            .collect()
    }
}

/// The latest time since which every target has had a success.
fn covered_at(state: &ChannelState, targets: &[String]) -> Option<Instant> {
    targets
        .iter()
        .map(|target| state.last_success_of(target))
        .min()
        .unwrap_or_else(|| state.last_success())
}

/// The next time at which, with no further success, the channel will have missed one.
pub fn next_deadline(channel: &Channel, state: &ChannelState, now: Instant) -> Option<Instant> {
    let covered = covered_at(state, &channel.targets);
    match channel.cadence.as_ref()? {
        Cadence::MaxAge(age) => Some(covered? + *age).filter(|deadline| *deadline >= now),
        Cadence::Slots {
            schedule,
            grace,
            early,
        } => Some(
            schedule.after(
                covered
                    .map(|at| at + *early)
                    .unwrap_or_default()
                    .max(now - *grace),
            )? + *grace,
        ),
    }
}
