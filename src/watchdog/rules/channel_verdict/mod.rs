//! The verdict on one channel: a pure function of its config, its state and the time.

mod missed;
mod recovery;

use super::verdict::{Finding, Verdict};
use crate::config::Channel;
use crate::deploy::rules::{self, CapCause, Limits, LocalRuns, releases};
use crate::ledger::state::{ChannelState, Incident, OpenRun, State};
use crate::model::WorkSubject;
use crate::model::{ChannelName, Level, Reason, Subject};
use crate::sys::text::{count, excerpt, join};
use crate::time::{Instant, Span};
use crate::workspace::rules::Calendar;

const RETRY_OVERDUE_AFTER: Span = Span::minutes(10);

struct Case<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    /// The channel's open incident.
    incident: Option<&'a Incident>,
    calendar: Calendar<'a>,
    /// The runs that are still going, less those that a reset has dismissed.
    running: Vec<&'a OpenRun>,
    now: Instant,
}

/// The oldest change that a channel with `max_behind` has yet to deploy.
#[derive(Debug, Clone, Default)]
pub enum Undeployed {
    #[default]
    Nothing,
    /// The change that `what` describes has been waiting to be deployed from the time `since`.
    Waiting { since: Instant, what: String },
    /// This clone cannot tell whether a change is waiting. The string gives the reason.
    Unknown(String),
}

/// What a check has found out about a channel from outside the journal.
#[derive(Debug, Clone, Default)]
pub struct Observations {
    pub undeployed: Undeployed,
    /// Whether the channel's probes passed, or why they failed; `None` if they were not run.
    pub probes: Option<Result<(), String>>,
}

/// The verdict on a channel at `now`.
pub fn judge(
    name: &ChannelName,
    channel: &Channel,
    state: &State,
    Observations { undeployed, probes }: &Observations,
    now: Instant,
) -> Verdict {
    let subject = Subject::Channel(name.clone());
    let calendar = Calendar::new(name, channel, state);
    let need = calendar.overdue(now);
    let any_clone = LocalRuns::of_any_clone();
    let running = any_clone.running(channel, state.channel(name), now);
    let case = Case {
        running: running.filter(|run| !run.dismissed).collect(),
        channel,
        state: state.channel(name),
        incident: state.incidents.get(&subject),
        calendar,
        now,
    };
    let behind_level = if matches!(undeployed, Undeployed::Unknown(_)) {
        Level::Warn
    } else {
        Level::Alert
    };
    let findings = [
        (
            Reason::Missed,
            Level::Alert,
            need.and_then(|need| case.missed(need))
                .or_else(|| case.still_missed()),
        ),
        (Reason::Down, Level::Alert, case.down(probes)),
        (Reason::Behind, behind_level, case.behind(undeployed)),
        (Reason::Blocked, Level::Alert, case.blocked()),
        (Reason::OverBudget, Level::Alert, case.over_budget()),
        (Reason::Failed, Level::Warn, case.failed()),
        (Reason::BadCommit, Level::Warn, case.bad_commit()),
        (Reason::Stuck, Level::Warn, case.stuck()),
        (Reason::Slow, Level::Warn, case.slow()),
        (Reason::RetryOverdue, Level::Warn, case.retry_overdue()),
        (Reason::ClockSkew, Level::Warn, case.clock_skew()),
    ];
    let findings = findings.into_iter().filter_map(|(reason, level, message)| {
        Some(Finding {
            reason,
            level,
            message: message?,
        })
    });
    let verdict = Verdict::new(subject, findings.collect(), case.last_success());
    let remarks = [
        releases::holds::news(channel, case.state),
        case.failing_site(),
    ];
    Verdict {
        message: join(
            [&verdict.message]
                .into_iter()
                .chain(remarks.iter().flatten()),
            "; ",
        ),
        recovery: case.recovery(&verdict.reasons),
        last_success_at: case.state.successes.last(),
        slot: need.and_then(|need| need.slot),
        ..verdict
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

impl Case<'_> {
    fn show(&self, instant: Instant) -> String {
        instant.in_zone(self.channel.zone).to_string()
    }

    fn last_success(&self) -> String {
        match self.state.successes.last() {
            Some(at) => format!("last success {} ({} ago)", self.show(at), self.now - at),
            None => "it has never succeeded".into(),
        }
    }

    fn is_running(&self, run: &OpenRun) -> bool {
        self.running.contains(&run)
    }

    /// Whether the open incident has this reason.
    fn was(&self, reason: Reason) -> bool {
        self.incident
            .is_some_and(|incident| incident.reasons.contains(&reason))
    }

    /// The message for a site that is down. A site stays down until a probe passes, either in a check or in a
    /// successful deploy.
    fn down(&self, probes: &Option<Result<(), String>>) -> Option<String> {
        if !self.is_probed() || !self.state.outages.is_ongoing() {
            return None;
        }
        match probes {
            Some(result) => result.clone().err(),
            None => Some("its probes failed when they were last run".into()),
        }
    }

    /// A remark on a site that has failed, but not often enough to be down.
    fn failing_site(&self) -> Option<String> {
        let failed = self.state.outages.failed_checks;
        if !self.is_probed() || failed == 0 {
            return None;
        }
        Some(format!(
            "the site has failed {}, and is down after {} in a row",
            count(failed, "check"),
            self.channel.failures
        ))
    }

    fn is_probed(&self) -> bool {
        self.channel.watch_probes || self.channel.observe.is_some()
    }

    fn behind(&self, backlog: &Undeployed) -> Option<String> {
        // A commit that is still soaking could not have been deployed yet.
        let most = self
            .channel
            .max_behind?
            .max(self.channel.soak.unwrap_or_default());
        match backlog {
            Undeployed::Nothing => None,
            Undeployed::Waiting { since, what } => (*since
                <= self.calendar.count_back(self.now, most))
            .then(|| format!("{what} has waited {} to be deployed", self.now - *since)),
            Undeployed::Unknown(why) => {
                Some(format!("cannot tell whether a change is waiting: {why}"))
            }
        }
    }

    /// The message for a rolled-back change that is live again. `run` refuses such a commit, but a script that pulls,
    /// or that writes its own receipts, can still deploy one.
    fn bad_commit(&self) -> Option<String> {
        if !self.channel.guards_releases() {
            return None;
        }
        let targets = self
            .state
            .deployments
            .each(&self.channel.targets)
            .into_iter();
        let revival = targets
            .filter_map(|(_, deployed)| deployed.current())
            .find(|live| live.is_revival)?;
        Some(format!(
            "what was rolled back is live again, in {:.10}",
            revival.commit.as_deref()?
        ))
    }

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

    fn blocked(&self) -> Option<String> {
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

    fn over_budget(&self) -> Option<String> {
        let most = self.channel.retry.max_per_day?.get();
        let until = self.limits(None).over_budget_until()?;
        Some(format!(
            "{} in 24 hours have used up its budget until {}",
            count(most, "attempt"),
            self.show(until)
        ))
    }

    fn failed(&self) -> Option<String> {
        let mut failing = rules::failing(self.channel, self.state);
        failing.retain(|(_, results)| results.failures_in_a_row >= self.channel.failures);
        let (_, results) = failing
            .iter()
            .max_by_key(|(_, results)| results.last_failure.map(|last| last.at))?;
        let (last, failures) = (results.last_failure?, results.failures_in_a_row);
        let is_partial = failing.len() != self.channel.targets.len();
        let of = of_targets(
            failing
                .iter()
                .filter(|_| is_partial)
                .map(|(target, _)| *target),
        );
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

    fn stuck(&self) -> Option<String> {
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

    fn slow(&self) -> Option<String> {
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

    fn retry_overdue(&self) -> Option<String> {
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

    fn clock_skew(&self) -> Option<String> {
        self.state.earliest_future.map(|at| {
            format!(
                "a receipt is dated {}, in the future, and does not count",
                self.show(at)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::{SITE, at, channel, journal};

    #[test]
    fn each_reason_is_given_when_the_manual_says() {
        #[rustfmt::skip]
        let table = [
            // Config                             Journal                            Reasons at noon
            ("schedule = '0 6 * * *'",            "06:10 success",                   ""),
            ("schedule = '0 6 * * *'",            "05:50 success",                   "missed"),
            ("max_age = '2h'",                    "09:59 success",                   "missed"),
            ("retry.max_runs = 1",                "01:00 run failure",               "blocked failed"),
            ("retry.max_per_day = 1",             "01:00 run success",               "over_budget"),
            ("",                                  "01:00 success, 02:00 failure",    "failed"),
            ("failures = 2",                      "01:00 success, 02:00 failure",    ""),
            ("",                                  "10:00 started",                   "stuck"),
            ("",                                  "11:30 started",                   ""),
            ("warn_after = '10m'",                "11:30 started",                   "slow"),
            ("",                                  "12:06 success",                   "clock_skew"),
        ];
        for (config, events, reasons) in table {
            let state = State::of(&journal(events), at("12:00"));
            let verdict = judge(
                &SITE.into(),
                &channel(config),
                &state,
                &Observations::default(),
                at("12:00"),
            );
            assert_eq!(join(&verdict.reasons, " "), reasons, "{config} | {events}");
        }
    }
}
