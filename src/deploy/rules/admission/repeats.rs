//! The rows of the admission rule that keep work from being done twice.

use std::collections::BTreeSet;

use super::{Candidate, Case};
use crate::config::Cadence;
use crate::deploy::rules::Liveness;
use crate::deploy::rules::limits::has_lapsed;
use crate::error::{Error, Refusal};
use crate::ledger::state::Unprobed;
use crate::sys::text::shell_word;
use crate::time::{Instant, Span};
use crate::workspace::rules::refusals::forgetful;

/// How long after the work a retry still repeats only the probes, on a channel with no slots.
const UNSCHEDULED_SLOT: Span = Span::hours(1);

impl Case<'_> {
    /// Refuses an attempt that depends on history, on a CI runner that has none. A plain run is requested anew each
    /// time, but a slot, a run id or a subject promises something about earlier runs.
    pub(super) fn forgetful(&self) -> Option<Error> {
        let Candidate {
            receipt,
            if_due,
            if_changed,
            earlier,
            is_forgetful,
            ..
        } = self.candidate;
        let must_remember =
            *if_due || *if_changed || earlier.is_some() || receipt.work.subject.is_some();
        (*is_forgetful && must_remember && !self.channel.is_job())
            .then(|| forgetful(&format!("whether {} has been deployed", self.name())))
    }

    pub(super) fn running_here(&self) -> Option<Error> {
        self.candidate.here.is_locked.then(|| {
            Error::refused(
                Refusal::Running,
                format!("another run of {} is still going", self.name()),
            )
        })
    }

    pub(super) fn running_elsewhere(&self) -> Option<Error> {
        let (run, _) = self.state.open_attempt()?;
        let Liveness::PresumedUntil(until) =
            self.candidate
                .here
                .liveness(self.channel, self.state, run, self.now)
        else {
            return None;
        };
        let message = format!(
            "another clone is running {} as {run:?}, and has until {}",
            self.name(),
            self.show(until)
        );
        Some(Error::refused(Refusal::Running, message).hint(format!(
            "wait for it with --wait; if it has died, record how it ended: `kittyclaw receipt write {} --run {} --status failure` (or success)",
            self.flag(),
            shell_word(run)
        )))
    }

    /// The reason to skip a run id that has already succeeded for these targets. A run id deploys each target once.
    pub(super) fn has_succeeded(&self) -> Option<String> {
        let successes = self
            .candidate
            .earlier
            .iter()
            .flatten()
            .filter(|(receipt, counts)| *counts && receipt.is_success());
        let successes = Some(Vec::from_iter(successes.map(|(receipt, _)| *receipt)))
            .filter(|all| !all.is_empty())?;
        let done: BTreeSet<_> = successes
            .iter()
            .flat_map(|success| success.target_names())
            .collect();
        let is_covered = successes
            .iter()
            .any(|success| success.work.targets.is_empty())
            || self
                .candidate
                .targets
                .iter()
                .all(|target| done.contains(target.as_str()));
        is_covered.then(|| format!("run {:?} has succeeded already", self.candidate.receipt.run))
    }

    pub(super) fn is_not_due(&self) -> Option<String> {
        let is_met = self
            .need
            .is_none_or(|need| need.is_met(self.state, self.candidate.targets));
        (self.candidate.if_due && is_met).then(|| {
            let last = self
                .state
                .successes
                .last()
                .map(|at| format!(": it succeeded at {}", self.show(at)));
            format!("{} is not due{}", self.name(), last.unwrap_or_default())
        })
    }

    /// Refuses an attempt while records are lost. A later success makes the loss harmless, unless the attempt has a
    /// known run id or a subject: the success does not show whether that particular work was already done.
    pub(super) fn damaged(&self) -> Option<Error> {
        let Candidate {
            receipt,
            targets,
            earlier,
            lost,
            ..
        } = self.candidate;
        let is_particular = earlier.is_some() || receipt.work.subject.is_some();
        let lost =
            lost.filter(|lost| is_particular || !lost.are_superseded(self.state, targets))?;
        Some(lost.refusal(&format!("{} may have been deployed already", self.name())))
    }

    pub(super) fn outcome_unknown(&self) -> Option<Error> {
        let run = self.state.unfinished.as_ref()?;
        let open = self.state.open_runs.get(run);
        let is_past = open.is_some_and(|open| has_lapsed(self.channel, open.at, self.now));
        let is_going = open.is_some_and(|open| open.attempt.is_some())
            && self
                .candidate
                .here
                .liveness(self.channel, self.state, run, self.now)
                != Liveness::Over;
        if self.channel.retry.rerun_unknown || is_past || is_going {
            return None;
        }
        let message = format!(
            "run {run:?} of {} started and left no result, so it may have deployed",
            self.name()
        );
        Some(Error::refused(Refusal::OutcomeUnknown, message).hint(format!(
            "look, then record it: `kittyclaw receipt write {} --run {} --status success` (or failure)",
            self.flag(),
            shell_word(run)
        )))
    }

    /// Refuses `--if-due` when a future-dated success may already cover the work. Either clock may be the wrong one, so
    /// the success is trusted for the slot, or the `max_age` period, in which it was first seen.
    pub(super) fn success_in_the_future(&self) -> Option<Error> {
        if !self.candidate.if_due {
            return None;
        }
        let began = self.state.future_success?;
        let next_slot = match &self.channel.cadence {
            Some(Cadence::Slots { schedule, .. }) => schedule.after(self.now),
            _ => None,
        };
        let seen = self.state.believe(Instant::MAX, self.now);
        (seen >= self.need?.since || Some(began) < next_slot).then(|| {
            let message = format!(
                "{} has a success dated {}, in the future, so it may not be due",
                self.name(),
                self.show(began)
            );
            Error::refused(Refusal::ClockSkew, message).hint(
                "check this machine's clock; if it is right, ask a person to void that receipt",
            )
        })
    }

    /// The earlier work for which only the probes need repeating: the same job, on the same commit, in the same slot. A
    /// manual run after a reset does not reuse the work, since whoever starts one means to deploy.
    pub(super) fn earlier_work(&self) -> Option<Unprobed> {
        if self.channel.is_job() || self.is_rollback() {
            return None;
        }
        let work = self.limits.streaks.first()?.1.unprobed.as_ref()?;
        let receipt = self.candidate.receipt;
        // If the streaks disagree, a later deploy to one of the targets has replaced that part of the work.
        if self
            .limits
            .streaks
            .iter()
            .any(|(_, streak)| streak.unprobed.as_ref() != Some(work))
        {
            return None;
        }
        let [began, ended] = [work.began, work.at].map(|at| self.state.believe(at, self.now));
        let same_run = work.run == receipt.run;
        let same_slot = match self.need {
            Some(need) => need.includes(began, ended),
            None => same_run || self.now - ended <= UNSCHEDULED_SLOT,
        };
        let same_commit = [&work.commit, &work.started_on].contains(&&receipt.origin.commit);
        let is_retry =
            self.candidate.if_due || self.candidate.if_changed || same_run || !work.dismissed;
        (same_slot && same_commit && is_retry && work.job == receipt.work.job).then(|| work.clone())
    }
}
