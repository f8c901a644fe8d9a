//! Whether a channel has missed its deadline, and what trace the work left.

use super::Case;
use crate::config::Cadence;
use crate::ledger::state::{OpenRun, SKEW};
use crate::model::{Cause, Reason, Status};
use crate::sys::text::join;
use crate::workspace::rules::Need;

impl Case<'_> {
    pub(super) fn missed(&self, need: Need<'_>) -> Option<String> {
        let targets = &self.channel.targets;
        if need.is_met(self.state, targets) || self.is_being_met(need) {
            return None;
        }
        let of = if targets.is_empty() {
            String::new()
        } else {
            format!(" of {}", join(need.lacking(self.state, targets), ", "))
        };
        let when = match (&self.channel.cadence, need.slot) {
            (_, Some(slot)) => format!("for the slot at {}", self.show(slot)),
            (Some(Cadence::MaxAge(age)), _)
                if need.past_targets.is_none() && need.since + *age == self.now =>
            {
                format!("in the last {age}")
            }
            (_, None) => format!("since {}", self.show(need.since)),
        };
        let open = self
            .state
            .open_runs
            .values()
            .filter(|run| run.at >= need.since || self.is_running(run))
            .max_by_key(|run| run.at);
        let ended = self
            .state
            .results
            .last
            .filter(|last| need.includes(last.began, last.at));
        let trace = match (
            open.filter(|run| ended.is_none_or(|last| last.at <= run.at)),
            ended,
        ) {
            (Some(run), _) if self.is_running(run) => {
                format!(
                    "the work started at {}, and is still running or has died",
                    self.show(run.at)
                )
            }
            (Some(_), _) if self.channel.is_job() => "the work started and left no result".into(),
            (Some(_), _) => "the work started and left no result, so it may have deployed".into(),
            (None, Some(last)) if last.cause == Some(Cause::ProbeFailed) => {
                "the work was done, but a probe failed".into()
            }
            (None, Some(last)) if last.status == Status::Failure => "the work failed".into(),
            (None, Some(last)) if last.status == Status::Cancelled => {
                "the work was cancelled".into()
            }
            (None, Some(last)) if last.is_step_back => "there has only been a rollback".into(),
            (None, Some(_)) => "the work succeeded for other targets only".into(),
            (None, None)
                if self
                    .state
                    .results
                    .last
                    .is_some_and(|last| last.at >= need.since) =>
            {
                "the last run began before it".into()
            }
            (None, None)
                if self
                    .state
                    .sends
                    .iter()
                    .any(|attempt| attempt.at >= need.since) =>
            {
                "a send was tried, and did not succeed".into()
            }
            (None, None) => "the work left no trace".into(),
        };
        let rule = if self.channel.has_default_rule {
            "; daily is the default rule, and `kittyclaw init --dry-run` suggests another"
        } else {
            ""
        };
        Some(format!(
            "no success{of} {when}; {trace}; {}{rule}",
            self.last_success()
        ))
    }

    /// Whether runs in progress are about to meet `need`. Under `max_age` the work is due only just before its
    /// deadline, so a run that began about then is given its `timeout` to finish.
    fn is_being_met(&self, need: Need<'_>) -> bool {
        let began_on_time = |run: &&OpenRun| {
            let then = self.calendar.overdue(run.at - (SKEW + SKEW));
            then.is_none_or(|need| need.is_met(self.state, &self.channel.targets))
        };
        let running = Vec::from_iter(
            self.state
                .open_runs
                .values()
                .filter(|run| self.is_running(run))
                .filter(began_on_time),
        );
        let is_covered = |target: &&str| {
            running
                .iter()
                .any(|run| run.targets.is_empty() || run.targets.iter().any(|it| it == target))
        };
        need.slot.is_none()
            && !running.is_empty()
            && need
                .lacking(self.state, &self.channel.targets)
                .iter()
                .all(is_covered)
    }

    /// The message for a miss that the open incident reports and no success has ended. Only a success ends a miss,
    /// whatever this clone's config says. The exception is a target retired since then, which can never succeed.
    pub(super) fn still_missed(&self) -> Option<String> {
        let incident = self.incident.filter(|it| {
            self.was(Reason::Missed)
                && it.successes >= Some(self.state.success_count)
                && it.updated_at <= self.now
        })?;
        let mut earlier = self
            .channel
            .past
            .iter()
            .filter(|rule| rule.until >= incident.updated_at);
        let has_retired = earlier.any(|rule| {
            rule.targets
                .iter()
                .any(|target| !self.channel.targets.contains(target))
        });
        (self.channel.cadence.is_some() && !has_retired).then(|| {
            format!(
                "no success since the miss that was found at {}",
                self.show(incident.updated_at)
            )
        })
    }
}
