//! Whether to redeploy a channel that is in trouble. A needless rerun deploys twice.

use crate::config::Channel;
use crate::model::{Cause, Status};
use crate::rules::{Need, RetryState, Standing};
use crate::state::ChannelState;
use crate::sys::text::shell_word;
use crate::time::Instant;

/// One sentence that says whether to redeploy, with the command to type.
pub fn for_channel(
    name: &str,
    channel: &Channel,
    state: &ChannelState,
    standings: &[Standing],
    now: Instant,
) -> String {
    let flag = format!("--channel {}", shell_word(name));
    let any = |wanted| standings.iter().any(|standing| standing.state == wanted);
    let waiting = standings.iter().find_map(|standing| {
        Some((
            standing.armed,
            standing.available_at.filter(|at| *at > now)? - now,
        ))
    });
    let last = super::last_failure(channel, state)
        .map(|(last, _)| last)
        .or(state.results.last);
    let failed = Vec::from_iter(
        super::retries::failing(channel, state)
            .into_iter()
            .filter_map(|(target, _)| target),
    );
    let need = Need::current(channel, now);
    if any(RetryState::Running) {
        "Do not redeploy: a run is going now.".into()
    } else if let Some(run) = &state.unfinished {
        format!(
            "Look before you redeploy: it may have deployed. See: kittyclaw receipt audit {}",
            shell_word(run)
        )
    } else if last.is_some_and(|last| last.cause == Some(Cause::ProbeFailed)) {
        "Look at the site before you redeploy: the work was done, and only a probe failed.".into()
    } else if channel
        .retry
        .max_per_day
        .is_some_and(|most| state.over_budget_until(most.get(), now).is_some())
    {
        "Do not redeploy: find out what has made so many attempts.".into()
    } else if any(RetryState::Blocked) {
        format!("Mend the cause, then allow a redeploy: kittyclaw retry reset {flag}")
    } else if let Some((true, wait)) = waiting {
        format!("Do not redeploy: a retry starts in {wait}.")
    } else if need.is_none_or(|need| need.is_met(state, &channel.targets))
        && last.is_none_or(|last| last.status != Status::Failure)
    {
        "No redeploy is needed.".into()
    } else if !channel.command.is_empty() {
        // Where only some targets have failed and nothing else is due, the others are left alone.
        let is_partial = failed.len() < channel.targets.len()
            && need.is_none_or(|need| {
                need.lacking(state, &channel.targets)
                    .iter()
                    .all(|it| failed.contains(it))
            });
        let targets = String::from_iter(
            failed
                .iter()
                .filter(|_| is_partial)
                .map(|target| format!(" --target {}", shell_word(target))),
        );
        format!(
            "Redeploy{}: kittyclaw run {flag}{targets}",
            waiting
                .map(|(_, wait)| format!(" in {wait}"))
                .unwrap_or_default()
        )
    } else if last.is_none() {
        "Before you redeploy, see that the deploy script ends with: kittyclaw receipt write".into()
    } else {
        "Redeploy.".into()
    }
}
