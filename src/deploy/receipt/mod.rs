//! Receipts: what was done, recorded once, and accepted once.

mod checks;
mod completion;
pub mod consume;
pub mod import;
pub mod lookup;
pub mod void;
pub mod write;

use std::collections::BTreeSet;

pub(crate) use self::completion::complete_success;
use crate::config::{Channel, Config, ProbeSpec, ProbeUrl};
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::model::{ChannelName, Receipt, RunId, Target, WorkSubject};
use crate::sys::secrets::Masker;
use crate::workspace::Workspace;

/// The caller's description of a piece of work, shared by `receipt write` and `run`.
#[derive(Debug, Clone, Default)]
pub struct WorkRequest {
    pub channel: Option<ChannelName>,
    pub run: Option<RunId>,
    pub targets: Vec<Target>,
    pub probes: Vec<ProbeUrl>,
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
