//! Whether an attempt may start. Every refusal of `run` is a row of the `ROWS` table in this module.

mod commits;
mod limits;
mod repeats;
#[cfg(test)]
mod tests;

use std::cell::Cell;

pub use self::commits::{Checkout, LeftBranch, positions};
use super::releases::CommitGraph;
use super::releases::promotion::Upstream;
use super::{CapCause, Limits, LocalRuns};
use crate::config::Channel;
use crate::error::{Error, Refusal};
use crate::ledger::state::{ChannelState, Frozen, LivePosition, Unprobed};
use crate::model::{Cause, Override, Receipt, RecordId, Retry, RetryEvent, Status};
use crate::sys::text::shell_word;
use crate::time::Instant;
use crate::workspace::rules::refusals::{forgotten, frozen};
use crate::workspace::rules::{LostRecords, Need};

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
    pub here: &'a LocalRuns,
    pub lost: Option<LostRecords>,
    /// How the attempt or the config violates the seal, if either does.
    pub breach: Option<String>,
    pub freeze: Option<&'a Frozen>,
    pub checkout: &'a dyn Checkout,
    /// For a rollback that chose its own commit: the [`positions`] of its targets then.
    pub planned_at: Option<&'a [Option<LivePosition>]>,
    pub graph: &'a dyn CommitGraph,
    pub upstream: Option<Upstream<'a>>,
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
    limits: Limits<'a>,
    need: Option<Need<'a>>,
    now: Instant,
    /// The warning that `--if-changed` could not compare the files.
    doubt: Cell<Option<Error>>,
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
    Row::NothingToDo(|it| it.was_just_rolled_back()),
    Row::Unless(Override::Frozen, |it| it.frozen()),
    Row::Always(|it| it.running_elsewhere()),
    Row::Always(|it| it.worktree_busy()),
    Row::Unless(Override::WrongBranch, |it| it.wrong_branch()),
    Row::Always(|it| it.in_the_way()),
    Row::Unless(Override::Dirty, |it| it.dirty()),
    Row::Always(|it| it.damaged()),
    Row::Always(|it| it.outcome_unknown()),
    Row::Always(|it| it.overtaken()),
    Row::Unless(Override::Irreversible, |it| it.irreversible()),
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
    let case = Case::new(channel, state, candidate, now);
    let decision = |row: &Row| match row {
        Row::NothingToDo(why) => why(&case).map(Admission::NothingToDo),
        _ => case.refusal(row).map(|error| case.refuse(error)),
    };
    ROWS.iter()
        .find_map(decision)
        .unwrap_or_else(|| Admission::Start(Box::new(case.start())))
}

/// Every refusal that stands in an attempt's way, in the order in which `run` would meet them.
pub fn refusals(
    channel: &Channel,
    state: &ChannelState,
    candidate: &Candidate<'_>,
    now: Instant,
) -> Vec<Error> {
    let case = Case::new(channel, state, candidate, now);
    ROWS.iter().filter_map(|row| case.refusal(row)).collect()
}

impl<'a> Case<'a> {
    fn new(
        channel: &'a Channel,
        state: &'a ChannelState,
        candidate: &'a Candidate<'a>,
        now: Instant,
    ) -> Self {
        let work = &candidate.receipt.work;
        Self {
            channel,
            state,
            candidate,
            limits: Limits::new(
                channel,
                state,
                work.subject.as_ref(),
                work.version.as_deref(),
                candidate.targets,
                now,
            ),
            need: Need::current(channel, now),
            now,
            doubt: Cell::new(None),
        }
    }

    /// The refusal that one row gives.
    fn refusal(&self, row: &Row) -> Option<Error> {
        let overrides = &self.candidate.receipt.work.overrides;
        match row {
            Row::NothingToDo(_) => None,
            Row::Unless(name, _) | Row::Forward(Some(name), _) if overrides.contains(name) => None,
            Row::Forward(..) if self.is_rollback() => None,
            Row::Always(refusal) | Row::Forward(None, refusal) => refusal(self),
            Row::Unless(_, refusal) | Row::Forward(Some(_), refusal) => Some(Error {
                may_override: true,
                ..refusal(self)?
            }),
        }
    }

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
        let candidate = self.candidate;
        let earlier_work = self.earlier_work();
        // A run id that is reused after a reset still needs an attempt number that it has not had before.
        let used = candidate
            .earlier
            .iter()
            .flatten()
            .filter_map(|(receipt, _)| receipt.attempt);
        let counted = if self.is_rollback() {
            0
        } else {
            self.limits
                .streaks
                .iter()
                .map(|(_, it)| it.attempts)
                .max()
                .unwrap_or(0)
        };
        let last = used.fold(counted, u32::max);
        let mut receipt = Receipt {
            status: Status::Started,
            attempt: Some(last.saturating_add(1)),
            ..candidate.receipt.clone()
        };
        receipt.timing.deadline = Some(self.now + self.channel.time_limit());
        receipt.origin.offline = candidate.is_offline;
        receipt.work.afresh = self.limits.is_afresh;
        if let Some(work) = &earlier_work {
            receipt.observed.cause = Some(Cause::ProbesOnly);
            if receipt.origin.commit != work.commit {
                receipt.origin.commit = work.commit.clone();
                receipt.origin.committed_at = None;
            }
            receipt.timing.started_at = Some(work.began);
        }
        let mut warnings = Vec::from_iter(self.doubt.take());
        if candidate.is_forgetful && !self.channel.is_job() {
            warnings.push(forgotten("this run's receipt"));
        }
        Started {
            began: receipt.began(self.now),
            receipt,
            earlier_work,
            warnings,
        }
    }

    /// Builds a refusal. A retry cap that was reached through successes is not a problem until it blocks an attempt, so
    /// that refusal comes with a record for the watchdog.
    fn refuse(&self, error: Error) -> Admission {
        let is_news = error.refusal == Some(Refusal::Blocked)
            && !self.is_rollback()
            && self
                .limits
                .cap()
                .is_some_and(|cap| cap.cause == CapCause::Successes);
        Admission::Refused(
            error,
            is_news.then(|| Box::new(Retry::about(self.candidate.receipt, RetryEvent::Refused))),
        )
    }

    fn unsealed(&self) -> Option<Error> {
        self.candidate
            .breach
            .clone()
            .map(crate::ledger::policy::unsealed)
    }

    fn frozen(&self) -> Option<Error> {
        self.candidate.freeze.map(frozen)
    }
}
