//! Whether an attempt may start. The only place that knows the cap.

use serde::Serialize;

use super::Need;
use crate::config::{Channel, RetryPolicy};
use crate::error::{Error, Result};
use crate::state::{ChannelState, Streak, Unprobed};
use crate::sys::text::{count, shell_word};
use crate::time::{Instant, Span};

/// On a channel with no slots, how long after the work a retry still repeats only the probes.
const UNSCHEDULED_SLOT: Span = Span::hours(1);

pub struct Request<'a> {
    pub name: &'a str,
    pub run: &'a str,
    /// The journal has a success under this run id.
    pub has_succeeded: bool,
    pub if_due: bool,
    pub subject: Option<&'a str>,
    pub version: Option<&'a str>,
    pub commit: Option<&'a str>,
    /// The digest of its command and targets.
    pub job: &'a str,
    /// The targets that this attempt is to cover.
    pub targets: &'a [String],
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// `earlier_work` is set when only its probes are to be repeated.
    Start {
        attempt: u32,
        earlier_work: Option<Unprobed>,
    },
    NothingToDo(String),
}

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

pub fn is_capped(policy: &RetryPolicy, streak: &Streak) -> bool {
    streak.attempts >= policy.max_runs.get()
}

/// When the delay after the last failure ends.
pub fn available_at(policy: &RetryPolicy, streak: &Streak) -> Option<Instant> {
    Some(streak.failed_at? + policy.backoff.backoff(streak.failures, policy.max_backoff))
}

/// The caller holds the channel's run lock, so no other run is alive in this clone.
pub fn admit(
    channel: &Channel,
    state: &ChannelState,
    request: &Request<'_>,
    now: Instant,
) -> Result<Admission> {
    let (name, zone) = (request.name, channel.zone);
    let flag = format!("--channel {}", shell_word(name));
    let streak = state.streak(request.subject).on_version(request.version);
    let need = channel
        .cadence
        .as_ref()
        .and_then(|cadence| Need::current(cadence, now));
    if request.has_succeeded {
        return Ok(Admission::NothingToDo(format!(
            "run {:?} has succeeded already",
            request.run
        )));
    }
    if request.if_due && need.is_none_or(|need| need.is_met(state, request.targets)) {
        let last = state
            .last_success()
            .map(|at| format!(": it succeeded at {}", at.in_zone(zone)))
            .unwrap_or_default();
        return Ok(Admission::NothingToDo(format!("{name} is not due{last}")));
    }
    if let Some(run) = state
        .unfinished
        .as_ref()
        .filter(|_| !channel.retry.rerun_unknown)
    {
        let message =
            format!("run {run:?} of {name} started and left no result, so it may have deployed");
        return Err(Error::refused("outcome_unknown", message).hint(format!(
            "look, then record it: `kittyclaw receipt write {flag} --run {} --status success` (or failure)",
            shell_word(run)
        )));
    }
    if is_capped(&channel.retry, &streak) {
        let message = format!(
            "{name} is blocked: {} in a row made no progress",
            count(streak.attempts, "attempt")
        );
        return Err(Error::refused("blocked", message).hint(format!(
            "mend the cause, then run `kittyclaw retry reset {flag}`"
        )));
    }
    if let Some(until) = available_at(&channel.retry, &streak).filter(|until| now < *until) {
        let message = format!(
            "{name} failed, and may try again in {}, at {}",
            until - now,
            until.in_zone(zone)
        );
        return Err(Error::refused("backing_off", message));
    }
    if request.if_due && is_stopped(channel, &streak, now) {
        return Err(Error::refused(
            "stopped",
            format!("{name} was stopped by hand, so --if-due leaves it alone for now"),
        )
        .hint(format!(
            "run it without --if-due, or run `kittyclaw retry reset {flag}`"
        )));
    }
    // Someone who runs it by hand, on another commit or after a reset, means to deploy.
    let earlier_work = streak.unprobed.filter(|work| {
        let same_run = work.run == request.run;
        let same_slot = need.map_or(same_run || now - work.at <= UNSCHEDULED_SLOT, |need| {
            work.at >= need.since
        });
        let is_retry = request.if_due
            || same_run
            || !work.dismissed && work.commit.as_deref() == request.commit;
        same_slot && is_retry && work.job.as_deref() == Some(request.job)
    });
    Ok(Admission::Start {
        attempt: streak.attempts + 1,
        earlier_work,
    })
}

/// A stop lasts for the slot that it came in.
fn is_stopped(channel: &Channel, streak: &Streak, now: Instant) -> bool {
    let need = channel
        .cadence
        .as_ref()
        .and_then(|cadence| Need::current(cadence, now));
    streak
        .stopped_at
        .is_some_and(|at| need.is_none_or(|need| at >= need.slot.unwrap_or(need.since)))
}

pub fn retry_state(
    channel: &Channel,
    streak: &Streak,
    is_running: bool,
    now: Instant,
) -> RetryState {
    match () {
        () if is_running => RetryState::Running,
        () if is_capped(&channel.retry, streak) => RetryState::Blocked,
        () if is_stopped(channel, streak, now) => RetryState::Stopped,
        () if available_at(&channel.retry, streak).is_some_and(|until| now < until) => {
            RetryState::BackingOff
        }
        () => RetryState::Ready,
    }
}
