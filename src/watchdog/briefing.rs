//! What the reader of a notice about a channel needs in order to act.

use crate::config::Channel;
use crate::deploy::retry;
use crate::ledger::Snapshot;
use crate::model::{Author, Briefing, ChannelName, Receipt};
use crate::sys::text::{clip, shell_word};
use crate::watchdog::rules::{Verdict, advice};
use crate::workspace::Workspace;

/// The channel's latest failure that no success has superseded, and its author.
pub(crate) fn last_failure(
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
) -> Option<(Receipt, Author)> {
    let (last, _) =
        crate::deploy::rules::last_failure(channel, snapshot.known_state().channel(name))?;
    let stored = snapshot.record_at(last.place)?;
    Some((stored.record.receipt()?.clone(), stored.author()))
}

/// The command that prints the output of the attempt that ended with `receipt`.
pub(crate) fn log_command(receipt: &Receipt) -> Option<String> {
    receipt
        .attempt
        .map(|_| format!("kittyclaw log {}", shell_word(&receipt.run)))
}

/// Builds the briefing for a notice about a channel. The briefing goes into the journal, so it holds only output that a
/// receipt has already shared.
pub(super) fn brief(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
    verdict: &Verdict,
) -> Briefing {
    let state = snapshot.known_state().channel(name);
    let standings = retry::statuses(workspace, snapshot, name, channel, retry::Asker::Anyone);
    let briefing = Briefing {
        last_success_at: state.successes.last(),
        advice: Some(advise(
            workspace, snapshot, name, channel, &standings, verdict,
        )),
        ..Briefing::default()
    };
    let Some((failure, by)) = last_failure(snapshot, name, channel) else {
        return briefing;
    };
    Briefing {
        by,
        log: log_command(&failure),
        run: Some(failure.run),
        attempt: failure
            .attempt
            .and_then(|_| {
                standings
                    .iter()
                    .filter(|it| it.subject == failure.work.subject)
                    .map(|it| it.attempts)
                    .max()
            })
            .filter(|attempts| *attempts > 0),
        max_runs: failure.attempt.map(|_| channel.retry.max_runs.get()),
        exit_code: failure.observed.exit_code,
        reason: failure.observed.cause,
        message: failure
            .notes
            .message
            .map(|message| clip(&message, 500).into_owned()),
        commit: failure.origin.commit,
        output: failure.observed.output,
        ..briefing
    }
}

/// Advice on whether to redeploy a channel that is in trouble.
pub(crate) fn advise(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
    standings: &[crate::deploy::rules::RetryStatus],
    verdict: &Verdict,
) -> String {
    let state = snapshot.known_state().channel(name);
    advice::for_channel(
        name,
        channel,
        state,
        standings,
        &verdict.reasons,
        workspace.repo.default_remote().is_some(),
        snapshot.now,
    )
}
