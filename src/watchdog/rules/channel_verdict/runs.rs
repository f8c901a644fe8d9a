//! The trouble in a channel's runs: those that fail, hang, or may not start.

use std::collections::BTreeSet;

use super::Case;
use crate::deploy::rules::{self, CapCause, Limits};
use crate::ledger::state::OpenRun;
use crate::model::WorkSubject;
use crate::sys::text::{count, excerpt, join};
use crate::time::Span;

const RETRY_OVERDUE_AFTER: Span = Span::minutes(10);

impl Case<'_> {
    fn limits(&self, subject: Option<&WorkSubject>) -> Limits<'_> {
        Limits::new(
            self.channel,
            self.state,
            subject,
            None,
            &self.channel.targets,
            self.now,
        )
    }

    pub(super) fn blocked(&self) -> Option<String> {
        // A subject is not blocked while its last allowed attempt is running, since that attempt may still succeed.
        let is_in_flight = |subject| {
            self.running
                .iter()
                .any(|run| run.subject.as_ref() == subject)
        };
        let subjects = self.state.all_tries().map(|(subject, _)| subject);
        let mut capped = subjects
            .filter(|subject| !is_in_flight(*subject))
            .filter_map(|subject| Some((subject, self.limits(subject).cap()?)))
            .filter(|(_, cap)| cap.cause == CapCause::NoProgress);
        let Some((subject, cap)) = capped.next() else {
            let cap = self
                .limits(None)
                .cap()
                .filter(|cap| cap.cause == CapCause::Seal)?;
            let attempts = count(cap.attempts, "attempt");
            return self
                .running
                .is_empty()
                .then(|| format!("blocked after {attempts} without a success"));
        };
        let of = of_targets(cap.targets.into_iter().map(Some));
        let on = subject
            .map(|subject| format!(" on {}", excerpt(subject, 60)))
            .unwrap_or_default();
        let others = match capped.count() {
            0 => String::new(),
            others => format!(" (and {})", count(others, "other subject")),
        };
        Some(format!(
            "blocked{of} after {} without progress{on}{others}",
            count(cap.attempts, "attempt")
        ))
    }

    /// The targets that have reached a retry cap, on any subject.
    pub(super) fn blocked_targets(&self) -> BTreeSet<String> {
        let mut targets = BTreeSet::new();
        for (subject, _) in self.state.all_tries() {
            let limits = self.limits(subject);
            match limits.cap() {
                Some(cap) if cap.cause != CapCause::NoProgress => {}
                Some(cap) if cap.targets.is_empty() => targets.extend(self.channel.targets.clone()),
                Some(cap) => targets.extend(cap.targets.into_iter().map(String::from)),
                None => {}
            }
        }
        targets
    }

    /// The targets that have failed often enough to be reported.
    pub(super) fn failed_targets(&self) -> impl Iterator<Item = &str> {
        rules::failing(self.channel, self.state)
            .into_iter()
            .filter(|(_, results)| results.failures_in_a_row >= self.channel.failures)
            .filter_map(|(target, _)| target)
    }

    pub(super) fn over_budget(&self) -> Option<String> {
        let most = self.channel.retry.max_per_day?.get();
        let until = self.limits(None).over_budget_until()?;
        Some(format!(
            "{} in 24 hours have used up its budget until {}",
            count(most, "attempt"),
            self.show(until)
        ))
    }

    pub(super) fn failed(&self) -> Option<String> {
        let mut failing = rules::failing(self.channel, self.state);
        failing.retain(|(_, results)| results.failures_in_a_row >= self.channel.failures);
        let (_, results) = failing
            .iter()
            .max_by_key(|(_, results)| results.last_failure.map(|last| last.at))?;
        let last = results.last_failure?;
        let failures = results.failures_in_a_row;
        let of = if failing.len() == self.channel.targets.len() {
            String::new()
        } else {
            of_targets(failing.iter().map(|(target, _)| *target))
        };
        let cause = last
            .cause
            .map(|cause| format!(" ({cause})"))
            .or(last.exit_code.map(|code| format!(" (exit code {code})")));
        let times = if failures == 1 {
            String::new()
        } else {
            format!(" {failures} times in a row, last")
        };
        Some(format!(
            "failed{of}{times} at {}{}",
            self.show(last.at),
            cause.unwrap_or_default()
        ))
    }

    pub(super) fn stuck(&self) -> Option<String> {
        let superseded = |run: &OpenRun| {
            let targets = if run.targets.is_empty() {
                &self.channel.targets
            } else {
                &run.targets
            };
            let of_each = targets.iter().map(|target| {
                self.state
                    .target_results
                    .of(Some(target))
                    .last_success_began
            });
            of_each
                .min()
                .unwrap_or(self.state.results.last_success_began)
                >= run.at + self.channel.timeout
        };
        let is_overdue = |run: &OpenRun| {
            self.now > self.state.believe(run.at, self.now) + run.time_limit(self.channel.timeout)
        };
        let stuck = self.state.open_runs.iter().filter(|(_, run)| {
            !run.dismissed && !self.is_running(run) && is_overdue(run) && !superseded(run)
        });
        let (id, run) = stuck.max_by_key(|(_, run)| run.at)?;
        Some(format!(
            "run {} started at {} and has not finished",
            excerpt(id, 60),
            self.show(run.at)
        ))
    }

    pub(super) fn slow(&self) -> Option<String> {
        let most = self.channel.warn_after?;
        let running = self
            .state
            .open_runs
            .values()
            .filter(|run| self.is_running(run));
        let taking = running
            .map(|run| self.now - self.state.believe(run.at, self.now))
            .max()
            .map(|span| ("a run has taken", span));
        let took = self
            .state
            .results
            .last
            .and_then(|last| Some(("the last run took", Span::millis(last.duration_ms?))));
        let (what, span) = taking
            .into_iter()
            .chain(took)
            .find(|(_, span)| *span > most)?;
        Some(format!("{what} {span}, and `warn_after` is {most}"))
    }

    pub(super) fn retry_overdue(&self) -> Option<String> {
        let due = self
            .state
            .all_tries()
            .flat_map(|(_, tries)| &tries.armed)
            .map(|armed| armed.due)
            .filter(|due| self.calendar.frozen_since(*due).is_none())
            .min()?;
        (self.now > due + RETRY_OVERDUE_AFTER)
            .then(|| format!("the retry that was due at {} never started", self.show(due)))
    }
}

/// A message suffix that lists the targets, such as ` for eu, us`. Empty if no target is named.
fn of_targets<'a>(targets: impl Iterator<Item = Option<&'a str>>) -> String {
    let names = join(targets.flatten(), ", ");
    if names.is_empty() {
        names
    } else {
        format!(" for {}", excerpt(&names, 200))
    }
}
