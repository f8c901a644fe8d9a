//! Which success a channel needs, and whether it has it.

use super::Calendar;
use crate::config::{Cadence, Channel};
use crate::ledger::state::{ChannelState, Success};
use crate::time::Instant;

/// A requirement for a success at or after `since`. For a slot, the start time of the work is what is compared.
#[derive(Debug, Clone, Copy)]
pub struct Need<'a> {
    pub since: Instant,
    /// The slot that needs the success. `None` under `max_age`.
    pub slot: Option<Instant>,
    /// The channel's targets at the time, if the requirement comes from a rule that has since changed.
    pub past_targets: Option<&'a [String]>,
}

impl<'a> Need<'a> {
    /// The requirement that `run --if-due` checks: the latest slot, whatever its grace period. `None` if the channel is
    /// never due.
    pub fn current(channel: &'a Channel, now: Instant) -> Option<Self> {
        Calendar::configured(channel).current(now)
    }

    /// Whether each of `targets` has the required success or, if `targets` is empty, whether any success qualifies.
    pub fn is_met(self, state: &ChannelState, targets: &[String]) -> bool {
        let needed = self.among(targets);
        let were_all_added_later = needed.is_empty()
            && !targets.is_empty()
            && self.past_targets.is_some_and(|past| !past.is_empty());
        were_all_added_later || covered_at(state, &needed, self.slot.is_some()) >= Some(self.since)
    }

    /// The members of `targets` that the requirement applies to. A target that was added later has missed nothing.
    pub(crate) fn among(self, targets: &[String]) -> Vec<String> {
        targets
            .iter()
            .filter(|target| self.past_targets.is_none_or(|past| past.contains(target)))
            .cloned()
            .collect()
    }

    /// The members of `targets` that lack the required success.
    pub fn lacking<'b>(self, state: &ChannelState, targets: &'b [String]) -> Vec<&'b str> {
        let lacks = |target: &&String| !self.is_met(state, std::slice::from_ref(target));
        targets.iter().filter(lacks).map(String::as_str).collect()
    }

    /// Whether work with these times falls in the period that needs the success.
    pub fn includes(self, began: Instant, ended: Instant) -> bool {
        self.since <= if self.slot.is_some() { began } else { ended }
    }
}

/// The latest time since which every target has had a success.
fn covered_at(state: &ChannelState, targets: &[String], by_start: bool) -> Option<Instant> {
    let time = |success: &Success| if by_start { success.began } else { success.at };
    if targets.is_empty() {
        return state.successes.all().map(time).max();
    }
    let of_each = targets
        .iter()
        .map(|target| state.successes.of(target).map(time).max());
    // A target without a success is `None`, which is the least.
    of_each.min().flatten()
}

/// The next deadline that the channel will miss unless it has another success.
pub fn next_deadline(
    calendar: Calendar<'_>,
    state: &ChannelState,
    now: Instant,
) -> Option<Instant> {
    let channel = calendar.channel;
    calendar.next_deadline(
        covered_at(
            state,
            &channel.targets,
            matches!(channel.cadence, Some(Cadence::Slots { .. })),
        ),
        now,
    )
}
