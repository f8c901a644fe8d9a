//! What the reader of a notice about a channel needs in order to act.

use super::rules::offset::{self, Offset};
use crate::config::{Cadence, Channel};
use crate::deploy::retry;
use crate::ledger::Snapshot;
use crate::model::{Author, Briefing, ChannelName, Reason, Receipt};
use crate::sys::text::{clip, shell_word};
use crate::watchdog::rules::{Verdict, advice};
use crate::workspace::Workspace;

/// How many slots are searched for successes that keep a steady offset.
const OFFSET_SLOTS: usize = 7;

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
    let is_of_run = receipt.attempt.is_some();
    is_of_run.then(|| format!("kittyclaw log {}", shell_word(&receipt.run)))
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
    let statuses = retry::statuses(workspace, snapshot, name, channel, retry::Asker::Anyone);
    let briefing = Briefing {
        last_success_at: state.successes.last(),
        advice: Some(advise(
            workspace, snapshot, name, channel, &statuses, verdict,
        )),
        ..Briefing::default()
    };
    let Some((failure, by)) = last_failure(snapshot, name, channel) else {
        return briefing;
    };
    // A failure that a script recorded by itself counts against no cap.
    let is_of_run = failure.attempt.is_some();
    let attempts = statuses
        .iter()
        .filter(|it| it.subject == failure.work.subject)
        .map(|it| it.attempts)
        .max()
        .unwrap_or(0);
    Briefing {
        by,
        log: if channel.keep_logs > 0 {
            log_command(&failure)
        } else {
            None
        },
        run: Some(failure.run),
        attempt: (is_of_run && attempts > 0).then_some(attempts),
        max_runs: is_of_run.then_some(channel.retry.max_runs.get()),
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
    statuses: &[crate::deploy::rules::RetryStatus],
    verdict: &Verdict,
) -> String {
    let state = snapshot.known_state().channel(name);
    let has_remote = workspace.repo.default_remote().is_some();
    let action = advice::for_channel(
        name,
        channel,
        state,
        statuses,
        &verdict.reasons,
        has_remote,
        snapshot.now,
    );
    if !verdict.reasons.contains(&Reason::Missed) {
        return action;
    }
    if channel.has_default_rule {
        return advice::for_default_rule(name, &action);
    }
    match steady_offset(snapshot, name, channel) {
        Some(offset) => advice::for_offset(channel, offset, &action),
        None => action,
    }
}

fn steady_offset(snapshot: &Snapshot, name: &ChannelName, channel: &Channel) -> Option<Offset> {
    let cadence = channel.cadence.as_ref()?;
    let successes = &snapshot.known_state().channel(name).successes;
    let latest = successes.all().map(|success| success.began).max()?;
    // The last success of a job that has simply stopped was on time, and then the earlier ones need not be read.
    offset::steady(cadence, &[latest], 1)?;
    let Cadence::Slots { schedule, .. } = cadence else {
        return None;
    };
    let since = std::iter::successors(Some(latest), |slot| schedule.before(*slot))
        .take(OFFSET_SLOTS)
        .last()?;
    let outcomes = snapshot.results(&[(name, since)]).ok()?.pop()?;
    let mut starts = Vec::from_iter(
        outcomes
            .iter()
            .filter(|it| it.covers_slot() && it.began <= latest)
            .map(|it| it.began),
    );
    starts.sort();
    offset::steady(cadence, &starts, 2)
}
