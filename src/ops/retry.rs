//! Retries: where each channel's stand, stopping or resetting them, and waiting one out.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::watchdog::channel_names;
use super::{FOR_A_VERDICT, Workspace};
use crate::config::Channel;
use crate::error::{Context, Error, Result};
use crate::journal::{self, Storage};
use crate::ledger::{Consistency, Snapshot, Stored};
use crate::model::{Body, ChannelName, Receipt, RecordId, Retry, RetryEvent, WorkSubject};
use crate::rules::{self, Here, Standing};
use crate::sys::lock::Lock;
use crate::sys::text::join;
use crate::sys::{digest, process};
use crate::time::{Instant, Span};

/// How soon a waiting retry notices that it is not needed, and goes away.
const LOOK_EVERY: Span = Span::seconds(5);
/// Long enough for a `status` that is only looking at a channel's lock to let go.
const GLANCE: Duration = Duration::from_millis(100);

/// Which attempts to stop or reset.
pub struct RetryScope {
    pub channel: Option<ChannelName>,
    /// `None` is every subject.
    pub subject: Option<WorkSubject>,
}

fn file_name(channel: &ChannelName, ending: &str) -> String {
    format!("run-{}.{ending}", digest::short(channel))
}

/// Takes the lock that keeps this clone to one run of a channel; `None` if another run has it.
pub(super) fn hold_channel(workspace: &Workspace, channel: &ChannelName) -> Result<Option<Lock>> {
    workspace
        .journal
        .try_lock(&file_name(channel, "lock"), GLANCE)
}

pub(super) fn is_held(workspace: &Workspace, channel: &ChannelName) -> bool {
    Lock::is_held(&workspace.journal.beside(&file_name(channel, "lock")))
}

/// Notes that this start is this clone's, so that it is known to be dead as soon as its lock is free.
pub(super) fn note_own_claim(workspace: &Workspace, start: &Receipt) {
    journal::save_json(
        &*workspace.journal,
        &file_name(&start.channel, "claim"),
        &start.origin.claim,
    );
}

/// What this clone knows of the channel's runs.
pub(super) fn here(workspace: &Workspace, channel: &ChannelName, is_running: bool) -> Here {
    let storage: &dyn Storage = &*workspace.journal;
    let own_claim = journal::load_json(storage, &file_name(channel, "claim"));
    Here {
        is_running,
        own_claim,
        is_shared: workspace.ledger.is_shared(),
    }
}

pub(super) fn standings(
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

/// How the attempts stand on one channel, or on each that is watched or has made one.
pub fn status(workspace: &Workspace, only: Option<ChannelName>) -> Result<Vec<Standing>> {
    let (config, snapshot) = (workspace.config()?, workspace.read(FOR_A_VERDICT)?);
    let state = snapshot.state()?;
    let attempted = state
        .channels
        .iter()
        .filter(|(_, channel)| channel.streaks().next().is_some());
    let all = || {
        attempted
            .map(|(name, _)| name.clone())
            .chain(channel_names(config, state))
            .collect()
    };
    let names: BTreeSet<_> = only.map_or_else(all, |name| [name].into());
    Ok(names
        .iter()
        .flat_map(|name| standings(workspace, &snapshot, name, &config.channel(name)))
        .collect())
}

/// Records a stop or a reset.
pub fn change(workspace: &Workspace, scope: &RetryScope, event: RetryEvent) -> Result<Stored> {
    let config = workspace.config_for_facts()?;
    let channel = config.channel_or_default(scope.channel.as_ref());
    workspace.transact_with_key(|transaction| {
        require_known(config, transaction.state()?, &channel)?;
        let (channel, subject) = (channel.clone(), scope.subject.clone());
        transaction.add(Body::Retry(Retry {
            channel,
            subject,
            event,
            available_at: None,
            message: None,
        }))
    })
}

/// Refuses a name that is no channel's. A mistyped one would leave the real channel as it was.
pub(super) fn require_known(
    config: &crate::config::Config,
    state: &crate::state::State,
    channel: &ChannelName,
) -> Result<()> {
    let known: BTreeSet<_> = channel_names(config, state)
        .into_iter()
        .chain(state.channels.keys().cloned())
        .collect();
    let has_channels = !config.channels.is_empty() || !state.channels.is_empty();
    match has_channels && !known.contains(channel) {
        true => Err(Error::new(format!("there is no channel {channel:?}"))
            .hint(format!("the channels are: {}", join(known, ", ")))),
        false => Ok(()),
    }
}

/// Leaves `program` running with no terminal and no parent, and returns the path of its log.
pub fn detach(workspace: &Workspace, program: &Path, arguments: &[OsString]) -> Result<PathBuf> {
    let path = workspace.journal.beside("retry.log");
    let spawn = || {
        let log = workspace.journal.sharing.open(&path)?;
        let mut command = Command::new(program);
        command
            .arg0("kittyclaw")
            .args(arguments)
            .current_dir(workspace.repo.opened_at());
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        workspace.clock.share_with(&mut command);
        process::detach(&mut command).spawn()
    };
    spawn().context(|| "cannot start the retry")?;
    Ok(path)
}

/// Sleeps until the retry that the record `by` armed is due, or until it is no longer armed. Returns
/// the workspace with its config read afresh, since that may have changed meanwhile.
pub fn wait(
    workspace: Workspace,
    channel: &ChannelName,
    subject: Option<&WorkSubject>,
    by: RecordId,
) -> Result<Workspace> {
    loop {
        let snapshot = workspace.read(Consistency::Local)?;
        let until = match snapshot
            .known_state()
            .channel(channel)
            .streak(subject)
            .armed
        {
            Some((id, due)) if id == by && snapshot.now < due => due,
            // Another subject's run may hold the channel when this one's time comes.
            Some((id, _)) if id == by && is_held(&workspace, channel) => Instant::MAX,
            _ => return workspace.reopen(),
        };
        workspace
            .clock
            .sleep_until(until.min(snapshot.now + LOOK_EVERY));
    }
}
