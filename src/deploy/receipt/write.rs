//! Recording an outcome exactly once.

use std::collections::BTreeMap;

use super::{WorkRequest, checks};
use crate::config::Config;
use crate::deploy::rules::recording::{self, Proposal};
use crate::error::{Error, Result};
use crate::git::Paths;
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Snapshot, Stored};
use crate::model::{Body, Origin, Receipt, Status};
use crate::sys::secrets::{Masker, stand_in};
use crate::time::{Instant, Span};
use crate::workspace::enclosing::{Enclosing, deployed_from};
use crate::workspace::rules::refusals::forgotten;
use crate::workspace::rules::timetables;
use crate::workspace::{Workspace, Written, is_forgetful};

/// An outcome to record.
pub struct WriteRequest {
    pub work: WorkRequest,
    /// The status to record. With `None` the exit code decides; with neither, the status is success.
    pub status: Option<Status>,
    pub exit_code: Option<i32>,
    /// The time of the outcome, if that is not now.
    pub at: Option<Instant>,
    /// The revision that was deployed, if that is not HEAD.
    pub commit: Option<String>,
    pub message: Option<String>,
    pub meta: BTreeMap<String, String>,
}

/// What was recorded.
pub struct WriteOutcome {
    pub written: Written,
    /// The error message of a failed probe or `verify`, which made the receipt a failure.
    pub probe_failure: Option<String>,
}

/// Records a receipt or, from inside a run, a step of that run.
pub fn write(workspace: &Workspace, request: &WriteRequest) -> Result<WriteOutcome> {
    let config = workspace.config(Purpose::Fact)?;
    let work = &request.work;
    if let Some(at) = request.at {
        recording::refuse_future(at, workspace.now())?;
    }
    let mut receipt = describe(workspace, &config, request)?;

    // Only `run` gives the verdict on its own work, even if the script names its run id.
    let outer = Enclosing::find(workspace)?;
    let is_step = |outer: &&Enclosing| {
        work.channel
            .as_ref()
            .is_none_or(|channel| *config.present_name(channel) == outer.channel)
            && work
                .run
                .as_ref()
                .is_none_or(|run| *run == outer.run || stand_in(run) == *outer.run)
    };
    let step_of = outer.as_ref().filter(is_step);
    match step_of {
        Some(outer) => {
            receipt.channel = outer.channel.clone();
            receipt.run = outer.run.clone();
            receipt.attempt = Some(outer.attempt);
            let is_same_worktree = |start: &&Receipt| {
                request.commit.is_none() && start.origin.worktree == receipt.origin.worktree
            };
            if let Some(start) = outer.start.as_ref().filter(is_same_worktree) {
                receipt
                    .origin
                    .take_checkout(&deployed_from(workspace, start));
            }
        }
        None => {
            receipt.origin.within = outer
                .as_ref()
                .and_then(|outer| outer.run_on(&receipt.channel))
        }
    }
    let channel = config.channel(&receipt.channel);
    let propose = |receipt: &Receipt, snapshot: &Snapshot| -> Result<Proposal> {
        let mut receipt = receipt.clone();
        work.respell(&mut receipt, &channel, snapshot)?;
        Ok(Proposal {
            receipt,
            at: request.at,
            names_commit: request.commit.is_some(),
        })
    };

    // The channel's checks apply only to a whole deploy that has just ended, not to a step or a backdated receipt.
    let mut to_prove = Some(&channel).filter(|it| {
        step_of.is_none() && request.at.is_none() && !(it.probes.is_empty() && it.verify.is_empty())
    });
    let mut commit = receipt.origin.commit.clone();
    if receipt.is_success() && to_prove.is_some() && work.run.is_some() {
        // Reconcile first, so that a repeated write skips the checks, and a late result is checked against the commit
        // that its run deployed.
        let snapshot = workspace.read(Consistency::Shared)?;
        let mut planned = propose(&receipt, &snapshot)?;
        let repeated = reconcile(workspace, &snapshot, &mut planned, channel.timeout)?;
        commit = planned.receipt.origin.commit;
        if repeated.is_some() {
            to_prove = None;
        }
    }
    let probes = work.probes_with(to_prove.map_or(&[], |channel| &channel.probes));
    let probe_failure = if receipt.is_success() {
        checks::prove(
            workspace,
            &mut receipt,
            commit.as_deref(),
            &probes,
            to_prove,
        )?
    } else {
        None
    };

    let consistency = if step_of.is_some() {
        Consistency::Local
    } else {
        Consistency::Shared
    };
    let mut warnings = Vec::new();
    let written = workspace.transact_on_commits(consistency, |transaction, policy, commits| {
        let mut proposal = propose(&receipt, transaction)?;
        proposal.receipt.origin.offline = transaction.is_offline();
        let is_known = step_of.is_none() && work.run.is_some();
        let repeated = is_known
            .then(|| reconcile(workspace, transaction, &mut proposal, channel.timeout))
            .transpose()?
            .flatten();
        if step_of.is_none() && repeated.is_none() {
            let at = proposal.at.unwrap_or(transaction.now);
            warnings =
                super::complete_success(commits, transaction, &channel, &mut proposal.receipt, at);
            if is_forgetful(workspace, transaction, policy, &receipt.channel) {
                warnings.push(forgotten("this receipt"));
            }
        }
        let kind = if step_of.is_some() {
            Body::Step
        } else {
            Body::Receipt
        };
        let stored = match &repeated {
            Some(stored) => transaction.repeat(stored),
            None => transaction.add_dated(kind(proposal.receipt), proposal.at)?,
        };
        Ok(Written {
            stored,
            repeat: repeated.is_some(),
        })
    })?;

    if step_of.is_some() {
        let masker = Masker::current();
        let meta = receipt.notes.meta.iter();
        for (key, _) in meta.filter(|(key, value)| masker.value_of(key, value) != **value) {
            warnings.push(Error::new(format!(
                "the meta {key:?} seems to hold a secret, so it is stored masked, and no rollback or promotion will get it"
            )));
        }
    }
    warnings
        .into_iter()
        .for_each(|warning| workspace.warn(warning));
    let named = work
        .channel
        .as_ref()
        .or(step_of.map(|outer| &outer.channel));
    if let Some(warning) = config.undeclared(named, receipt.target_names()) {
        workspace.warn(format!(
            "{warning}; the watchdog does not count what was recorded"
        ));
    }
    if receipt.status == Status::Started && work.run.is_none() && step_of.is_none() {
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

/// The receipt that the request describes.
fn describe(workspace: &Workspace, config: &Config, request: &WriteRequest) -> Result<Receipt> {
    let mut receipt = request.work.receipt(workspace, config)?;
    let success_codes = config.channel(&receipt.channel).success_codes;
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
    let named = request
        .commit
        .as_deref()
        .map(|revision| workspace.commits().resolve(revision))
        .transpose()?;
    match named.filter(|id| Some(id.to_string()) != receipt.origin.commit) {
        Some(other) => {
            receipt.origin = Origin {
                worktree: receipt.origin.worktree,
                ..workspace.origin_at(Some(other))
            }
        }
        // The current worktree says nothing about a past deploy, so a backdated receipt is never dirty.
        None if request.at.is_some() || config.channel(&receipt.channel).is_job() => {}
        // A git error counts as clean, so that the receipt is not lost.
        None => {
            let paths = Paths::new(&config.channel(&receipt.channel).paths);
            receipt
                .origin
                .set_edits(workspace.changes().unwrap_or_default().digest_in(&paths));
        }
    }
    Ok(receipt)
}

/// Fits `proposal` to the earlier records of its run. Returns the receipt that it repeats, if any.
fn reconcile(
    workspace: &Workspace,
    snapshot: &Snapshot,
    proposal: &mut Proposal,
    time_limit: Span,
) -> Result<Option<Stored>> {
    let mut earlier = snapshot.run(&proposal.receipt.run)?;
    earlier.retain(|stored| !stored.is_void);
    let records: Vec<_> = earlier.iter().map(|stored| &stored.record).collect();
    // A clone with a newer config may have recorded the run under the channel's new name.
    let successor =
        timetables::successor(&proposal.receipt.channel, snapshot.known_state(), &|| {
            workspace.config_committed_at()
        });
    let repeated = proposal.reconcile(&records, successor, time_limit, snapshot.now)?;
    Ok(earlier
        .into_iter()
        .find(|stored| Some(stored.record.id) == repeated))
}
