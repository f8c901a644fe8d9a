//! Retries: showing their status on each channel, and stopping or resetting them.

use std::collections::BTreeSet;

use std::time::Duration;

use crate::config::Channel;
use crate::deploy::rules::{self, Here, RetryState, Standing};
use crate::error::Result;
use crate::ledger::journal::{LockFile, Note};
use crate::ledger::{Consistency, Snapshot, Stored};
use crate::model::{Body, ChannelName, Receipt, Retry, RetryEvent, WorkSubject};
use crate::sys::lock::Lock;
use crate::workspace::Workspace;
use crate::workspace::rules::subjects;
use crate::workspace::rules::subjects::channel_names;
use crate::workspace::rules::timetables;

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

/// Records that this clone made `start`, so that the run is known to be dead as soon as its lock is free.
pub(crate) fn note_own_claim(workspace: &Workspace, start: &Receipt) {
    let identity = lock_identity(workspace, &start.channel);
    Note::own_claim(&start.channel).write(&*workspace.journal, &(&start.origin.claim, identity));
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

/// What this clone knows of the channel's runs.
pub(crate) fn here(workspace: &Workspace, channel: &ChannelName, is_running: bool) -> Here {
    let noted: Option<(_, String)> = Note::own_claim(channel).read(&*workspace.journal);
    let own_claim = noted
        .filter(|(_, identity)| Some(identity) == lock_identity(workspace, channel).as_ref())
        .map(|(claim, _)| claim);
    Here {
        is_running,
        own_claim,
        is_shared: workspace.ledger.is_shared(),
    }
}

pub(crate) fn standings(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
) -> Vec<Standing> {
    let here = here(workspace, name, is_held(workspace, name));
    rules::standings(
        name,
        channel,
        snapshot.known_state().channel(name),
        &here,
        snapshot.now,
    )
}

/// Whether a run of the channel is going, here or in another clone.
pub(crate) fn is_running(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
) -> bool {
    let state = snapshot.known_state().channel(name);
    state
        .unfinished
        .as_ref()
        .and_then(|run| state.open_runs.get(run))
        .is_some_and(|run| match run.attempt {
            Some(_) => standings(workspace, snapshot, name, channel)
                .iter()
                .any(|it| it.state == RetryState::Running),
            // Only the timeout can tell whether a script that wrote its own start receipt is still running.
            None => snapshot.now <= run.at + channel.timeout,
        })
}

/// The retry status of one channel, or of every channel that is watched or has made an attempt.
pub fn status(workspace: &Workspace, only: Option<ChannelName>) -> Result<Vec<Standing>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let state = snapshot.state()?;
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
    let names: BTreeSet<_> = only.map_or_else(all, |name| [name].into());
    Ok(names
        .iter()
        .flat_map(|name| {
            standings(
                workspace,
                &snapshot,
                name,
                &timetables::with_past(
                    &config,
                    name,
                    state,
                    (timetables::Authority::MayBeOld, &|| {
                        workspace.config_committed_at()
                    }),
                    snapshot.now,
                ),
            )
        })
        .collect())
}

/// Records a stop or a reset.
pub fn change(workspace: &Workspace, scope: &RetryScope, event: RetryEvent) -> Result<Stored> {
    workspace.transact(Consistency::Shared, |transaction, policy| {
        let channel = policy.rules().channel_or_default(scope.channel.as_ref());
        subjects::require_known(policy.rules(), transaction.state()?, &channel)?;
        let (seen, subject) = (
            (event == RetryEvent::Reset)
                .then(|| transaction.known_state().channel(&channel).seen()),
            scope.subject.clone(),
        );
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
