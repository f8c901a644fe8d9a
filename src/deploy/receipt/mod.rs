//! Receipts: what was done, recorded once, and accepted once.

mod checks;
pub mod consume;
pub mod import;
pub mod lookup;
pub mod void;
pub mod write;

use std::collections::BTreeSet;

use url::Url;

use crate::config::{Channel, Config, EventKind, ProbeSpec};
use crate::deploy::rules::releases;
use crate::error::{Error, Result};
use crate::ledger::Snapshot;
use crate::model::{Announcement, ChannelName, Receipt, RunId, Subject, Target, WorkSubject};
use crate::sys::secrets::Masker;
use crate::time::Instant;
use crate::workspace::Workspace;

/// The caller's description of a piece of work, shared by `receipt write` and `run`.
#[derive(Debug, Clone, Default)]
pub struct WorkRequest {
    pub channel: Option<ChannelName>,
    pub run: Option<RunId>,
    pub targets: Vec<Target>,
    pub probes: Vec<Url>,
    pub subject: Option<WorkSubject>,
    pub version: Option<String>,
}

impl WorkRequest {
    /// The `configured` probes, and those of this request that are not among them.
    pub(crate) fn probes_with(&self, configured: &[ProbeSpec]) -> Vec<ProbeSpec> {
        let own = self
            .probes
            .iter()
            .filter(|url| configured.iter().all(|probe| probe.url != **url));
        configured
            .iter()
            .cloned()
            .chain(own.cloned().map(Into::into))
            .collect()
    }

    /// Gives the compared values of this work's `receipt` the spelling that they are stored under, which has no secret
    /// that the journal does not have already.
    pub(crate) fn respell(
        &self,
        receipt: &mut Receipt,
        channel: &Channel,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let masker = Masker::current();
        if let Some(run) = &self.run {
            receipt.run = snapshot.stored_run(run)?;
        }
        let work = &mut receipt.work;
        work.subject = self
            .subject
            .as_ref()
            .map(|subject| snapshot.stored_subject(&receipt.channel, subject));
        work.version = self.version.as_deref().map(|version| masker.name(version));
        work.targets.clone_from(&self.targets);
        if work.targets.is_empty() {
            return Ok(());
        }
        let earlier = if self.run.is_some() {
            snapshot.run(&receipt.run)?
        } else {
            Vec::new()
        };
        let deployed = snapshot
            .known_state()
            .channel(&receipt.channel)
            .deployments
            .each(&[]);
        let mut in_use = BTreeSet::from_iter(channel.targets.iter().map(String::as_str));
        in_use.extend(deployed.iter().filter_map(|(target, _)| *target));
        in_use.extend(
            earlier
                .iter()
                .filter_map(|stored| stored.record.receipt())
                .flat_map(Receipt::target_names),
        );
        for target in &mut work.targets {
            target.name = masker.name_in_use(&target.name, |name| in_use.contains(name));
        }
        Ok(())
    }

    /// A receipt for this work, from this worktree, with its values as they were typed.
    pub(crate) fn receipt(&self, workspace: &Workspace, config: &Config) -> Result<Receipt> {
        let mut receipt =
            workspace.blank_receipt(config.channel_or_default(self.channel.as_ref()))?;
        receipt.run = self.run.clone().unwrap_or(receipt.run);
        receipt.work.targets.clone_from(&self.targets);
        receipt.work.subject.clone_from(&self.subject);
        receipt.work.version.clone_from(&self.version);
        Ok(receipt)
    }
}

/// Adds to a successful receipt, dated `at`, the commits that it marks as bad and the notifiers to tell. Returns any
/// warnings. Recording a fact should not wait for the network, so commits are fetched only if their times allow for a
/// step back.
pub(crate) fn complete_success(
    workspace: &Workspace,
    snapshot: &Snapshot,
    channel: &Channel,
    receipt: &mut Receipt,
    at: Instant,
) -> Vec<Error> {
    let state = snapshot.known_state().channel(&receipt.channel);
    let periods = state
        .deployments
        .each(&[])
        .into_iter()
        .filter_map(|(_, deployed)| deployed.current());
    let newest = periods
        .map(|period| period.committed_at.unwrap_or(period.first))
        .max();
    let graph = workspace
        .commits()
        .fetching(receipt.origin.committed_at <= newest);
    let warnings = releases::note_undone(receipt, at, channel, state, &graph);

    let (policy, subject) = (
        workspace.policy(),
        Subject::Channel(receipt.channel.clone()),
    );
    let notice_receivers = policy
        .rules()
        .notice_receivers()
        .filter(|(_, notifier)| notifier.hears(EventKind::Deploy, &subject));
    let notifiers = Vec::from_iter(notice_receivers.map(|(name, _)| name.clone()));
    if !notifiers.is_empty()
        && receipt.is_success()
        && receipt.origin.within.is_none()
        && receipt.work.post.is_none()
    {
        let deployed = state
            .deployments
            .of(receipt.target_names().first().copied());
        let before = receipt
            .work
            .undoes
            .last()
            .map(String::as_str)
            .or(deployed.commit());
        let commit = receipt
            .origin
            .commit
            .as_deref()
            .filter(|_| !channel.is_job());
        let commits = commit.map(|commit| {
            graph
                .fetching(false)
                .news(commit, before, receipt.is_step_back(), &channel.paths)
        });
        let by = workspace.ledger.writer.author.to_string();
        receipt.notes.announce = Some(Box::new(Announcement {
            notifiers,
            by,
            commits: releases::first_few(&commits.unwrap_or_default()),
            removed: Vec::new(),
        }));
    }
    warnings
}
