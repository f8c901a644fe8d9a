//! Where a channel's attempts stand: running, waiting, capped or stopped.

use serde::Serialize;

use super::Need;
use crate::config::{Channel, RetryPolicy};
use crate::model::{ChannelName, ClaimId, RunId, WorkSubject};
use crate::state::{ChannelState, SKEW, Streak};
use crate::time::{Instant, Span};

/// What only this clone knows of a channel's runs.
#[derive(Debug, Default)]
pub struct Here {
    /// Whether a process in this clone is running the channel now.
    pub is_running: bool,
    /// The claim of the last attempt that was made in this clone.
    pub own_claim: Option<ClaimId>,
    /// Whether other clones write to the journal too.
    pub is_shared: bool,
}

/// Whether a new attempt could start, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RetryState {
    Ready,
    Running,
    BackingOff,
    Blocked,
    Stopped,
}

/// How the attempts on one subject of one channel stand.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub channel: ChannelName,
    pub subject: Option<WorkSubject>,
    pub state: RetryState,
    pub attempts: u32,
    pub max_runs: u32,
    pub available_at: Option<Instant>,
    pub armed: bool,
    /// A run that died, and stands in the way of the next.
    pub unknown_run: Option<RunId>,
}

/// Whether the streak has used all the attempts that it is allowed.
pub fn is_capped(policy: &RetryPolicy, streak: &Streak) -> bool {
    streak.attempts >= policy.max_runs.get()
}

/// When the delay after the last failure ends.
pub fn available_at(
    policy: &RetryPolicy,
    state: &ChannelState,
    streak: &Streak,
    now: Instant,
) -> Option<Instant> {
    Some(
        state.believe(streak.failed_at?, now)
            + policy.backoff.backoff(streak.failures, policy.max_backoff),
    )
}

/// Whether a stop by hand still holds. It lasts for the slot that it came in.
pub(super) fn is_stopped(
    channel: &Channel,
    state: &ChannelState,
    streak: &Streak,
    now: Instant,
) -> bool {
    let since = Need::current(channel, now).map(|need| need.slot.unwrap_or(need.since));
    streak
        .stopped_at
        .is_some_and(|at| Some(state.believe(at, now)) >= since)
}

/// The attempt that another clone may still be running, and when its time is up. An attempt of this
/// clone's needs no deadline, since its lock tells whether it is alive.
pub(super) fn running_elsewhere<'a>(
    channel: &Channel,
    state: &'a ChannelState,
    here: &Here,
    now: Instant,
) -> Option<(&'a RunId, Instant)> {
    let (id, run) = state.open_attempt()?;
    let is_foreign = match &run.claim {
        Some(claim) => here.own_claim.as_ref() != Some(claim),
        None => here.is_shared,
    };
    // Where the next step is to deploy again, the other clock gets the benefit of the doubt.
    let allowance = if channel.retry.rerun_unknown {
        SKEW
    } else {
        Span::ZERO
    };
    let until = state.believe(run.at, now) + run.time_limit(channel.timeout) + allowance;
    (is_foreign && now <= until).then_some((id, until))
}

/// One standing for each subject, or one for a channel that has made no attempt.
pub fn standings(
    name: &ChannelName,
    channel: &Channel,
    state: &ChannelState,
    here: &Here,
    now: Instant,
) -> Vec<Standing> {
    let is_alive = here.is_running || running_elsewhere(channel, state, here, now).is_some();
    let unfinished = state
        .unfinished
        .as_ref()
        .and_then(|run| state.open_runs.get_key_value(run));
    let unknown_run = unfinished
        .filter(|(_, run)| !is_alive && run.attempt.is_some() && !channel.retry.rerun_unknown);

    let standing = |(subject, streak): (Option<&WorkSubject>, &Streak)| {
        // Until a run has seen a failure that is dated in the future, only its own date is known.
        let judged_at = if state.needs_sighting() {
            streak.failed_at.unwrap_or(now)
        } else {
            now
        };
        let available_at = available_at(&channel.retry, state, streak, judged_at);
        let retry_state = match () {
            () if is_alive && unfinished.is_none_or(|(_, run)| run.subject.as_ref() == subject) => {
                RetryState::Running
            }
            () if is_capped(&channel.retry, streak) => RetryState::Blocked,
            () if is_stopped(channel, state, streak, now) => RetryState::Stopped,
            () if available_at.is_some_and(|until| now < until) => RetryState::BackingOff,
            () if unknown_run.is_some() => RetryState::Blocked,
            () => RetryState::Ready,
        };
        Standing {
            channel: name.clone(),
            subject: subject.cloned(),
            state: retry_state,
            attempts: streak.attempts,
            max_runs: channel.retry.max_runs.get(),
            available_at: available_at.filter(|_| retry_state != RetryState::Blocked),
            armed: streak.armed.is_some(),
            unknown_run: unknown_run.map(|(id, _)| id.clone()),
        }
    };
    let all: Vec<_> = state.streaks().map(standing).collect();
    if all.is_empty() {
        vec![standing((None, &Streak::default()))]
    } else {
        all
    }
}
