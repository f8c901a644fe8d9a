//! Whether an attempt may start. Every refusal of `run` is a row here.

use std::collections::BTreeSet;

use super::retries::{self, Here};
use super::{LostRecords, Need};
use crate::config::{Cadence, Channel};
use crate::error::{Error, Refusal, Result};
use crate::model::Receipt;
use crate::state::{ChannelState, Frozen, Streak, Unprobed};
use crate::sys::text::{count, join, shell_word};
use crate::time::{Instant, Span};

/// On a channel with no slots, how long after the work a retry still repeats only the probes.
const UNSCHEDULED_SLOT: Span = Span::hours(1);

const MOST_FILES: usize = 20;

/// An attempt that wants to start.
pub struct Applicant<'a> {
    /// What its start would say.
    pub receipt: &'a Receipt,
    /// The targets that it is to cover.
    pub targets: &'a [String],
    pub if_due: bool,
    /// The successes that the journal has under its run id; `None` if that id is a fresh one.
    pub successes: Option<Vec<&'a Receipt>>,
    pub here: &'a Here,
    pub lost: Option<LostRecords>,
    /// How it, or the config, falls short of the seal.
    pub breach: Option<String>,
    pub freeze: Option<&'a Frozen>,
    pub checkout: &'a Checkout,
}

/// The worktree, as far as the channel's guards ask about it.
#[derive(Debug, Default)]
pub struct Checkout {
    /// The branch that it is on or, on a detached HEAD, those whose tip that is.
    pub branches: Vec<String>,
    /// The tracked files that differ from HEAD.
    pub changed: Vec<String>,
}

/// The refusal of an effect that the seal does not cover.
pub fn unsealed(breach: String) -> Error {
    Error::refused(Refusal::Unsealed, breach).hint(
        "go back to what was sealed; only someone who holds a trusted key can seal something else",
    )
}

/// What is to happen to an attempt that is not refused.
#[derive(Debug, PartialEq)]
pub enum Admission {
    /// `earlier_work` is set when only its probes are to be repeated.
    Start {
        attempt: u32,
        earlier_work: Option<Unprobed>,
    },
    /// The work has been done, as this sentence explains.
    NothingToDo(String),
}

struct Case<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    applicant: &'a Applicant<'a>,
    streak: Streak,
    need: Option<Need>,
    now: Instant,
}

/// Decides whether an attempt starts, has nothing to do, or is refused.
pub fn admit(
    channel: &Channel,
    state: &ChannelState,
    applicant: &Applicant<'_>,
    now: Instant,
) -> Result<Admission> {
    let work = &applicant.receipt.work;
    let streak = state
        .streak(work.subject.as_ref())
        .on_version(work.version.as_deref());
    let case = Case {
        channel,
        state,
        applicant,
        streak,
        need: Need::current(channel, now),
        now,
    };

    if let Some(breach) = &applicant.breach {
        return Err(unsealed(breach.clone()));
    }
    if applicant.here.is_running {
        let name = &applicant.receipt.channel;
        return Err(Error::refused(
            Refusal::Running,
            format!("another run of {name} is still going"),
        ));
    }
    if let Some(why) = case.has_succeeded().or_else(|| case.is_not_due()) {
        return Ok(Admission::NothingToDo(why));
    }
    let refusals = [
        Case::frozen,
        Case::running_elsewhere,
        Case::wrong_branch,
        Case::dirty,
        Case::damaged,
        Case::outcome_unknown,
        Case::success_in_the_future,
        Case::blocked,
        Case::over_budget,
        Case::backing_off,
        Case::stopped,
    ];
    match refusals.iter().find_map(|row| row(&case)) {
        Some(refusal) => Err(refusal),
        None => Ok(Admission::Start {
            attempt: case.streak.attempts + 1,
            earlier_work: case.earlier_work(),
        }),
    }
}

impl Case<'_> {
    fn name(&self) -> &str {
        &self.applicant.receipt.channel
    }

    fn flag(&self) -> String {
        format!("--channel {}", shell_word(self.name()))
    }

    fn show(&self, instant: Instant) -> String {
        instant.in_zone(self.channel.zone).to_string()
    }

    /// One run id deploys each target once.
    fn has_succeeded(&self) -> Option<String> {
        let successes = self
            .applicant
            .successes
            .as_ref()
            .filter(|all| !all.is_empty())?;
        let done: BTreeSet<_> = successes
            .iter()
            .flat_map(|success| success.target_names())
            .collect();
        let is_covered = successes
            .iter()
            .any(|success| success.work.targets.is_empty())
            || self
                .applicant
                .targets
                .iter()
                .all(|target| done.contains(target.as_str()));
        is_covered.then(|| format!("run {:?} has succeeded already", self.applicant.receipt.run))
    }

    fn is_not_due(&self) -> Option<String> {
        let is_met = self
            .need
            .is_none_or(|need| need.is_met(self.state, self.applicant.targets));
        (self.applicant.if_due && is_met).then(|| {
            let last = self
                .state
                .successes
                .last()
                .map(|at| format!(": it succeeded at {}", self.show(at)));
            format!("{} is not due{}", self.name(), last.unwrap_or_default())
        })
    }

    fn frozen(&self) -> Option<Error> {
        self.applicant.freeze.map(|frozen| {
            Error::refused(Refusal::Frozen, frozen.to_string())
                .hint("wait, or ask whoever froze it")
        })
    }

    fn wrong_branch(&self) -> Option<Error> {
        let (allowed, here) = (&self.channel.branches, &self.applicant.checkout.branches);
        let is_allowed = allowed.is_empty()
            || here
                .iter()
                .any(|branch| allowed.iter().any(|pattern| pattern.matches(branch)));
        (!is_allowed).then(|| {
            let here = here.first().map_or("the tip of no branch", String::as_str);
            let message = format!(
                "{} deploys only from {}, and HEAD is {here}",
                self.name(),
                join(allowed, ", ")
            );
            Error::refused(Refusal::WrongBranch, message)
                .hint("get the change merged, then run it from there")
        })
    }

    fn dirty(&self) -> Option<Error> {
        let changed = &self.applicant.checkout.changed;
        let more = (changed.len() > MOST_FILES)
            .then(|| format!("and {} more", changed.len() - MOST_FILES));
        (!changed.is_empty()).then(|| {
            let error = Error::refused(
                Refusal::Dirty,
                format!(
                    "{} deploys only what is committed, and these files differ",
                    self.name()
                ),
            );
            error
                .details(changed.iter().take(MOST_FILES).cloned().chain(more))
                .hint("commit them, or put them back")
        })
    }

    fn over_budget(&self) -> Option<Error> {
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

    fn running_elsewhere(&self) -> Option<Error> {
        let (run, until) =
            retries::running_elsewhere(self.channel, self.state, self.applicant.here, self.now)?;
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

    /// No later success speaks for another run id or another subject.
    fn damaged(&self) -> Option<Error> {
        let Applicant {
            receipt,
            targets,
            successes,
            lost,
            ..
        } = self.applicant;
        let is_particular = successes.is_some() || receipt.work.subject.is_some();
        let lost =
            lost.filter(|lost| is_particular || !lost.are_superseded(self.state, targets))?;
        Some(lost.refusal(&format!("{} may have been deployed already", self.name())))
    }

    fn outcome_unknown(&self) -> Option<Error> {
        let run = self
            .state
            .unfinished
            .as_ref()
            .filter(|_| !self.channel.retry.rerun_unknown)?;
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

    /// Either clock may be the wrong one, so the success is given the benefit of the doubt for the
    /// slot, or the `max_age`, in which it was first seen.
    fn success_in_the_future(&self) -> Option<Error> {
        let began = self
            .state
            .future_success
            .filter(|_| self.applicant.if_due)?;
        let next_slot = match &self.channel.cadence {
            Some(Cadence::Slots { schedule, .. }) => schedule.after(self.now),
            _ => None,
        };
        let seen = self.state.believe(Instant::MAX, self.now);
        (seen >= self.need?.since || Some(began) < next_slot).then(|| {
            let message = format!("{} has a success dated {}, in the future, so it may not be due", self.name(), self.show(began));
            Error::refused(Refusal::ClockSkew, message)
                .hint("check this machine's clock; if it is right, void that receipt, or run without --if-due")
        })
    }

    fn blocked(&self) -> Option<Error> {
        retries::is_capped(&self.channel.retry, &self.streak).then(|| {
            let attempts = count(self.streak.attempts, "attempt");
            Error::refused(
                Refusal::Blocked,
                format!(
                    "{} is blocked: {attempts} in a row made no progress",
                    self.name()
                ),
            )
            .hint(format!(
                "mend the cause, then run `kittyclaw retry reset {}`",
                self.flag()
            ))
        })
    }

    fn backing_off(&self) -> Option<Error> {
        let until = retries::available_at(&self.channel.retry, self.state, &self.streak, self.now)?;
        (self.now < until).then(|| {
            let (name, wait, until) = (self.name(), until - self.now, self.show(until));
            Error::refused(
                Refusal::BackingOff,
                format!("{name} failed, and may try again in {wait}, at {until}"),
            )
        })
    }

    fn stopped(&self) -> Option<Error> {
        (self.applicant.if_due
            && retries::is_stopped(self.channel, self.state, &self.streak, self.now))
        .then(|| {
            Error::refused(
                Refusal::Stopped,
                format!(
                    "{} was stopped by hand, so --if-due leaves it alone for now",
                    self.name()
                ),
            )
            .hint(format!(
                "run it without --if-due, or run `kittyclaw retry reset {}`",
                self.flag()
            ))
        })
    }

    /// The work whose probes alone need repeating: the same job, on the same commit, in the same
    /// slot. Someone who runs it by hand after a reset means to deploy.
    fn earlier_work(&self) -> Option<Unprobed> {
        let (work, receipt) = (self.streak.unprobed.as_ref()?, self.applicant.receipt);
        let [began, ended] = [work.began, work.at].map(|at| self.state.believe(at, self.now));
        let same_run = work.run == receipt.run;
        let same_slot = match self.need {
            Some(need) => need.includes(began, ended),
            None => same_run || self.now - ended <= UNSCHEDULED_SLOT,
        };
        let same_commit = [&work.commit, &work.started_on].contains(&&receipt.origin.commit);
        let is_retry = self.applicant.if_due || same_run || !work.dismissed;
        (same_slot && same_commit && is_retry && work.job == receipt.work.job).then(|| work.clone())
    }
}
