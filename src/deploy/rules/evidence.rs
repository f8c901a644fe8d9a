//! Accepting a run's result once, and auditing the run's success separately from the delivery of its result.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::error::{Error, Refusal, Result};
use crate::model::{Body, Cause, Receipt, Record, RecordId, RunId, Status, same_version};
use crate::sys::text::shell_word;
use crate::time::UTC;

/// What the journal holds about one run on one channel.
pub struct Evidence {
    pub run: RunId,
    /// The run's receipts in fold order, without the voided ones.
    pub receipts: Vec<(RecordId, Receipt)>,
    /// The run's consumption records in fold order. Consumptions of receipts that were later voided are included,
    /// because writing a receipt again does not make the run new.
    pub consumptions: Vec<Record>,
}

/// What a consumer may do.
pub enum Acceptance {
    /// Consume the receipt with this id.
    New(RecordId),
    /// Do nothing: the consumer is repeating its own earlier call, which made the first consumption.
    Repeat,
}

enum RunResult<'a> {
    Unrecorded,
    Unfinished,
    Failed(&'a Receipt),
    Succeeded(RecordId, &'a Receipt),
}

/// Whether a run did its work, was recorded, and was consumed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub run: RunId,
    /// Whether the work was completed. `None` means unknown.
    pub work_completed: Option<bool>,
    pub receipt_written: bool,
    pub consumed: bool,
    pub advice: Advice,
    pub message: String,
}

/// What an audit says should happen next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    Nothing,
    Consume,
    FixEvidence,
    RerunWork,
}

impl Evidence {
    /// The overall result of the run. An attempt counts until later attempts have been made for all its targets.
    fn outcome(&self) -> RunResult<'_> {
        let attempts: BTreeSet<_> = self
            .receipts
            .iter()
            .map(|(_, receipt)| receipt.attempt)
            .collect();
        let mut results = Vec::new();
        let mut redone = BTreeSet::new();
        for attempt in attempts.into_iter().rev() {
            let receipts: Vec<_> = self
                .receipts
                .iter()
                .filter(|(_, receipt)| receipt.attempt == attempt)
                .collect();
            let scope = receipts[0].1.target_names();
            if results.is_empty()
                || attempt.is_some() && (scope.is_empty() || !scope.is_subset(&redone))
            {
                results.push(Self::outcome_of(&receipts));
            }
            if scope.is_empty() {
                break;
            }
            redone.extend(scope);
        }
        let rank = |result: &RunResult<'_>| match result {
            RunResult::Failed(_) => 0,
            RunResult::Unfinished => 1,
            RunResult::Succeeded(..) | RunResult::Unrecorded => 2,
        };
        results
            .into_iter()
            .min_by_key(rank)
            .unwrap_or(RunResult::Unrecorded)
    }

    /// The result of one attempt. A start or a failure counts until later successes cover its targets.
    fn outcome_of<'a>(latest: &[&'a (RecordId, Receipt)]) -> RunResult<'a> {
        let stands = |(at, (_, receipt)): &(usize, &&(RecordId, Receipt))| {
            let later: Vec<_> = latest[at + 1..]
                .iter()
                .map(|(_, later)| later)
                .filter(|later| later.is_success())
                .collect();
            let named = |name: &&str| {
                later
                    .iter()
                    .any(|later| later.target_names().contains(name))
            };
            // A success for one target does not cancel a failure of the whole run.
            let whole = receipt.status.is_terminal() && receipt.work.targets.is_empty();
            let by_parts = !whole && !later.is_empty() && receipt.target_names().iter().all(named);
            !(receipt.is_success()
                || by_parts
                || later.iter().any(|later| later.work.targets.is_empty()))
        };
        let standing = latest
            .iter()
            .enumerate()
            .filter(stands)
            .map(|(_, (_, receipt))| receipt);
        match (
            standing.max_by_key(|receipt| receipt.status.is_terminal()),
            latest.iter().rfind(|(_, r)| r.is_success()),
        ) {
            (Some(failed), _) if failed.status.is_terminal() => RunResult::Failed(failed),
            (Some(_), _) => RunResult::Unfinished,
            (None, Some((id, receipt))) => RunResult::Succeeded(*id, receipt),
            (None, None) => RunResult::Unrecorded,
        }
    }

    /// Whether the consumer `by`, who sees the subject at `version`, may accept the run.
    pub fn accept(&self, version: Option<&str>, by: Option<&str>) -> Result<Acceptance> {
        let run = &self.run;
        let (id, receipt) = match self.outcome() {
            RunResult::Succeeded(id, receipt) => (id, receipt),
            RunResult::Unrecorded => {
                return Err(Error::refused(
                    Refusal::NoReceipt,
                    format!("run {run:?} has no receipt"),
                )
                .hint(format!(
                    "`kittyclaw receipt audit {}` says what to do",
                    shell_word(run)
                )));
            }
            RunResult::Unfinished => {
                return Err(Error::refused(
                    Refusal::NotSuccessful,
                    format!("run {run:?} has not finished"),
                ));
            }
            RunResult::Failed(receipt) => {
                return Err(Error::refused(
                    Refusal::NotSuccessful,
                    format!("run {run:?} ended as {}", receipt.status),
                ));
            }
        };
        // Check for an earlier consumption before checking the version, because a consumer that crashed halfway may
        // have changed the version itself.
        if let Some(first) = self.consumptions.first() {
            let consumer = if let Body::Consumed(remark) = &first.body {
                remark.by.as_deref()
            } else {
                None
            };
            if by.is_some() && by == consumer {
                return Ok(Acceptance::Repeat);
            }
            let at = first.at.in_zone(UTC);
            let by = consumer
                .map(|key| format!(" by {key:?}"))
                .unwrap_or_default();
            return Err(Error::refused(
                Refusal::AlreadyConsumed,
                format!("run {run:?} was consumed at {at}{by}"),
            ));
        }
        match (receipt.work.version.as_deref(), version) {
            (None, None) => Ok(Acceptance::New(id)),
            (Some(bound), Some(current)) if same_version(bound, current) => Ok(Acceptance::New(id)),
            (Some(_), None) => Err(Error::new(format!(
                "run {run:?} is bound to a version of its subject"
            ))
            .hint("add `--version CURRENT`, with the version that the subject has now")),
            (bound, Some(current)) => {
                let bound = bound.map_or("no version".into(), |bound| format!("version {bound:?}"));
                Err(Error::refused(
                    Refusal::StaleContext,
                    format!("run {run:?} worked on {bound}, and the current one is {current:?}"),
                )
                .hint("do the work again on the current version, as a new run"))
            }
        }
    }

    /// Reports separately whether the work was done, recorded and consumed, since only work that was not done calls for
    /// a rerun. `channel` is what a receipt should name, if the run has none yet.
    pub fn audit(&self, channel: Option<&str>) -> Audit {
        let run = shell_word(&self.run);
        let channel = self
            .receipts
            .first()
            .map(|(_, receipt)| &*receipt.channel)
            .or(channel);
        let channel = channel
            .map(|name| format!(" --channel {}", shell_word(name)))
            .unwrap_or_default();
        let record = format!("`kittyclaw receipt write{channel} --run {run}`");
        let outcome = self.outcome();
        let (work_completed, advice, message) = match (&outcome, self.consumptions.len()) {
            // A command that exits 0 when it is cancelled may have finished first.
            (
                RunResult::Unrecorded
                | RunResult::Unfinished
                | RunResult::Failed(Receipt {
                    status: Status::Cancelled,
                    observed:
                        crate::model::Observed {
                            exit_code: Some(0),
                            cause: None,
                            ..
                        },
                    ..
                }),
                _,
            ) => (
                None,
                Advice::FixEvidence,
                format!(
                    "Do not rerun the work yet: it may have been done. Look at its result, and if it is there, run {record}."
                ),
            ),
            (RunResult::Failed(receipt), _)
                if receipt.observed.cause == Some(Cause::ProbeFailed) =>
            {
                (
                    Some(true),
                    Advice::FixEvidence,
                    format!(
                        "Do not rerun the work: it was done, and only its probes failed. Once they pass, run {record}."
                    ),
                )
            }
            (RunResult::Failed(receipt), _) => (
                Some(false),
                Advice::RerunWork,
                format!("Rerun the work: it ended as {}.", receipt.status),
            ),
            (RunResult::Succeeded(_, receipt), 0) => (
                Some(true),
                Advice::Consume,
                format!(
                    "Do not rerun the work: it succeeded. Accept it with `kittyclaw receipt consume {run}{channel}{}`.",
                    if receipt.work.version.is_some() {
                        " --version CURRENT"
                    } else {
                        ""
                    }
                ),
            ),
            (RunResult::Succeeded(..), 1) => (
                Some(true),
                Advice::Nothing,
                "There is nothing to do.".into(),
            ),
            (RunResult::Succeeded(..), times) => (
                Some(true),
                Advice::FixEvidence,
                format!(
                    "Do not rerun the work. It was consumed {times} times, in clones that had not synced."
                ),
            ),
        };
        let receipt_written = matches!(outcome, RunResult::Failed(_) | RunResult::Succeeded(..));
        Audit {
            run: self.run.clone(),
            work_completed,
            receipt_written,
            consumed: self.consumptions.len() == 1,
            advice,
            message,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::journal;

    #[test]
    fn only_a_finished_success_of_the_right_version_is_accepted() {
        #[rustfmt::skip]
        let table = [
            // The run's receipts                    --version   Refusal
            ("",                                     None,       Some(Refusal::NoReceipt)),
            ("01:00 started",                        None,       Some(Refusal::NotSuccessful)),
            ("01:00 run success, 02:00 run failure", None,       Some(Refusal::NotSuccessful)),
            ("01:00 run failure, 02:00 run success", None,       None),
            ("01:00 success",                        Some("v2"), Some(Refusal::StaleContext)),
        ];
        for (events, version, refusal) in table {
            let receipts = journal(events)
                .iter()
                .map(|record| (record.id, record.receipt().unwrap().clone()))
                .collect();
            let evidence = Evidence {
                run: "r".into(),
                receipts,
                consumptions: Vec::new(),
            };
            assert_eq!(
                evidence
                    .accept(version, None)
                    .err()
                    .and_then(|error| error.refusal),
                refusal,
                "{events}"
            );
        }
    }
}
