//! The runs of a channel that have started and have no result: how they open, close and are withdrawn.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ChannelState;
use crate::ledger::state::Deployment;
use crate::model::{ClaimId, Receipt, Record, RecordId, RunId, WorkSubject};
use crate::time::{Instant, Span};

/// The most unfinished runs that are remembered. The oldest are dropped first.
const MOST_OPEN_RUNS: usize = 256;

/// A run that has started and has no result yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenRun {
    /// The id of the run's `started` record.
    pub(super) id: RecordId,
    pub at: Instant,
    pub attempt: Option<u32>,
    pub subject: Option<WorkSubject>,
    pub claim: Option<ClaimId>,
    /// What the run set out to deploy.
    pub(in crate::ledger::state) deployment: Deployment,
    deadline: Option<Instant>,
    /// The targets of the run. An empty list means every target.
    pub targets: Vec<String>,
    /// Whether a `retry reset` came after the run started.
    pub dismissed: bool,
    /// Whether the run's command has written a step.
    pub has_steps: bool,
    /// The run that was the channel's unfinished run when this run started. Withdrawing this run restores that one.
    displaced: Option<Box<(RunId, OpenRun)>>,
    seq: u64,
}

impl OpenRun {
    pub(super) fn target_names(&self) -> BTreeSet<&str> {
        self.targets.iter().map(String::as_str).collect()
    }

    /// The run's timeout: the time until the deadline in its `started` receipt, or else `default`.
    pub fn time_limit(&self, default: Span) -> Span {
        self.deadline.map_or(default, |deadline| deadline - self.at)
    }
}

impl ChannelState {
    pub(in crate::ledger::state) fn start(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        is_sealed: bool,
    ) {
        // Ignore a duplicate start. A run that continued offline may find that the remote had accepted its start after
        // all.
        let claim = &receipt.origin.claim;
        if claim.is_some()
            && self
                .open_runs
                .get(&receipt.run)
                .is_some_and(|run| run.claim == *claim)
        {
            return;
        }
        if receipt.attempt.is_some() {
            self.last_attempt = Some(receipt.run.clone());
            let targets = receipt.target_names();
            if receipt.work.rollback.is_some() {
                // The rollback is about to replace the unprobed work, so a retry can no longer just repeat the probes.
                for tries in self.tries.values_mut() {
                    tries.update(&targets, |streak| streak.unprobed = None);
                }
                self.update_results(&targets, |results| results.rollbacks += 1);
            } else {
                self.deployments.update(&targets, |deployed| {
                    deployed.unsettled = Some(Deployment::of(record, receipt))
                });
                self.tries_mut(receipt.work.subject.as_ref())
                    .update(&targets, |streak| streak.start(record, receipt));
                self.update_results(&targets, |results| {
                    let earlier = if receipt.work.afresh {
                        0
                    } else {
                        results.sealed_attempts
                    };
                    results.sealed_attempts = earlier + u32::from(is_sealed);
                });
            }
        }
        let subject = receipt.work.subject.clone();
        let run = OpenRun {
            id: record.id,
            at: record.at,
            attempt: receipt.attempt,
            subject,
            claim: claim.clone(),
            deployment: Deployment::of(record, receipt),
            deadline: receipt.timing.deadline,
            targets: receipt
                .target_names()
                .into_iter()
                .map(String::from)
                .collect(),
            dismissed: false,
            has_steps: false,
            displaced: self.unfinished.as_ref().and_then(|id| {
                let run = OpenRun {
                    displaced: None,
                    ..self.open_runs.get(id)?.clone()
                };
                Some(Box::new((id.clone(), run)))
            }),
            seq: record.seq,
        };
        // An open attempt stays the unfinished run, because another script's start and end do not show how an attempt
        // that died ended.
        let attempt_is_open = self
            .unfinished
            .as_ref()
            .and_then(|run| self.open_runs.get(run)?.attempt)
            .is_some();
        if receipt.attempt.is_some() || !attempt_is_open {
            self.unfinished = Some(receipt.run.clone());
        }
        self.open_runs.insert(receipt.run.clone(), run);
        if self.open_runs.len() > MOST_OPEN_RUNS {
            let oldest = self.open_runs.values().map(|run| run.seq).min();
            self.open_runs
                .retain(|_, run| Some(run.seq) != oldest || run.seq == record.seq);
        }
    }

    pub(super) fn close(&mut self, receipt: &Receipt) -> Option<OpenRun> {
        let open = self.open_runs.get(&receipt.run)?;
        let names = receipt.target_names();
        let is_for_others = !names.is_empty()
            && !open.targets.is_empty()
            && receipt.attempt.is_none()
            && !open
                .targets
                .iter()
                .any(|target| names.contains(target.as_str()));
        if is_for_others
            || receipt
                .attempt
                .is_some_and(|attempt| Some(attempt) < open.attempt)
        {
            return None;
        }
        self.unfinished.take_if(|run| *run == receipt.run);
        self.open_runs.remove(&receipt.run)
    }

    /// Forgets the open attempts and posts that the records in `claims` began.
    pub(in crate::ledger::state) fn withdraw(&mut self, claims: &[RecordId]) {
        self.sends.withdraw(claims);
        let withdrawn: Vec<_> = self
            .open_runs
            .extract_if(.., |_, run| {
                run.attempt.is_some() && claims.contains(&run.id)
            })
            .collect();
        for (id, run) in withdrawn {
            if let Some(index) = self.starts.iter().rposition(|at| *at == run.at.unix()) {
                self.starts.remove(index);
            }
            let targets = run.target_names();
            let was_last = self
                .unfinished
                .take_if(|unfinished| *unfinished == id)
                .is_some();
            if let Some((earlier_id, earlier)) = run
                .displaced
                .as_deref()
                .filter(|(_, earlier)| !claims.contains(&earlier.id))
            {
                if *earlier_id == id {
                    self.open_runs.insert(id.clone(), earlier.clone());
                }
                if was_last && self.open_runs.contains_key(earlier_id) {
                    self.unfinished = Some(earlier_id.clone());
                }
            }
            if run.deployment.is_rollback {
                self.update_results(&targets, |results| {
                    results.rollbacks = results.rollbacks.saturating_sub(1)
                });
                continue;
            }
            let earlier = run
                .displaced
                .as_ref()
                .map(|displaced| displaced.1.deployment.clone());
            self.deployments
                .update(&targets, |deployed| deployed.unsettled.clone_from(&earlier));
            self.tries_mut(run.subject.as_ref())
                .update(&targets, |streak| {
                    streak.attempts = streak.attempts.saturating_sub(1)
                });
            self.update_results(&targets, |results| {
                results.sealed_attempts = results.sealed_attempts.saturating_sub(1)
            });
        }
    }

    /// The last attempt to start, if it has no result yet. No other attempt can still be running.
    pub fn open_attempt(&self) -> Option<(&RunId, &OpenRun)> {
        self.open_runs.get_key_value(self.last_attempt.as_ref()?)
    }
}
