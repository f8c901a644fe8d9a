//! Recording an outcome exactly once.

use std::collections::BTreeMap;

use super::WorkRequest;
use crate::error::Result;
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, Cause, Receipt, Status};
use crate::ops::run::Enclosing;
use crate::ops::{Workspace, Written};
use crate::process::probe;
use crate::rules::recording::{self, Proposal};
use crate::time::{Instant, Span};

/// An outcome to record.
pub struct WriteRequest {
    pub work: WorkRequest,
    /// `None` lets the exit code decide; with neither, it is a success.
    pub status: Option<Status>,
    pub exit_code: Option<i32>,
    /// When it happened, if that is not now.
    pub at: Option<Instant>,
    /// The revision that was deployed, if that is not HEAD.
    pub commit: Option<String>,
    pub message: Option<String>,
    pub meta: BTreeMap<String, String>,
}

/// What was recorded.
pub struct WriteOutcome {
    pub written: Written,
    /// Set if a probe failed, which made the receipt a failure.
    pub probe_failure: Option<String>,
}

/// Records a receipt or, from inside a run, a step of that run.
pub fn write(workspace: &Workspace, request: &WriteRequest) -> Result<WriteOutcome> {
    let (config, work) = (workspace.config_for_facts()?, &request.work);
    if let Some(at) = request.at {
        recording::refuse_future(at, workspace.now())?;
    }
    let mut receipt = describe(workspace, request, work.receipt(workspace, config)?)?;
    let probe_failure = probe::failure(&receipt.observed.probes);
    if probe_failure.is_some() {
        (receipt.status, receipt.observed.cause) = (Status::Failure, Some(Cause::ProbeFailed));
    }

    // Only `run` gives the verdict on its own work, even if the script names its run id.
    let outer = Enclosing::find(workspace)?;
    let is_step = |outer: &&Enclosing| {
        work.channel
            .as_ref()
            .is_none_or(|channel| *channel == outer.channel)
            && work.run.as_ref().is_none_or(|run| *run == outer.run)
    };
    if let Some(outer) = outer.as_ref().filter(is_step) {
        let step = Receipt {
            channel: outer.channel.clone(),
            run: outer.run.clone(),
            attempt: Some(outer.attempt),
            ..receipt
        };
        let add = |transaction: &mut Transaction| {
            transaction.add_dated(Body::Step(step.clone()), request.at)
        };
        let stored = workspace.transact(Consistency::Local, add)?;
        return Ok(WriteOutcome {
            written: Written {
                stored,
                repeat: false,
            },
            probe_failure,
        });
    }

    receipt.origin.within = outer.and_then(|outer| outer.run_on(&receipt.channel));
    let time_limit = config.channel(&receipt.channel).timeout;
    let written = workspace.transact_with_key(|transaction| {
        let proposal = Proposal {
            receipt: receipt.clone(),
            at: request.at,
            names_commit: request.commit.is_some(),
        };
        match work.run {
            Some(_) => record_once(transaction, proposal, time_limit),
            None => record(transaction, proposal),
        }
    })?;

    if let Some(warning) = config.undeclared(&receipt.channel) {
        workspace.warn(warning);
    }
    if receipt.status == Status::Started && work.run.is_none() {
        workspace.warn(format!(
            "finish this run with `--run {}`, or it will be reported as stuck",
            receipt.run
        ));
    }
    Ok(WriteOutcome {
        written,
        probe_failure,
    })
}

/// Fills in what the request says, and what the probes answer.
fn describe(
    workspace: &Workspace,
    request: &WriteRequest,
    mut receipt: Receipt,
) -> Result<Receipt> {
    let success_codes = workspace
        .found
        .config
        .channel(&receipt.channel)
        .success_codes;
    let has_failed = request
        .exit_code
        .is_some_and(|code| !success_codes.contains(&code));
    receipt.status = request.status.unwrap_or(if has_failed {
        Status::Failure
    } else {
        Status::Success
    });
    receipt.observed.exit_code = request.exit_code;
    receipt.notes.message.clone_from(&request.message);
    receipt.set_meta(request.meta.clone());
    if let Some(revision) = &request.commit {
        let (origin, commit) = (
            &mut receipt.origin,
            Some(workspace.repo.resolve(revision)?.to_string()),
        );
        origin.branch.take_if(|_| commit != origin.commit);
        origin.commit = commit;
    }
    if receipt.is_success() {
        receipt.observed.probes = probe::all(
            &Vec::from_iter(request.work.probes.iter().cloned().map(Into::into)),
            None,
            || false,
        );
    }
    Ok(receipt)
}

fn record(transaction: &mut Transaction, proposal: Proposal) -> Result<Written> {
    let stored = transaction.add_dated(Body::Receipt(proposal.receipt), proposal.at)?;
    Ok(Written {
        stored,
        repeat: false,
    })
}

/// For a run id that the caller chose, and that the journal may therefore hold.
fn record_once(
    transaction: &mut Transaction,
    mut proposal: Proposal,
    time_limit: Span,
) -> Result<Written> {
    let mut earlier = transaction.run(&proposal.receipt.run)?;
    earlier.retain(|stored| !transaction.is_voided(stored.record.id));
    let records: Vec<_> = earlier.iter().map(|stored| &stored.record).collect();
    let repeated = proposal.reconcile(&records, time_limit, transaction.now)?;
    match earlier
        .iter()
        .find(|stored| Some(stored.record.id) == repeated)
    {
        Some(stored) => Ok(Written {
            stored: transaction.repeat(stored),
            repeat: true,
        }),
        None => record(transaction, proposal),
    }
}
