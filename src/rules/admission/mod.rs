//! Whether an attempt may start. Every refusal of `run` is a row of the `ROWS` table in this module.

mod commits;
#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

pub use self::commits::{Checkout, Upstream};
use super::releases::{CommitGraph, Movement};

use super::retries::{self, Here};
use super::{LostRecords, Need};
use crate::config::{Cadence, Channel, FILE_NAME};
use crate::error::{Error, Refusal};
use crate::model::{Cause, Override, Receipt, RecordId, Retry, RetryEvent, Status};
use crate::state::{ChannelState, Frozen, Streak, Unprobed};
use crate::sys::text::{count, shell_word};
use crate::time::{Instant, Span};

/// How long after the work a retry still repeats only the probes, on a channel with no slots.
const UNSCHEDULED_SLOT: Span = Span::hours(1);

const MOST_FILES: usize = 20;

/// An attempt that wants to start.
pub struct Candidate<'a> {
    /// The draft of the attempt's `started` receipt.
    pub receipt: &'a Receipt,
    /// The targets that the attempt is to cover.
    pub targets: &'a [String],
    pub if_due: bool,
    pub if_changed: bool,
    /// The channel's earlier receipts with the attempt's run id, each with whether it counts; `None` if the run id is a
    /// fresh one.
    pub earlier: Option<Vec<(&'a Receipt, bool)>>,
    /// The id of the record that armed the attempt, if the attempt is a detached retry.
    pub armed_by: Option<RecordId>,
    /// Whether the remote should have been consulted, and was not.
    pub is_offline: bool,
    /// Whether this is a CI runner that cannot know what earlier jobs have done.
    pub is_forgetful: bool,
    pub here: &'a Here,
    pub lost: Option<LostRecords>,
    /// How the attempt or the config violates the seal, if either does.
    pub breach: Option<String>,
    pub freeze: Option<&'a Frozen>,
    pub checkout: &'a Checkout,
    pub graph: &'a dyn CommitGraph,
    pub upstream: Option<Upstream<'a>>,
}

/// The error that refuses a side effect during a freeze.
pub(super) fn frozen(freeze: &Frozen) -> Error {
    Error::refused(Refusal::Frozen, freeze.to_string()).hint("wait, or ask the person who froze it")
}

/// The error for a CI runner that needs to know `what`, but began with an empty journal.
pub(super) fn forgetful(what: &str) -> Error {
    Error::new(format!("this CI runner began with an empty journal, so it cannot tell {what}")).hint(format!(
        "put `sync = \"origin\"` on the first line of {FILE_NAME}, and run `kittyclaw journal sync --create` once; or `sync = false`, if this clone is kept and is the only one"
    ))
}

/// The decision on whether an attempt starts.
pub enum Admission {
    Start(Box<Started>),
    /// The work has already been done. The string explains why nothing is left to do.
    NothingToDo(String),
    /// The attempt is refused. The retry record, if there is one, lets the watchdog see the refusal.
    Refused(Error, Option<Box<Retry>>),
}

/// An attempt that may start.
pub struct Started {
    /// The attempt's `started` receipt.
    pub receipt: Receipt,
    /// When the attempt's work began.
    pub began: Instant,
    /// The work of an earlier attempt, if this attempt only repeats that work's probes.
    pub earlier_work: Option<Unprobed>,
    pub warnings: Vec<Error>,
}

struct Case<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    candidate: &'a Candidate<'a>,
    /// The streak of each target that the attempt is for.
    streaks: Vec<Streak>,
    /// Whether this is a job whose earlier attempts all belong to a past slot, and so no longer count.
    is_afresh: bool,
    need: Option<Need<'a>>,
    now: Instant,
    /// How the attempt would move each live commit. Computed lazily, so that git is asked only if a row needs the
    /// answer.
    movements: OnceCell<Vec<(String, Movement)>>,
    /// Why `--if-changed` could not compare the paths.
    paths_doubt: Cell<Option<String>>,
}

/// One check in the admission table.
enum Row {
    NothingToDo(fn(&Case<'_>) -> Option<String>),
    /// A refusal that cannot be overridden.
    Always(fn(&Case<'_>) -> Option<Error>),
    /// A refusal that the given `--override` bypasses.
    Unless(Override, fn(&Case<'_>) -> Option<Error>),
    /// A refusal that a rollback bypasses, as does the given `--override` if there is one.
    Forward(Option<Override>, fn(&Case<'_>) -> Option<Error>),
}

/// The admission checks, in order. The first row that applies decides.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    Row::NothingToDo(|it| it.is_disarmed()),
    Row::Always(|it| it.unsealed()),
    Row::Always(|it| it.forgetful()),
    Row::Always(|it| it.running_here()),
    Row::NothingToDo(|it| it.has_succeeded()),
    Row::NothingToDo(|it| it.is_not_due()),
    Row::NothingToDo(|it| it.is_unchanged()),
    Row::Unless(Override::Frozen, |it| it.frozen()),
    Row::Always(|it| it.running_elsewhere()),
    Row::Unless(Override::WrongBranch, |it| it.wrong_branch()),
    Row::Unless(Override::Dirty, |it| it.dirty()),
    Row::Always(|it| it.damaged()),
    Row::Always(|it| it.outcome_unknown()),
    Row::Always(|it| it.overtaken()),
    Row::Unless(Override::RolledBack, |it| it.rolled_back()),
    Row::Forward(Some(Override::Outdated), |it| it.outdated()),
    Row::Forward(Some(Override::NotPromoted), |it| it.not_promoted()),
    Row::Always(|it| it.success_in_the_future()),
    Row::Always(|it| it.rollbacks_capped()),
    Row::Forward(None, |it| it.blocked()),
    Row::Forward(None, |it| it.over_budget()),
    Row::Forward(None, |it| it.backing_off()),
    Row::Forward(None, |it| it.stopped()),
];

/// Decides whether an attempt starts, has nothing to do, or is refused.
pub fn admit(
    channel: &Channel,
    state: &ChannelState,
    candidate: &Candidate<'_>,
    now: Instant,
) -> Admission {
    let work = &candidate.receipt.work;
    let streaks = state
        .tries(work.subject.as_ref())
        .streaks
        .among(candidate.targets)
        .into_iter();
    let mut streaks = Vec::from_iter(
        streaks.map(|(_, streak)| streak.clone().on_version(work.version.as_deref())),
    );
    let is_afresh = streaks.iter().any(|streak| streak.attempts > 0)
        && streaks
            .iter()
            .all(|streak| retries::has_lapsed(channel, streak.last_at, now));
    if is_afresh {
        streaks.fill(Streak::default());
    }
    let case = Case {
        channel,
        state,
        candidate,
        streaks,
        is_afresh,
        need: Need::current(channel, now),
        now,
        movements: OnceCell::new(),
        paths_doubt: Cell::new(None),
    };
    let decision = |row: &Row| match row {
        Row::NothingToDo(why) => why(&case).map(Admission::NothingToDo),
        Row::Unless(name, _) | Row::Forward(Some(name), _) if work.overrides.contains(name) => None,
        Row::Forward(..) if case.is_rollback() => None,
        Row::Always(refusal) | Row::Unless(_, refusal) | Row::Forward(_, refusal) => {
            refusal(&case).map(|error| case.refuse(error))
        }
    };
    ROWS.iter()
        .find_map(decision)
        .unwrap_or_else(|| Admission::Start(Box::new(case.start())))
}

impl Case<'_> {
    fn name(&self) -> &str {
        &self.candidate.receipt.channel
    }

    fn is_rollback(&self) -> bool {
        self.candidate.receipt.work.rollback.is_some()
    }

    fn flag(&self) -> String {
        format!("--channel {}", shell_word(self.name()))
    }

    fn show(&self, instant: Instant) -> String {
        instant.in_zone(self.channel.zone).to_string()
    }

    fn start(&self) -> Started {
        let (candidate, earlier_work) = (self.candidate, self.earlier_work());
        // A run id that is reused after a reset still needs an attempt number that it has not had before.
        let used = candidate
            .earlier
            .iter()
            .flatten()
            .filter_map(|(receipt, _)| receipt.attempt);
        let last = used
            .chain(self.streaks.iter().map(|streak| {
                if self.is_rollback() {
                    0
                } else {
                    streak.attempts
                }
            }))
            .max();
        let mut receipt = Receipt {
            status: Status::Started,
            attempt: last.map(|last| last.saturating_add(1)),
            ..candidate.receipt.clone()
        };
        receipt.timing.deadline = Some(self.now + self.channel.time_limit());
        receipt.origin.offline = candidate.is_offline;
        receipt.work.afresh = self.is_afresh;
        if let Some(work) = &earlier_work {
            receipt.observed.cause = Some(Cause::ProbesOnly);
            if receipt.origin.commit != work.commit {
                (receipt.origin.commit, receipt.origin.committed_at) = (work.commit.clone(), None);
            }
            receipt.timing.started_at = Some(work.began);
        }
        Started {
            began: receipt.began(self.now),
            receipt,
            earlier_work,
            warnings: self.warnings(),
        }
    }

    /// Builds a refusal. A retry cap that was reached through successes is not a problem until it blocks an attempt, so
    /// that refusal comes with a record for the watchdog.
    fn refuse(&self, error: Error) -> Admission {
        let is_news = error.refusal == Some(Refusal::Blocked)
            && !self.is_rollback()
            && self.capped().any(|streak| streak.is_settled);
        Admission::Refused(
            error,
            is_news.then(|| Box::new(Retry::about(self.candidate.receipt, RetryEvent::Refused))),
        )
    }

    fn capped(&self) -> impl Iterator<Item = &Streak> {
        self.streaks
            .iter()
            .filter(|streak| retries::is_capped(&self.channel.retry, streak))
    }

    fn is_disarmed(&self) -> Option<String> {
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

    fn unsealed(&self) -> Option<Error> {
        self.candidate.breach.clone().map(crate::policy::unsealed)
    }

    /// Refuses an attempt that depends on history, on a CI runner that has none. A plain run is requested anew each
    /// time, but a slot, a run id or a subject promises something about earlier runs.
    fn forgetful(&self) -> Option<Error> {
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

    fn running_here(&self) -> Option<Error> {
        self.candidate.here.is_running.then(|| {
            Error::refused(
                Refusal::Running,
                format!("another run of {} is still going", self.name()),
            )
        })
    }

    /// The reason to skip a run id that has already succeeded for these targets. A run id deploys each target once.
    fn has_succeeded(&self) -> Option<String> {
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

    fn is_not_due(&self) -> Option<String> {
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

    fn frozen(&self) -> Option<Error> {
        self.candidate.freeze.map(frozen)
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
            retries::running_elsewhere(self.channel, self.state, self.candidate.here, self.now)?;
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

    /// Refuses an attempt while records are lost. A later success makes the loss harmless, unless the attempt has a
    /// known run id or a subject: the success does not show whether that particular work was already done.
    fn damaged(&self) -> Option<Error> {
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

    fn outcome_unknown(&self) -> Option<Error> {
        let run = self
            .state
            .unfinished
            .as_ref()
            .filter(|run| retries::is_in_the_way(self.channel, self.state, run, self.now))?;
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
    fn success_in_the_future(&self) -> Option<Error> {
        let began = self
            .state
            .future_success
            .filter(|_| self.candidate.if_due)?;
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

    fn blocked(&self) -> Option<Error> {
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

    fn rollbacks_capped(&self) -> Option<Error> {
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

    fn ask_for_reset(&self) -> String {
        format!(
            "stop, and ask a person to mend the cause; `kittyclaw retry reset {}` is theirs to run",
            self.flag()
        )
    }

    fn backing_off(&self) -> Option<Error> {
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

    fn stopped(&self) -> Option<Error> {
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

    /// The earlier work for which only the probes need repeating: the same job, on the same commit, in the same slot. A
    /// manual run after a reset does not reuse the work, since whoever starts one means to deploy.
    fn earlier_work(&self) -> Option<Unprobed> {
        if self.channel.is_job() || self.is_rollback() {
            return None;
        }
        let (work, receipt) = (
            self.streaks.first()?.unprobed.as_ref()?,
            self.candidate.receipt,
        );
        // If the streaks disagree, a later deploy to one of the targets has replaced that part of the work.
        if self
            .streaks
            .iter()
            .any(|streak| streak.unprobed.as_ref() != Some(work))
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
