//! The rows of the admission rule that limit how often a channel is tried.

use super::Case;
use crate::config::Cadence;
use crate::error::{Error, Refusal};
use crate::sys::text::count;

impl Case<'_> {
    pub(super) fn is_disarmed(&self) -> Option<String> {
        let by = self.candidate.armed_by?;
        let tries = self
            .state
            .tries(self.candidate.receipt.work.subject.as_ref());
        let why = "the retry is no longer needed: an attempt, success, stop or reset came first";
        tries
            .armed
            .iter()
            .all(|armed| armed.by != by)
            .then(|| why.into())
    }

    pub(super) fn blocked(&self) -> Option<Error> {
        let attempts = count(self.limits.cap()?.attempts, "attempt");
        let message = format!(
            "{} is blocked: {attempts} in a row made no progress",
            self.name()
        );
        Some(Error::refused(Refusal::Blocked, message).hint(self.ask_for_reset()))
    }

    pub(super) fn rollbacks_capped(&self) -> Option<Error> {
        if !self.is_rollback() {
            return None;
        }
        let of_targets = self
            .state
            .target_results
            .among(self.candidate.targets)
            .into_iter();
        let rollbacks = of_targets.map(|(_, results)| results.rollbacks).max()?;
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
        let until = self.limits.over_budget_until()?;
        let message = format!(
            "{} has had {} in 24 hours, and may try again at {}",
            self.name(),
            count(most, "attempt"),
            self.show(until)
        );
        Some(
            Error::refused(Refusal::OverBudget, message)
                .until(until)
                .hint("wait, or report why it needs so many attempts"),
        )
    }

    pub(super) fn backing_off(&self) -> Option<Error> {
        let until = self
            .limits
            .backoff_until()
            .filter(|until| self.now < *until)?;
        let message = format!(
            "{} failed, and may try again in {}, at {}",
            self.name(),
            until - self.now,
            self.show(until)
        );
        Some(Error::refused(Refusal::BackingOff, message).until(until))
    }

    pub(super) fn stopped(&self) -> Option<Error> {
        if !self.candidate.if_due || !self.limits.is_stopped() {
            return None;
        }
        let message = format!(
            "{} was stopped by hand, so --if-due leaves it alone for now",
            self.name()
        );
        let refusal = Error::refused(Refusal::Stopped, message)
            .hint("wait for the next slot, or ask whoever stopped it");
        let next_slot = match &self.channel.cadence {
            Some(Cadence::Slots { schedule, .. }) => schedule.after(self.now),
            _ => None,
        };
        Some(Error {
            available_at: next_slot.map(Into::into),
            ..refusal
        })
    }

    fn ask_for_reset(&self) -> String {
        format!(
            "stop, and ask a person to mend the cause; `kittyclaw retry reset {}` is theirs to run",
            self.flag()
        )
    }
}
