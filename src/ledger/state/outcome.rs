//! What a receipt means. The fold and every view take their results from this module, so that they cannot disagree.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Deployment, State};
use crate::model::{ClaimId, FoldKey, Override, Receipt, Record, Status};
use crate::time::{Instant, Span};

/// How a receipt is to be taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// The receipt was voided, or it lacks a signature that the seal asks for.
    Void,
    /// The receipt is a start whose maker gave up before it could act.
    Withdrawn,
    /// The command of a run on the same channel wrote the receipt, so only that run's result counts.
    Nested,
    Start,
    Result,
}

impl State {
    /// How to take `receipt`, which is the body of `record`.
    pub(in crate::ledger) fn reading(&self, record: &Record, receipt: &Receipt) -> Reading {
        if self.is_void(record) {
            Reading::Void
        } else if self.is_withdrawn(record) {
            Reading::Withdrawn
        } else if receipt.origin.within.is_some() {
            Reading::Nested
        } else if receipt.status.is_terminal() {
            Reading::Result
        } else {
            Reading::Start
        }
    }

    /// Whether a record is ignored, because it was voided or the seal rejects it.
    pub(in crate::ledger) fn is_void(&self, record: &Record) -> bool {
        self.voided.contains(&record.id) || self.seals.rejected.contains_key(&record.id)
    }

    /// Whether a record is a claim whose maker gave up before it could act.
    pub(in crate::ledger) fn is_withdrawn(&self, record: &Record) -> bool {
        record.body.is_claim()
            && self.withdrawn.contains(&record.id)
            && !self.confirmed.contains(&record.id)
    }
}

/// The result of one run.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub key: FoldKey,
    /// The date of the result's record. `deployment.first` is its place in the order of what was live.
    pub at: Instant,
    pub began: Instant,
    pub duration: Option<Span>,
    pub status: Status,
    /// The targets that the run may have changed. An empty list means every target.
    pub touched: Vec<String>,
    /// The targets that a failure counts against, if its steps show that the others were done.
    blamed: Option<Vec<String>>,
    /// Whether the run was for the whole channel, even if its steps then named targets.
    pub is_of_whole: bool,
    /// Whether the record is dated later than a wrong clock could explain.
    pub is_future: bool,
    pub deployment: Deployment,
    /// The rolled-back commits whose holds the result ends.
    pub(super) ends_holds: Vec<String>,
    /// Whether a person let the run past a hold.
    pub(super) is_vouched_for: bool,
    pub(in crate::ledger) claim: Option<ClaimId>,
    /// The time that the run's writer knew it to come after, if its own clock said otherwise.
    follows: Option<Instant>,
}

/// What the start of a run adds to its result.
#[derive(Clone, Copy)]
pub(in crate::ledger) struct Opening<'a> {
    pub targets: &'a [String],
    /// Whether the `run` command made the start.
    pub is_attempt: bool,
}

impl Outcome {
    /// The result that `receipt` records. It has no place in the order until [`Order::place`] gives it one.
    pub(in crate::ledger) fn of(
        record: &Record,
        receipt: &Receipt,
        opening: Option<Opening<'_>>,
        is_future: bool,
    ) -> Self {
        let named = Vec::from_iter(receipt.target_names().into_iter().map(String::from));
        let failed = &receipt.observed.failed_targets;
        let is_of_whole = named.is_empty() && opening.is_none()
            || opening
                .is_some_and(|it| it.targets.is_empty() && (it.is_attempt || named.is_empty()));
        let (touched, blamed) = match opening {
            // A failure lists only the targets that were completed, so the others are taken from its start.
            Some(start) if !receipt.is_success() && (start.is_attempt || named.is_empty()) => (
                start.targets.to_vec(),
                (!failed.is_empty()).then(|| failed.clone()),
            ),
            _ => (named, None),
        };
        Self {
            key: record.key(),
            at: record.at,
            began: receipt.began(record.at),
            duration: receipt.duration(record.at),
            status: receipt.status,
            is_of_whole: is_of_whole || touched.is_empty(),
            touched,
            blamed,
            is_future,
            deployment: Deployment::of(record, receipt),
            ends_holds: receipt.work.ends_holds.clone(),
            is_vouched_for: receipt.work.overrides.contains(&Override::RolledBack),
            claim: receipt.origin.claim.clone(),
            follows: receipt.timing.follows,
        }
    }

    /// The result of a receipt that was written by hand, for unit tests.
    #[cfg(test)]
    pub fn by_hand(record: &Record) -> Self {
        Self::of(record, record.receipt().unwrap(), None, false)
    }

    pub fn is_success(&self) -> bool {
        self.status == Status::Success
    }

    /// Whether the result is the success that a slot, or `max_age`, asks for. A rollback is not: the work that was due
    /// is exactly what it took away.
    pub fn covers_slot(&self) -> bool {
        self.is_success() && !self.is_step_back() && !self.is_future
    }

    /// Whether the result is a rollback's, or was written by hand for an ancestor of what was live. A plain `run` goes
    /// back only with an override, and is then the deploy that a person wants.
    pub fn is_step_back(&self) -> bool {
        self.deployment.is_rollback || self.claim.is_none() && !self.deployment.undoes.is_empty()
    }

    /// Whether the result's writer asked git what it carries. One that was cut off from git or the remote could not.
    pub(super) fn has_judged_holds(&self) -> bool {
        !self.ends_holds.is_empty()
    }

    /// The targets whose last result this is. An empty set means every target.
    pub fn targets(&self) -> BTreeSet<&str> {
        let names = self.blamed.as_ref().unwrap_or(&self.touched);
        names.iter().map(String::as_str).collect()
    }

    /// The result's place in the order of what was live.
    pub fn placed_at(&self) -> Instant {
        self.deployment.first
    }
}

/// The order in which one channel's results were live.
///
/// Runs take turns through the remote, so their order is the journal's, whatever their clocks say. Any other result
/// takes its place by its time. Both come to one timeline, since a run is placed no earlier than what it knew of.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// The place of the last run that took its turn.
    latest: Option<Instant>,
}

impl Order {
    /// Gives the next result of the journal its place. Returns `false` if it has none, because only its date could
    /// place it, and that is in the future.
    pub(in crate::ledger) fn place(&mut self, outcome: &mut Outcome) -> bool {
        let took_turn = outcome.claim.is_some() && !outcome.deployment.is_offline;
        let known = if took_turn {
            self.latest.max(outcome.follows)
        } else {
            outcome.follows
        };
        let at = match known {
            Some(known) if outcome.is_future => known,
            Some(known) => known.max(outcome.at),
            None if outcome.is_future && !took_turn => return false,
            None => outcome.at,
        };
        if took_turn {
            self.latest = self.latest.max(Some(at));
        }
        outcome.deployment.first = at;
        outcome.deployment.last = at;
        true
    }
}
