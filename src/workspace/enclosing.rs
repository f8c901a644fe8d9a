//! How a command that `run` started finds that run.

use std::process::Command;

use crate::error::Result;
use crate::ledger::journal::line;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{ChannelName, Origin, Receipt, RunId};
use crate::sys;
use crate::workspace::Workspace;

pub(crate) const CHANNEL: &str = "KITTYCLAW_CHANNEL";
const RUN: &str = "KITTYCLAW_RUN";
const ATTEMPT: &str = "KITTYCLAW_ATTEMPT";
pub(crate) const COMMIT: &str = "KITTYCLAW_COMMIT";

/// The environment variable that holds a digest of the journal's path, followed by the line of the attempt's start
/// record.
const START: &str = "KITTYCLAW_START";

/// The `kittyclaw run` that this process is a descendant of.
pub(crate) struct Enclosing {
    pub channel: ChannelName,
    pub run: RunId,
    pub attempt: u32,
    /// The run's start receipt.
    pub start: Option<Receipt>,
}

/// What git writes to the reflog when the command of the attempt `start` moves HEAD. It has the form of a
/// checkout's message, so that `git checkout -` still works in the command.
fn reflog_mark(start: &Receipt) -> String {
    let Origin {
        branch,
        commit,
        claim,
        ..
    } = &start.origin;
    let from = branch
        .as_ref()
        .or(commit.as_ref())
        .map_or("HEAD", String::as_str);
    format!(
        "checkout: moving from {from} to kittyclaw-{}",
        claim.as_deref().unwrap_or_default()
    )
}

/// What the attempt `start` is deploying from this worktree: the commit that it began with, unless its own
/// command has moved HEAD. Someone else's commit meanwhile does not count.
pub(crate) fn deployed_from(workspace: &Workspace, start: &Receipt) -> Origin {
    let now = workspace.origin();
    let moved = (now.commit != start.origin.commit)
        .then(|| workspace.repo.head_moved_by(&reflog_mark(start)));
    let Some(moved) = moved.flatten() else {
        return start.origin.clone();
    };
    let is_head = Some(moved.to.to_string()) == now.commit;
    Origin {
        made_on: moved.made_on.map(|id| id.to_string()),
        dirty: start.origin.dirty,
        edits: start.origin.edits.clone(),
        branch: if is_head { now.branch } else { None },
        worktree: now.worktree,
        ..workspace.origin_at(Some(moved.to))
    }
}

impl Enclosing {
    /// Sets the environment variables that identify the attempt `start` to `command` and its descendants. `line` is the
    /// journal line of the start record.
    pub(crate) fn announce(
        workspace: &Workspace,
        start: &Receipt,
        line: &str,
        command: &mut Command,
    ) {
        command.env(START, format!("{}{line}", journal_mark(workspace)));
        command.env(CHANNEL, &*start.channel).env(RUN, &*start.run);
        command.env(COMMIT, start.origin.commit.as_deref().unwrap_or_default());
        command.env("GIT_REFLOG_ACTION", reflog_mark(start));
        command.env(ATTEMPT, start.attempt.unwrap_or(1).to_string());
    }

    /// The enclosing run, while it is open in this journal. A daemon that outlives it, or a script
    /// that moves to another repository, writes receipts of its own.
    pub(crate) fn find(workspace: &Workspace) -> Result<Option<Self>> {
        let Some((channel, run)) = sys::env_text(CHANNEL).zip(sys::env_text(RUN)) else {
            return Ok(None);
        };
        let channel = ChannelName::from(channel);
        let run = RunId::from(run);
        let snapshot = workspace.read(Consistency::Local)?;
        let open = snapshot.known_state().channel(&channel).open_runs.get(&run);
        let mut attempt = open.and_then(|open| open.attempt);
        let start = sys::env_text(START)
            .and_then(|start| Some(start.strip_prefix(&journal_mark(workspace))?.to_owned()));
        if attempt.is_none() {
            attempt = start
                .as_ref()
                .map(|line| expect_start(workspace, &snapshot, line))
                .transpose()?
                .flatten();
        }
        Ok(attempt.map(|attempt| Self {
            channel,
            run,
            attempt,
            start: start.and_then(|line| line::decode(line.as_bytes())?.receipt().cloned()),
        }))
    }

    /// The run's id, if it is a run of `channel`.
    pub(crate) fn run_on(&self, channel: &ChannelName) -> Option<RunId> {
        (self.channel == *channel).then(|| self.run.clone())
    }
}

fn journal_mark(workspace: &Workspace) -> String {
    sys::digest::short(&workspace.journal.path().to_string_lossy())
}

/// Makes the next write restore the start record on `line` if the journal lacks it, as after a full disk. Returns the
/// attempt number in that case, since the attempt is then still open.
pub(crate) fn expect_start(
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
