//! How a command that `run` started finds that run.

use std::process::Command;

use crate::error::Result;
use crate::ledger::Consistency;
use crate::model::{ChannelName, Receipt, RunId};
use crate::ops::Workspace;
use crate::sys;

pub(in crate::ops) const CHANNEL: &str = "KITTYCLAW_CHANNEL";
const RUN: &str = "KITTYCLAW_RUN";
const ATTEMPT: &str = "KITTYCLAW_ATTEMPT";
pub(in crate::ops) const COMMIT: &str = "KITTYCLAW_COMMIT";

/// The `kittyclaw run` that this process is a descendant of.
pub(in crate::ops) struct Enclosing {
    pub channel: ChannelName,
    pub run: RunId,
    pub attempt: u32,
}

impl Enclosing {
    /// Tells `command` and its descendants of the attempt that began with `start`.
    pub(super) fn announce(start: &Receipt, command: &mut Command) {
        command.env(CHANNEL, &*start.channel).env(RUN, &*start.run);
        command.env(COMMIT, start.origin.commit.as_deref().unwrap_or_default());
        command.env(ATTEMPT, start.attempt.unwrap_or(1).to_string());
    }

    /// The enclosing run, while it is open in this journal. A daemon that outlives it, or a script
    /// that moves to another repository, writes receipts of its own.
    pub(in crate::ops) fn find(workspace: &Workspace) -> Result<Option<Self>> {
        let Some((channel, run)) = sys::env_text(CHANNEL).zip(sys::env_text(RUN)) else {
            return Ok(None);
        };
        let (channel, run) = (ChannelName::from(channel), RunId::from(run));
        let snapshot = workspace.read(Consistency::Local)?;
        let open = snapshot.known_state().channel(&channel).open_runs.get(&run);
        Ok(open.and_then(|open| open.attempt).map(|attempt| Self {
            channel,
            run,
            attempt,
        }))
    }

    /// The run's id, if it is a run of `channel`.
    pub(in crate::ops) fn run_on(&self, channel: &ChannelName) -> Option<RunId> {
        (self.channel == *channel).then(|| self.run.clone())
    }
}
