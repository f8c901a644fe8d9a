//! Proving a success that is written by hand, with the channel's probes and its `verify` command.

use std::time::{Duration, Instant};

use crate::config::{Channel, ProbeSpec};
use crate::deploy::conclusion::Conclusion;
use crate::deploy::probe;
use crate::error::Result;
use crate::model::Receipt;
use crate::process::child::Supervisor;
use crate::sys::{self, process};
use crate::workspace::Workspace;
use crate::workspace::enclosing::{CHANNEL, COMMIT};

/// The environment variable set for the `verify` command, so that a receipt written by that command does not run
/// `verify` again.
const VERIFYING: &str = "KITTYCLAW_VERIFYING";

/// Makes `receipt` a failure unless `probes` pass, and then the `verify` of `channel` if one is given.
/// `commit` is what was deployed. Returns what went wrong, if anything did.
pub(super) fn prove(
    workspace: &Workspace,
    receipt: &mut Receipt,
    commit: Option<&str>,
    probes: &[ProbeSpec],
    channel: Option<&Channel>,
) -> Result<Option<String>> {
    let channel =
        channel.filter(|channel| !channel.verify.is_empty() && sys::env(VERIFYING).is_none());
    if probes.is_empty() && channel.is_none() {
        return Ok(None);
    }
    // A signal ends the checks, and the deploy is still recorded.
    let mut supervisor = Supervisor::new()?;
    let mut cancellation = None;
    let mut conclusion = Conclusion::new(receipt);
    conclusion.receipt.notes.message = None;
    conclusion.probed(probe::all(
        probes,
        probe::Release {
            commit,
            urls: &probe::urls_of(&receipt.work.targets, &Default::default()),
        },
        || {
            cancellation = cancellation.take().or_else(|| supervisor.cancellation());
            cancellation.is_some()
        },
    ));
    if let Some(channel) = channel
        && conclusion.is_success()
    {
        let policy = workspace.policy();
        if let Some(why) = policy
            .breach
            .clone()
            .or(policy.warning().map(|warning| warning.message))
        {
            conclusion.unverified(format!("`verify` was not run: {why}"));
        } else {
            let root = workspace
                .repo
                .worktree()
                .unwrap_or(workspace.repo.common_dir());
            let mut command = process::command_in(&channel.verify, root);
            command
                .env(CHANNEL, &*receipt.channel)
                .env(COMMIT, commit.unwrap_or_default())
                .env(VERIFYING, "1");
            // Standard output is for the receipt.
            command.stdout(std::io::stderr());
            workspace.clock.share_with(&mut command);
            let deadline = Instant::now() + Duration::from(channel.timeout);
            conclusion.verified(
                cancellation.unwrap_or_else(|| supervisor.run(&mut command, &[], deadline)),
                channel,
            );
        }
    }
    let is_proven = conclusion.is_success();
    let checked = conclusion.receipt;
    receipt.status = checked.status;
    receipt.observed.cause = checked.observed.cause;
    receipt.observed.probes = checked.observed.probes;
    Ok(if is_proven {
        None
    } else {
        checked.notes.message
    })
}
