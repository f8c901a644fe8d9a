//! What a freeze means for a queue's lag. The job may not post during one, so it is not to blame.

use std::ops::Range;

use crate::config::ChannelKind;
use crate::ledger::state::{Freezes, Frozen};
use crate::model::QueueName;
use crate::queue::{Lag, QueueState, Trouble};
use crate::time::{Instant, Schedule};

/// The freezes that bear on one queue at one moment.
pub struct QueueFreezes<'a> {
    /// The freeze that keeps the job from posting now.
    pub holding: Option<&'a Frozen>,
    /// Since when the queue has been excused without a break, if it is now.
    pub excused_since: Option<Instant>,
    /// When the last freeze that excused the queue ended.
    pub last_end: Option<Instant>,
    periods: Vec<Range<Instant>>,
}

impl<'a> QueueFreezes<'a> {
    pub fn new(freezes: &'a Freezes, name: &QueueName, now: Instant) -> Self {
        let channel = name.channel();
        let kind = ChannelKind::Deploy;
        let periods = Vec::from_iter(freezes.excused_periods(&channel, kind));
        let earlier_start = |start: &Instant| {
            let reaching = periods
                .iter()
                .filter(|period| period.start < *start && *start <= period.end);
            reaching.map(|period| period.start).min()
        };
        Self {
            holding: freezes.holding(&channel, kind, now),
            excused_since: std::iter::successors(
                freezes.excusing(&channel, kind, now),
                earlier_start,
            )
            .last(),
            last_end: periods
                .iter()
                .map(|period| period.end)
                .filter(|end| *end <= now)
                .max(),
            periods,
        }
    }

    /// The first of `slots` after `since` that no freeze excuses.
    pub fn first_owed_slot(&self, slots: &Schedule, since: Instant) -> Option<Instant> {
        let mut slot = slots.after(since)?;
        while let Some(period) = self.periods.iter().find(|period| period.contains(&slot)) {
            slot = slots.at_or_after(period.end)?;
        }
        Some(slot)
    }
}

impl Lag {
    /// Keeps only as much lag and drift as the queue had in the state `before` its freeze.
    pub fn excuse(&mut self, before: &QueueState<'_>) {
        let earlier = before.project().lag().troubles;
        self.troubles.retain_mut(|(trouble, _)| {
            if !matches!(trouble, Trouble::Lag { .. } | Trouble::Drift) {
                return true;
            }
            let kind = std::mem::discriminant(trouble);
            let Some((old, _)) = earlier
                .iter()
                .find(|(old, _)| std::mem::discriminant(old) == kind)
            else {
                return false;
            };
            *trouble = old.clone();
            true
        });
    }
}
