//! Success is not delivery: accepting a run's result once, and auditing the two apart.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Written;
use crate::error::{Error, Result};
use crate::journal::{Snapshot, Stored, Writer};
use crate::model::record::{Body, Cause, Id, Receipt, Remark, Status};
use crate::model::same_version;
use crate::sys::text::{join, shell_word};
use crate::time::UTC;

/// What the journal holds about one run on one channel.
pub struct Evidence {
    run: String,
    /// In fold order, without the voided.
    receipts: Vec<(Id, Receipt)>,
    /// Also of receipts since voided: writing one again does not make the run new.
    consumptions: Vec<Stored>,
}

enum Outcome<'a> {
    Unrecorded,
    Unfinished,
    Failed(&'a Receipt),
    Succeeded(Id, &'a Receipt),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub run: String,
    /// `None` is unknown.
    pub work_completed: Option<bool>,
    pub receipt_written: bool,
    pub consumed: bool,
    pub advice: Advice,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    Nothing,
    Consume,
    FixEvidence,
    RerunWork,
}

impl Evidence {
    pub fn gather(snapshot: &Snapshot, run: &str, channel: Option<&str>) -> Result<Self> {
        snapshot.state()?;
        let found = snapshot
            .run(run)?
            .into_iter()
            .filter_map(|stored| Some((stored.record.id, stored.record.receipt()?.clone())));
        let mut receipts: Vec<_> = found
            .filter(|(_, receipt)| channel.is_none_or(|name| name == receipt.channel))
            .collect();
        let mut consumptions = Vec::new();
        for (id, _) in receipts.iter().filter(|(_, receipt)| receipt.is_success()) {
            consumptions.extend(
                snapshot
                    .remarks_on(*id)?
                    .into_iter()
                    .filter(|stored| matches!(stored.record.body, Body::Consumed(_))),
            );
        }
        consumptions.sort_by_key(|stored| stored.record.key());
        receipts.retain(|(id, _)| !snapshot.is_voided(*id));
        let channels: BTreeSet<_> = receipts
            .iter()
            .map(|(_, receipt)| &receipt.channel)
            .collect();
        if channels.len() > 1 {
            return Err(Error::new(format!(
                "run {run:?} is on several channels: {}",
                join(channels, ", ")
            ))
            .hint("pick one with --channel"));
        }
        Ok(Self {
            run: run.into(),
            receipts,
            consumptions,
        })
    }

    /// Of the latest attempt. A start or a failure stands until later successes cover its targets.
    fn outcome(&self) -> Outcome<'_> {
        let attempt = self
            .receipts
            .iter()
            .map(|(_, receipt)| receipt.attempt)
            .max();
        let latest: Vec<_> = self
            .receipts
            .iter()
            .filter(|(_, receipt)| Some(receipt.attempt) == attempt)
            .collect();
        let stands = |(at, (_, receipt)): &(usize, &&(Id, Receipt))| {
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
            // A failure of the whole run is not mended by one target.
            let whole = receipt.status.is_terminal() && receipt.targets.is_empty();
            let by_parts = !whole && !later.is_empty() && receipt.target_names().iter().all(named);
            !(receipt.is_success()
                || by_parts
                || later.iter().any(|later| later.targets.is_empty()))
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
            (Some(failed), _) if failed.status.is_terminal() => Outcome::Failed(failed),
            (Some(_), _) => Outcome::Unfinished,
            (None, Some((id, receipt))) => Outcome::Succeeded(*id, receipt),
            (None, None) => Outcome::Unrecorded,
        }
    }

    /// The receipt to consume, or the consumption that this call repeats.
    fn accept(&self, version: Option<&str>, by: Option<&str>) -> Result<Result<Id, &Stored>> {
        let run = &self.run;
        let (id, receipt) = match self.outcome() {
            Outcome::Succeeded(id, receipt) => (id, receipt),
            Outcome::Unrecorded => {
                return Err(Error::refused(
                    "no_receipt",
                    format!("run {run:?} has no receipt"),
                ));
            }
            Outcome::Unfinished => {
                return Err(Error::refused(
                    "not_successful",
                    format!("run {run:?} has not finished"),
                ));
            }
            Outcome::Failed(receipt) => {
                return Err(Error::refused(
                    "not_successful",
                    format!("run {run:?} ended as {}", receipt.status),
                ));
            }
        };
        // Before the version: a consumer that crashed half-way may have changed that itself.
        if let Some(first) = self.consumptions.first() {
            let consumer = if let Body::Consumed(remark) = &first.record.body {
                remark.by.as_deref()
            } else {
                None
            };
            if by.is_some() && by == consumer {
                return Ok(Err(first));
            }
            let (at, by) = (
                first.record.at.in_zone(UTC),
                consumer
                    .map(|key| format!(" by {key:?}"))
                    .unwrap_or_default(),
            );
            return Err(Error::refused(
                "already_consumed",
                format!("run {run:?} was consumed at {at}{by}"),
            ));
        }
        match (receipt.version.as_deref(), version) {
            (None, None) => Ok(Ok(id)),
            (Some(bound), Some(current)) if same_version(bound, current) => Ok(Ok(id)),
            (Some(_), None) => Err(Error::new(format!(
                "run {run:?} is bound to a version of its subject"
            ))
            .hint("pass the subject's current version with --version")),
            (bound, Some(current)) => {
                let bound = bound.map_or("no version".into(), |bound| format!("version {bound:?}"));
                Err(Error::refused(
                    "stale_context",
                    format!("run {run:?} worked on {bound}, and the current one is {current:?}"),
                ))
            }
        }
    }

    pub fn consume(
        &self,
        writer: &mut Writer<'_>,
        version: Option<&str>,
        by: Option<&str>,
    ) -> Result<Written> {
        match self.accept(version, by)? {
            Err(first) => writer.sync().map(|()| Written {
                stored: first.clone(),
                repeat: true,
            }),
            Ok(receipt) => {
                let remark = Remark {
                    receipt,
                    by: by.map(String::from),
                    message: None,
                };
                Ok(Written {
                    stored: writer.append_one(Body::Consumed(remark))?,
                    repeat: false,
                })
            }
        }
    }

    pub fn audit(&self) -> Audit {
        let run = shell_word(&self.run);
        let channel = self
            .receipts
            .first()
            .map(|(_, r)| format!(" --channel {}", shell_word(&r.channel)))
            .unwrap_or_default();
        let record = format!("`kittyclaw receipt write{channel} --run {run}`");
        let outcome = self.outcome();
        let (work_completed, advice, message) = match (&outcome, self.consumptions.len()) {
            // A command that exits 0 when it is cancelled may have finished first.
            (
                Outcome::Unrecorded
                | Outcome::Unfinished
                | Outcome::Failed(Receipt {
                    status: Status::Cancelled,
                    exit_code: Some(0),
                    reason: None,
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
            (Outcome::Failed(receipt), _) if receipt.reason == Some(Cause::ProbeFailed) => (
                Some(true),
                Advice::FixEvidence,
                format!(
                    "Do not rerun the work: it was done, and only its probes failed. Once they pass, run {record}."
                ),
            ),
            (Outcome::Failed(receipt), _) => (
                Some(false),
                Advice::RerunWork,
                format!("Rerun the work: it ended as {}.", receipt.status),
            ),
            (Outcome::Succeeded(..), 0) => (
                Some(true),
                Advice::Consume,
                format!(
                    "Do not rerun the work: it succeeded. Accept it with `kittyclaw receipt consume {run}`."
                ),
            ),
            (Outcome::Succeeded(..), 1) => (
                Some(true),
                Advice::Nothing,
                "There is nothing to do.".into(),
            ),
            (Outcome::Succeeded(..), times) => (
                Some(true),
                Advice::FixEvidence,
                format!(
                    "Do not rerun the work. It was consumed {times} times, in clones that had not synced."
                ),
            ),
        };
        let receipt_written = matches!(outcome, Outcome::Failed(_) | Outcome::Succeeded(..));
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
