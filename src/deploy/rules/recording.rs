//! Reconciling a manually written receipt with the earlier records of its run.
//!
//! An outcome is identified by a channel, a run id, an attempt and a set of targets. Each outcome is recorded once.

use crate::error::{Error, Refusal, Result};
use crate::model::{Body, ChannelName, Receipt, Record, RecordId};
use crate::time::{Instant, Span, UTC};

/// A receipt that someone wants to write.
pub struct Proposal {
    pub receipt: Receipt,
    /// The time of the event that the receipt records, if that is not now.
    pub at: Option<Instant>,
    /// Whether the caller named the commit.
    pub names_commit: bool,
}

/// One earlier receipt or step of the run.
type Earlier<'a> = (&'a Record, &'a Receipt);

/// Refuses a date in the future, which would cover a slot that nothing was deployed for.
pub fn refuse_future(at: Instant, now: Instant) -> Result<()> {
    if at.to_millis() > now {
        return Err(Error::refused(
            Refusal::FutureTime,
            format!("{} is in the future", at.in_zone(UTC)),
        )
        .hint("a time without an offset is read as UTC; add yours, as in +09:00"));
    }
    Ok(())
}

impl Proposal {
    /// Completes the receipt from `records`, which are the unvoided records of its run in fold order. Returns the id of
    /// an earlier receipt that it duplicates, if any. `successor` is the name that a newer config gives the channel, and
    /// `time_limit` is its `timeout`.
    pub fn reconcile(
        &mut self,
        records: &[&Record],
        successor: Option<&ChannelName>,
        time_limit: Span,
        now: Instant,
    ) -> Result<Option<RecordId>> {
        let all = records.iter().filter_map(|record| match &record.body {
            Body::Receipt(old) | Body::Step(old) => Some((*record, old)),
            _ => None,
        });
        let all: Vec<_> = all
            .filter(|(_, old)| {
                old.channel == self.receipt.channel || Some(&old.channel) == successor
            })
            .collect();
        let receipts: Vec<_> = all
            .iter()
            .copied()
            .filter(|(record, _)| record.receipt().is_some())
            .collect();
        self.join_attempt(&receipts);

        let new = &self.receipt;
        let same_outcome = || {
            receipts.iter().filter(|(_, old)| {
                old.attempt == new.attempt && old.target_names() == new.target_names()
            })
        };
        if let Some((success, _)) =
            same_outcome().find(|(_, old)| old.is_success() && !new.is_success())
        {
            let message = format!(
                "run {:?} has succeeded already, so it cannot become {}",
                new.run, new.status
            );
            let hint = format!(
                "use a new run id, or correct the record with `kittyclaw receipt void {}`",
                success.id.short()
            );
            return Err(Error::refused(Refusal::AlreadySucceeded, message).hint(hint));
        }
        let repeated = same_outcome()
            .find(|(_, old)| old.status == new.status)
            .map(|(record, _)| record.id);
        if new.status.is_terminal() {
            self.take_from_work(&all, time_limit, now);
        }
        Ok(repeated)
    }

    /// Assigns the receipt to the latest attempt on its targets, if the `run` command began the run.
    fn join_attempt(&mut self, receipts: &[Earlier<'_>]) {
        let new = &mut self.receipt;
        let starts = || {
            receipts
                .iter()
                .map(|(_, old)| *old)
                .filter(|old| !old.status.is_terminal())
        };
        new.attempt = starts()
            .filter(|start| overlap(start, new))
            .filter_map(|start| start.attempt)
            .max();
        if let Some(start) = starts().next_back()
            && new.work.subject.is_none()
        {
            new.work.subject = start.work.subject.clone();
            new.work.version = start.work.version.clone();
        }
        // A receipt that names no target takes the attempt's targets. Otherwise it would count for all targets,
        // although the attempt may have covered only some.
        let attempt = new.attempt;
        let of_attempt = || {
            receipts
                .iter()
                .map(|(_, old)| *old)
                .filter(|old| attempt.is_some() && old.attempt == attempt)
        };
        let scope = of_attempt()
            .find(|old| old.is_success())
            .or(of_attempt().next());
        if let Some(old) = scope
            && new.work.targets.is_empty()
        {
            new.work.targets = old.work.targets.clone();
        }
    }

    /// Copies the work's start time into a result, so that the result counts for the slot that the work began in. A
    /// result written after the work has died also takes the time and commit of the work's last record, since the
    /// current time and commit say nothing about that work.
    fn take_from_work(&mut self, all: &[Earlier<'_>], time_limit: Span, now: Instant) {
        let new = &mut self.receipt;
        let is_related = |(record, old): &&Earlier<'_>| match new.attempt {
            Some(_) => old.attempt == new.attempt,
            None => old.attempt.is_none() && record.receipt().is_some() && overlap(old, new),
        };
        let related: Vec<_> = all.iter().filter(is_related).collect();
        let is_start =
            |(record, old): &&&Earlier<'_>| record.receipt().is_some() && !old.status.is_terminal();
        let (Some((start, started)), Some((last, trace))) =
            (related.iter().rfind(is_start), related.last())
        else {
            return;
        };
        // If a script's run already has a result for these targets, the work is being redone and the old start does not
        // apply.
        let is_over = |(record, old): &&Earlier<'_>| {
            record.key() > start.key() && old.target_names() == new.target_names()
        };
        if new.attempt.is_none() && related.iter().any(is_over) {
            return;
        }

        new.timing.started_at = Some(started.began(start.at));
        // Copy the job so that, if the probes fail, the next attempt recognizes the work as its own and repeats only
        // the probes.
        new.work.job.clone_from(&started.work.job);
        new.work.rollback = started.work.rollback;
        new.work.overrides.clone_from(&started.work.overrides);
        let has_died = new.attempt.is_some() || now > last.at + time_limit;
        if has_died {
            self.at = self.at.or(Some(last.at.min(now)));
        }
        if !self.names_commit && (has_died || new.origin.worktree != trace.origin.worktree) {
            new.origin.take_checkout(&trace.origin);
        }
    }
}

/// Whether two receipts have a target in common. A receipt that names no target counts for all targets.
fn overlap(one: &Receipt, other: &Receipt) -> bool {
    let one = one.target_names();
    let other = other.target_names();
    one.is_empty() || other.is_empty() || !one.is_disjoint(&other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::{at, journal, receipt};

    #[test]
    fn one_outcome_is_recorded_once() {
        #[rustfmt::skip]
        let table = [
            // Recorded       Written next  Result
            ("01:00 success", "success",    Ok("a repeat")),
            ("01:00 failure", "failure",    Ok("a repeat")),
            ("01:00 started", "success",    Ok("appended")),
            ("01:00 failure", "success",    Ok("appended")),
            ("01:00 success", "failure",    Err(Some(Refusal::AlreadySucceeded))),
        ];
        for (events, status, result) in table {
            let mut proposal = Proposal {
                receipt: receipt(status, serde_json::Value::Null),
                at: None,
                names_commit: false,
            };
            let repeated = proposal.reconcile(
                &Vec::from_iter(&journal(events)),
                None,
                Span::hours(1),
                at("01:30"),
            );
            assert_eq!(
                repeated
                    .map(|id| id.map_or("appended", |_| "a repeat"))
                    .map_err(|error| error.refusal),
                result,
                "{events} | {status}"
            );
        }
    }
}
