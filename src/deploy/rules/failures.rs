//! Which of a channel's targets are failing.

use crate::config::Channel;
use crate::ledger::state::{ChannelState, LastResult, Results};

/// The results of each target whose last run failed. A failure that belongs to none of those targets is listed under
/// `None`.
pub fn failing<'a>(
    channel: &'a Channel,
    state: &'a ChannelState,
) -> Vec<(Option<&'a str>, &'a Results)> {
    let mut all = state
        .whole_failure
        .parts(&state.target_results, &channel.targets);
    if all
        .iter()
        .all(|(_, results)| results.last_failure != state.results.last_failure)
    {
        all.push((None, &state.results));
    }
    all.retain(|(_, results)| results.failures_in_a_row > 0);
    all
}

/// The latest failure that no success has cleared, and the highest count of consecutive failures of any target.
pub fn last_failure(channel: &Channel, state: &ChannelState) -> Option<(LastResult, u32)> {
    let failing = failing(channel, state);
    let last = failing
        .iter()
        .filter_map(|(_, results)| results.last_failure)
        .max_by_key(|last| last.at)?;
    let most = failing
        .iter()
        .map(|(_, results)| results.failures_in_a_row)
        .max()?;
    Some((last, most))
}
