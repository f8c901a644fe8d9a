//! The retry state of a channel's attempts: running, backing off, capped or stopped.

use serde::Serialize;

use crate::config::{Channel, RetryPolicy};
use crate::ledger::state::{Armed, ChannelState, LastResult, Results, SKEW, Streak, Tries};
use crate::model::{ChannelName, ClaimId, RunId, WorkSubject};
use crate::time::{Instant, Span};
use crate::workspace::rules::Need;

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

/// The retry status of one subject of one channel.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub channel: ChannelName,
    pub subject: Option<WorkSubject>,
    /// The target that the status is for. `None` if all targets have the same status.
    pub target: Option<String>,
    pub state: RetryState,
    pub attempts: u32,
    pub max_runs: u32,
    pub available_at: Option<Instant>,
    pub armed: bool,
    /// A run that died without a result, and blocks the next run.
    pub unknown_run: Option<RunId>,
}

/// Whether the streak has used all the attempts that it is allowed.
pub(crate) fn is_capped(policy: &RetryPolicy, streak: &Streak) -> bool {
    streak.attempts >= policy.max_runs.get()
}

/// Whether a job's attempt at `at` no longer counts against the job, because a new slot or `max_age` period has begun.
pub(crate) fn has_lapsed(channel: &Channel, at: Instant, now: Instant) -> bool {
    channel.is_job() && Need::current(channel, now).is_some_and(|need| at < need.since)
}

/// Whether a run that left no result keeps the next one from starting.
pub(crate) fn is_in_the_way(
    channel: &Channel,
    state: &ChannelState,
    run: &RunId,
    now: Instant,
) -> bool {
    let has_lapsed = state
        .open_runs
        .get(run)
        .is_some_and(|run| has_lapsed(channel, run.at, now));
    !channel.retry.rerun_unknown && !has_lapsed
}

/// The number of attempts made under a seal on one of `targets` since its last success or reset, whatever their
/// subjects, if that number has reached the retry cap. If the config lists no targets a caller could invent them, so
/// all targets then share one count.
pub(crate) fn sealed_cap(
    channel: &Channel,
    state: &ChannelState,
    targets: &[String],
) -> Option<u32> {
    let of_targets = state
        .target_results
        .among(targets)
        .into_iter()
        .map(|(_, results)| results.sealed_attempts);
    let attempts = if channel.targets.is_empty() {
        state.results.sealed_attempts
    } else {
        of_targets.max()?
    };
    (attempts >= channel.retry.max_runs.get()).then_some(attempts)
}

/// The action to take after an attempt ends.
#[derive(Debug, PartialEq)]
pub enum NextStep {
    Nothing,
    /// The next attempt may start at this time.
    RetryAt(Instant),
    /// No more attempts may start. The number counts the consecutive attempts that made no progress.
    Block(u32),
}

/// The action to take after the attempt on `subject` and `targets` whose result has just been folded.
pub fn next_step(
    channel: &Channel,
    state: &ChannelState,
    subject: Option<&WorkSubject>,
    targets: &[String],
    now: Instant,
) -> NextStep {
    let streaks = state.tries(subject).streaks.among(targets);
    let streaks = || streaks.iter().map(|(_, streak)| *streak);
    let capped = streaks().filter(|streak| is_capped(&channel.retry, streak) && !streak.is_settled);
    if let Some(attempts) = capped
        .map(|streak| streak.attempts)
        .max()
        .or(sealed_cap(channel, state, targets))
    {
        return NextStep::Block(attempts);
    }
    let due = streaks()
        .filter_map(|streak| available_at(&channel.retry, state, streak, now))
        .max();
    due.filter(|_| streaks().all(|streak| streak.stopped_at.is_none()))
        .map_or(NextStep::Nothing, NextStep::RetryAt)
}

/// The results of each target whose last run failed. A failure that belongs to none of those targets is listed under
/// `None`.
pub(crate) fn failing<'a>(
    channel: &'a Channel,
    state: &'a ChannelState,
) -> Vec<(Option<&'a str>, &'a Results)> {
    let mut all = state.target_results.among(&channel.targets);
    all.retain(|(target, _)| target.is_some());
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
    Some((
        last,
        failing
            .iter()
            .map(|(_, results)| results.failures_in_a_row)
            .max()?,
    ))
}

/// The end of the backoff after the streak's last failure.
pub(crate) fn available_at(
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

/// Whether a manual stop is still in effect. A stop lasts until the end of the slot in which it was made.
pub(crate) fn is_stopped(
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

/// The attempt that another clone may still be running, and the time when it times out. This clone's own attempts need
/// no deadline, since the lock shows whether they are alive.
pub(crate) fn running_elsewhere<'a>(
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
    // If a timeout would lead to deploying again, allow extra time in case the other machine's clock differs.
    let allowance = if channel.retry.rerun_unknown {
        SKEW
    } else {
        Span::ZERO
    };
    let until = state.believe(run.at, now) + run.time_limit(channel.timeout) + allowance;
    (is_foreign && now <= until).then_some((id, until))
}

/// The retry statuses of a channel: one for each subject, or one for each of the subject's targets if they differ. A
/// channel that has made no attempt gets a single status.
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
    let unknown_run = unfinished.filter(|(id, run)| {
        !is_alive && run.attempt.is_some() && is_in_the_way(channel, state, id, now)
    });

    let standing = |subject: Option<&WorkSubject>,
                    target: Option<&str>,
                    streak: &Streak,
                    armed: &[Armed]| {
        let is_for = |targets: &[String]| {
            targets.is_empty() || target.is_none_or(|target| targets.iter().any(|it| it == target))
        };
        let own = target.map_or(channel.targets.clone(), |target| vec![target.into()]);
        // A future-dated failure is timed from its own date until a run has recorded when it was first seen.
        let judged_at = if state.needs_sighting() {
            streak.failed_at.unwrap_or(now)
        } else {
            now
        };
        let available_at = available_at(&channel.retry, state, streak, judged_at);
        let retry_state = match () {
            () if is_alive
                && unfinished.is_none_or(|(_, run)| {
                    run.subject.as_ref() == subject && is_for(&run.targets)
                }) =>
            {
                RetryState::Running
            }
            () if has_lapsed(channel, streak.last_at, now) && unknown_run.is_none() => {
                RetryState::Ready
            }
            () if is_capped(&channel.retry, streak) && !streak.is_settled => RetryState::Blocked,
            () if sealed_cap(channel, state, &own).is_some() => RetryState::Blocked,
            () if is_stopped(channel, state, streak, now) => RetryState::Stopped,
            () if available_at.is_some_and(|until| now < until) => RetryState::BackingOff,
            () if unknown_run.is_some() => RetryState::Blocked,
            () => RetryState::Ready,
        };
        Standing {
            channel: name.clone(),
            subject: subject.cloned(),
            target: target.map(String::from),
            state: retry_state,
            attempts: streak
                .attempts
                .max(sealed_cap(channel, state, &own).unwrap_or(0)),
            max_runs: channel.retry.max_runs.get(),
            available_at: available_at.filter(|_| retry_state != RetryState::Blocked),
            armed: armed.iter().any(|armed| is_for(&armed.targets)),
            unknown_run: unknown_run.map(|(id, _)| id.clone()),
        }
    };
    let of_subject = |(subject, tries): (_, &Tries)| -> Vec<_> {
        let mut streaks = tries.streaks.among(&channel.targets);
        if streaks.iter().all(|(_, streak)| *streak == streaks[0].1) {
            streaks = vec![(None, streaks[0].1)];
        } else {
            streaks.retain(|(target, streak)| target.is_some() || **streak != Streak::default());
        }
        streaks
            .into_iter()
            .map(|(target, streak)| standing(subject, target, streak, &tries.armed))
            .collect()
    };
    let all: Vec<_> = state.all_tries().flat_map(of_subject).collect();
    if all.is_empty() {
        vec![standing(None, None, &Streak::default(), &[])]
    } else {
        all
    }
}
