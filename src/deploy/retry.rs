//! Retries: showing their status on each channel, and stopping or resetting them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::config::Channel;
use crate::deploy::rules::{LocalRuns, RetryStatus, retry_status};
use crate::deploy::run::forecast::Forecast;
use crate::error::Result;
use crate::ledger::journal::{LockFile, Note};
use crate::ledger::{Consistency, Snapshot, Stored};
use crate::model::{Body, ChannelName, ClaimId, Receipt, Retry, RetryEvent, WorkSubject};
use crate::sys::lock::Lock;
use crate::workspace::Workspace;
use crate::workspace::rules::subjects::channel_names;
use crate::workspace::rules::{subjects, timetables};

/// The timeout for taking a channel's lock. It is long enough for a `status` that is only testing the lock to release
/// it.
const GLANCE: Duration = Duration::from_millis(100);

/// Which attempts to stop or reset.
pub struct RetryScope {
    pub channel: Option<ChannelName>,
    /// The subject whose attempts are meant; `None` means every subject.
    pub subject: Option<WorkSubject>,
}

/// Takes the lock that keeps this clone to one run of a channel; `None` if another run has it.
pub(crate) fn hold_channel(workspace: &Workspace, channel: &ChannelName) -> Result<Option<Lock>> {
    workspace.journal.try_lock(&LockFile::run(channel), GLANCE)
}

pub(crate) fn is_held(workspace: &Workspace, channel: &ChannelName) -> bool {
    Lock::is_held(&workspace.journal.beside(&LockFile::run(channel)))
}

/// Records that this clone is making `start`, so that the run is known to be dead as soon as its lock is free. The start
/// may yet fail to reach the remote, so the claim of the open attempt is kept too, if this clone made that.
pub(crate) fn note_own_claim(workspace: &Workspace, start: &Receipt, open: Option<&ClaimId>) {
    let mut claims = own_claims(workspace, &start.channel);
    claims.retain(|claim| Some(claim) == open);
    claims.extend(start.origin.claim.clone());
    let identity = lock_identity(workspace, &start.channel);
    Note::own_claims(&start.channel).write(&*workspace.journal, &(claims, identity));
}

fn own_claims(workspace: &Workspace, channel: &ChannelName) -> Vec<ClaimId> {
    match Note::own_claims(channel).read::<(Vec<ClaimId>, String)>(&*workspace.journal) {
        Some((claims, identity))
            if Some(&identity) == lock_identity(workspace, channel).as_ref() =>
        {
            claims
        }
        _ => Vec::new(),
    }
}

/// An identity that distinguishes the channel's lock from the lock in a copy of this clone, which says nothing about a
/// run here. A copy of a whole machine has the same files, so where clones share a journal the identity includes the
/// boot too.
fn lock_identity(workspace: &Workspace, channel: &ChannelName) -> Option<String> {
    Lock::identity(
        &workspace.journal.beside(&LockFile::run(channel)),
        workspace.ledger.is_shared(),
    )
}

/// What this clone knows of the channel's runs, under any of its names. `has_lock` says that the caller itself holds
/// the channel's lock.
pub(crate) fn local_runs(
    workspace: &Workspace,
    name: &ChannelName,
    channel: &Channel,
    has_lock: bool,
) -> LocalRuns {
    let is_locked = |it: &ChannelName| !(has_lock && it == name) && is_held(workspace, it);
    let names = || channel.was.iter().chain([name]);
    LocalRuns {
        is_locked: names().any(is_locked),
        own_claims: names().flat_map(|it| own_claims(workspace, it)).collect(),
        is_shared: workspace.ledger.is_shared(),
    }
}

/// Whose run a retry status is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    /// A run from this worktree, as it is now.
    ThisWorktree,
    /// A run from anywhere. The reader of a notice has a checkout of their own, so this worktree has no say.
    Anyone,
}

/// What `run` would answer on each of a channel's subjects and targets.
pub(crate) fn statuses(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
    asker: Asker,
) -> Vec<RetryStatus> {
    let forecast = Forecast::new(workspace, snapshot, name, channel, asker);
    let state = snapshot.known_state().channel(name);
    let refusals =
        |subject: Option<&WorkSubject>, targets: &[String]| forecast.refusals(subject, targets);
    retry_status::statuses(name, channel, state, refusals, snapshot.now)
}

/// Whether a run of the channel is going, here or in another clone.
pub(crate) fn is_running(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
) -> bool {
    let state = snapshot.known_state().channel(name);
    let local = local_runs(workspace, name, channel, false);
    local.running(channel, state, snapshot.now).next().is_some()
}

/// The retry status of one channel, or of every channel that is watched or has made an attempt.
pub fn status(workspace: &Workspace, only: Option<ChannelName>) -> Result<Vec<RetryStatus>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let state = snapshot.state()?;
    if let Some(name) = &only {
        subjects::require_known(&config, state, name)?;
    }
    let attempted = state
        .channels
        .iter()
        .filter(|(_, channel)| channel.all_tries().next().is_some());
    let all = || {
        attempted
            .map(|(name, _)| name.clone())
            .chain(channel_names(&config, state))
            .collect()
    };
    let names: BTreeSet<_> = only.map_or_else(all, |name| [state.name_now(&name).clone()].into());
    Ok(names
        .iter()
        .flat_map(|name| {
            let committed_at = || workspace.config_committed_at();
            let authority = timetables::Authority::MayBeOld;
            let channel = timetables::with_past(
                &config,
                name,
                state,
                (authority, &committed_at),
                snapshot.now,
            );
            statuses(workspace, &snapshot, name, &channel, Asker::ThisWorktree)
        })
        .collect())
}

/// Records a stop or a reset.
pub fn change(workspace: &Workspace, scope: &RetryScope, event: RetryEvent) -> Result<Stored> {
    workspace.transact(Consistency::Shared, |transaction, policy| {
        let channel = policy.rules().channel_or_default(scope.channel.as_ref());
        if scope.channel.is_none()
            && let Some(unnamed) = policy.rules().undeclared(None, [])
        {
            return Err(unnamed);
        }
        subjects::require_known(policy.rules(), transaction.state()?, &channel)?;
        let seen = (event == RetryEvent::Reset)
            .then(|| transaction.known_state().channel(&channel).seen());
        let subject = scope.subject.clone();
        transaction.add(Body::Retry(Retry {
            channel,
            subject,
            targets: Vec::new(),
            event,
            seen,
            available_at: None,
            message: None,
        }))
    })
}
