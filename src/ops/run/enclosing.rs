//! How a command that `run` started finds that run.

use std::process::Command;

use crate::error::Result;
use crate::journal::line;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{ChannelName, Receipt, RunId};
use crate::ops::Workspace;
use crate::sys;

pub(in crate::ops) const CHANNEL: &str = "KITTYCLAW_CHANNEL";
const RUN: &str = "KITTYCLAW_RUN";
const ATTEMPT: &str = "KITTYCLAW_ATTEMPT";
pub(in crate::ops) const COMMIT: &str = "KITTYCLAW_COMMIT";

/// Holds a digest of the journal's path, and the line of the attempt's start.
const START: &str = "KITTYCLAW_START";

/// The `kittyclaw run` that this process is a descendant of.
pub(in crate::ops) struct Enclosing {
    pub channel: ChannelName,
    pub run: RunId,
    pub attempt: u32,
}

impl Enclosing {
    /// Tells `command` and its descendants of the attempt that is `start`, and that began with `line`.
    pub(super) fn announce(
        workspace: &Workspace,
        start: &Receipt,
        line: &str,
        command: &mut Command,
    ) {
        command.env(START, format!("{}{line}", journal_mark(workspace)));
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
        let mut attempt = open.and_then(|open| open.attempt);
        if attempt.is_none() {
            let start = sys::env_text(START)
                .and_then(|start| Some(start.strip_prefix(&journal_mark(workspace))?.to_owned()));
            attempt = start
                .map(|line| expect_start(workspace, &snapshot, &line))
                .transpose()?
                .flatten();
        }
        Ok(attempt.map(|attempt| Self {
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

fn journal_mark(workspace: &Workspace) -> String {
    sys::digest::short(&workspace.journal.path().to_string_lossy())
}

/// Has the next write put back the start on `line` if the journal lacks it, as after a full disk. Returns
/// the number of the attempt in that case, since it is then still open.
pub(super) fn expect_start(
    workspace: &Workspace,
    snapshot: &Snapshot,
    line: &str,
) -> Result<Option<u32>> {
    let record = line::decode(line.as_bytes()).filter(|record| record.body.is_claim());
    let Some((id, start)) = record
        .as_ref()
        .and_then(|record| Some((record.id, record.receipt()?)))
    else {
        return Ok(None);
    };
    let is_open = snapshot
        .known_state()
        .channel(&start.channel)
        .open_runs
        .get(&start.run)
        .is_some_and(|run| run.claim == start.origin.claim);
    if is_open
        || snapshot
            .run(&start.run)?
            .iter()
            .any(|stored| stored.record.id == id)
    {
        return Ok(None);
    }
    workspace.ledger.expect(format!("{line}\n").as_bytes());
    Ok(start.attempt)
}
