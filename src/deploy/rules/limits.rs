//! The limits on how often a channel is tried. The admission table, the verdict and the next step all ask this module.

use crate::config::Channel;
use crate::ledger::state::{ChannelState, Streak};
use crate::model::WorkSubject;
use crate::time::Instant;
use crate::workspace::rules::Need;

/// The limits as they stand for one attempt.
pub struct Limits<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    targets: &'a [String],
    /// The streak that the attempt would join on each of its targets.
    pub streaks: Vec<(Option<&'a str>, Streak)>,
    /// Whether this is a job whose earlier attempts all belong to a past slot, and so no longer count.
    pub is_afresh: bool,
    now: Instant,
}

/// A retry cap that has been reached.
pub struct Cap<'a> {
    pub attempts: u32,
    /// The targets that have reached the cap. The list is empty if all have.
    pub targets: Vec<&'a str>,
    pub cause: CapCause,
}

/// How a retry cap was reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CapCause {
    NoProgress,
    /// Each attempt on the subject's version succeeded. That is no problem until it has kept an attempt from starting.
    Successes,
    /// The attempts made under a seal are counted together, whatever their subjects.
    Seal,
}

impl<'a> Limits<'a> {
    /// The limits for an attempt on `targets`, and on a `subject` at a `version` if it has those.
    pub fn new(
        channel: &'a Channel,
        state: &'a ChannelState,
        subject: Option<&WorkSubject>,
        version: Option<&str>,
        targets: &'a [String],
        now: Instant,
    ) -> Self {
        let known = state.tries(subject).streaks.among(targets).into_iter();
        let mut streaks =
            Vec::from_iter(known.map(|(target, it)| (target, it.clone().on_version(version))));
        let is_afresh = streaks.iter().any(|(_, streak)| streak.attempts > 0)
            && streaks
                .iter()
                .all(|(_, streak)| has_lapsed(channel, streak.last_at, now));
        if is_afresh {
            for (_, streak) in &mut streaks {
                *streak = Streak::default();
            }
        }
        Self {
            channel,
            state,
            targets,
            streaks,
            is_afresh,
            now,
        }
    }

    fn each_streak(&self) -> impl Iterator<Item = &Streak> {
        self.streaks.iter().map(|(_, streak)| streak)
    }

    /// The most attempts that count against any of the targets.
    pub fn attempts(&self) -> u32 {
        let own = self.each_streak().map(|streak| streak.attempts).max();
        own.max(self.sealed_cap()).unwrap_or(0)
    }

    /// The cap, if it has been reached.
    pub fn cap(&self) -> Option<Cap<'a>> {
        let reached = |cause, is_settled| {
            let capped = Vec::from_iter(self.streaks.iter().filter(|(_, streak)| {
                streak.attempts >= self.channel.retry.max_runs.get()
                    && streak.is_settled == is_settled
            }));
            let mut targets = Vec::new();
            if capped.len() < self.streaks.len() {
                targets.extend(capped.iter().filter_map(|(target, _)| *target));
            }
            let attempts = capped.iter().map(|(_, streak)| streak.attempts).max()?;
            Some(Cap {
                attempts,
                targets,
                cause,
            })
        };
        let sealed = || {
            Some(Cap {
                attempts: self.sealed_cap()?,
                targets: Vec::new(),
                cause: CapCause::Seal,
            })
        };
        reached(CapCause::NoProgress, false)
            .or_else(sealed)
            .or_else(|| reached(CapCause::Successes, true))
    }

    /// The number of attempts made under a seal on one of the targets since its last success or reset, if that has
    /// reached the cap. If the config lists no targets a caller could invent them, so all then share one count.
    fn sealed_cap(&self) -> Option<u32> {
        let attempts = if self.channel.targets.is_empty() {
            self.state.results.sealed_attempts
        } else {
            let of_targets = self.state.target_results.among(self.targets);
            of_targets.iter().map(|(_, it)| it.sealed_attempts).max()?
        };
        (!self.is_afresh && attempts >= self.channel.retry.max_runs.get()).then_some(attempts)
    }

    /// When the daily budget allows another attempt, if it is used up.
    pub fn over_budget_until(&self) -> Option<Instant> {
        self.state
            .over_budget_until(self.channel.retry.max_per_day?.get(), self.now)
    }

    /// The end of the delay after the last failure. It may have passed.
    pub fn backoff_until(&self) -> Option<Instant> {
        let policy = &self.channel.retry;
        let until = |streak: &Streak| {
            let failed_at = self.state.believe(streak.failed_at?, self.now);
            Some(failed_at + policy.backoff.backoff(streak.failures, policy.max_backoff))
        };
        self.each_streak().filter_map(until).max()
    }

    /// Whether a manual stop is still in effect. A stop lasts until the end of the slot in which it was made.
    pub fn is_stopped(&self) -> bool {
        let since =
            Need::current(self.channel, self.now).map(|need| need.slot.unwrap_or(need.since));
        let mut stops = self.each_streak().filter_map(|streak| streak.stopped_at);
        stops.any(|at| Some(self.state.believe(at, self.now)) >= since)
    }

    /// The action to take now that an attempt's result has been folded.
    pub fn next_step(&self) -> NextStep {
        match (self.cap(), self.backoff_until()) {
            (Some(cap), _) if cap.cause != CapCause::Successes => NextStep::Block(cap.attempts),
            (_, Some(due)) if self.each_streak().all(|it| it.stopped_at.is_none()) => {
                NextStep::RetryAt(due)
            }
            _ => NextStep::Nothing,
        }
    }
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

/// Whether a job's attempt at `at` no longer counts against the job, because a new slot or `max_age` period has begun.
pub(super) fn has_lapsed(channel: &Channel, at: Instant, now: Instant) -> bool {
    channel.is_job() && Need::current(channel, now).is_some_and(|need| at < need.since)
}
