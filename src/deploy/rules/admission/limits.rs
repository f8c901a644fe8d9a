//! The rows of the admission rule that limit how often a channel is tried.

use super::Case;
use crate::deploy::rules::retries;
use crate::error::{Error, Refusal};
use crate::ledger::state::Streak;
use crate::sys::text::count;

impl Case<'_> {
    pub(super) fn is_disarmed(&self) -> Option<String> {
        let (by, tries) = (
            self.candidate.armed_by?,
            self.state
                .tries(self.candidate.receipt.work.subject.as_ref()),
        );
        let why = "the retry is no longer needed: an attempt, success, stop or reset came first";
        tries
            .armed
            .iter()
            .all(|armed| armed.by != by)
            .then(|| why.into())
    }

    pub(super) fn blocked(&self) -> Option<Error> {
        let capped = self.capped().map(|streak| streak.attempts).max();
        capped
            .or(
                retries::sealed_cap(self.channel, self.state, self.candidate.targets)
                    .filter(|_| !self.is_afresh),
            )
            .map(|attempts| {
                let attempts = count(attempts, "attempt");
                Error::refused(
                    Refusal::Blocked,
                    format!(
                        "{} is blocked: {attempts} in a row made no progress",
                        self.name()
                    ),
                )
                .hint(self.ask_for_reset())
            })
    }

    pub(super) fn rollbacks_capped(&self) -> Option<Error> {
        let of_targets = self
            .state
            .target_results
            .among(self.candidate.targets)
            .into_iter();
        let rollbacks = of_targets
            .map(|(_, results)| results.rollbacks)
            .max()
            .filter(|_| self.is_rollback())?;
        (rollbacks >= self.channel.retry.max_runs.get()).then(|| {
            let message = format!(
                "{} has had {} with no deploy between",
                self.name(),
                count(rollbacks, "rollback")
            );
            Error::refused(Refusal::Blocked, message).hint(self.ask_for_reset())
        })
    }

    pub(super) fn over_budget(&self) -> Option<Error> {
        let most = self.channel.retry.max_per_day?.get();
        let until = self.state.over_budget_until(most, self.now)?;
        let message = format!(
            "{} has had {} in 24 hours, and may try again at {}",
            self.name(),
            count(most, "attempt"),
            self.show(until)
        );
        Some(
            Error::refused(Refusal::OverBudget, message)
                .hint("stop, and report what has been failing"),
        )
    }

    pub(super) fn backing_off(&self) -> Option<Error> {
        let available_at =
            |streak| retries::available_at(&self.channel.retry, self.state, streak, self.now);
        let until = self.streaks.iter().filter_map(available_at).max()?;
        (self.now < until).then(|| {
            let (name, wait, until) = (self.name(), until - self.now, self.show(until));
            Error::refused(
                Refusal::BackingOff,
                format!("{name} failed, and may try again in {wait}, at {until}"),
            )
        })
    }

    pub(super) fn stopped(&self) -> Option<Error> {
        (self.candidate.if_due
            && self
                .streaks
                .iter()
                .any(|streak| retries::is_stopped(self.channel, self.state, streak, self.now)))
        .then(|| {
            Error::refused(
                Refusal::Stopped,
                format!(
                    "{} was stopped by hand, so --if-due leaves it alone for now",
                    self.name()
                ),
            )
            .hint("wait for the next slot, or ask whoever stopped it")
        })
    }

    pub(super) fn capped(&self) -> impl Iterator<Item = &Streak> {
        self.streaks
            .iter()
            .filter(|streak| retries::is_capped(&self.channel.retry, streak))
    }

    fn ask_for_reset(&self) -> String {
        format!(
            "stop, and ask a person to mend the cause; `kittyclaw retry reset {}` is theirs to run",
            self.flag()
        )
    }
}
