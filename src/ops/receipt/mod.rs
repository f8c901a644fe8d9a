//! Receipts: what was done, recorded once, and accepted once.

mod checks;
pub mod consume;
pub mod import;
pub mod lookup;
pub mod void;
pub mod write;

use url::Url;

use super::Workspace;
use crate::config::{Config, ProbeSpec};
use crate::error::Result;
use crate::model::{ChannelName, Receipt, RunId, Target, WorkSubject};

/// What the caller says about a piece of work. `receipt write` and `run` take the same.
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
    pub(super) fn probes_with(&self, configured: &[ProbeSpec]) -> Vec<ProbeSpec> {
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

    /// A receipt for this work, from this worktree.
    pub(super) fn receipt(&self, workspace: &Workspace, config: &Config) -> Result<Receipt> {
        let mut receipt =
            workspace.blank_receipt(config.channel_or_default(self.channel.as_ref()))?;
        receipt.run = self.run.clone().unwrap_or(receipt.run);
        receipt.work.targets.clone_from(&self.targets);
        receipt.work.subject.clone_from(&self.subject);
        receipt.work.version.clone_from(&self.version);
        Ok(receipt)
    }
}
