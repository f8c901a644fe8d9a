//! Retries: the detached process that waits one out, and where each channel's stand.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use crate::config::Channel;
use crate::error::{Context, Result};
use crate::journal::Journal;
use crate::model::record::Id;
use crate::rules::{self as channel, RetryState};
use crate::state::{ChannelState, Streak};
use crate::sys::lock::Lock;
use crate::sys::{digest, process};
use crate::time::{Instant, Span};

pub const OVERTAKEN: &str =
    "the retry is no longer needed: an attempt, success, stop or reset came first";
/// How soon a waiting retry notices that it is not needed, and goes away.
const LOOK_EVERY: Span = Span::seconds(5);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub channel: String,
    pub subject: Option<String>,
    pub state: RetryState,
    pub attempts: u32,
    pub max_runs: u32,
    pub available_at: Option<Instant>,
    pub armed: bool,
    /// A run that died, and stands in the way of the next.
    pub unknown_run: Option<String>,
}

pub(super) fn lock_path(journal: &Journal, channel: &str) -> PathBuf {
    journal.beside(&format!("run-{}.lock", digest::short(channel)))
}

pub(super) fn is_armed(state: &ChannelState, subject: Option<&str>, by: Id) -> bool {
    state.streak(subject).armed.is_some_and(|(id, _)| id == by)
}

/// One for each subject, or one for a channel that has made no attempt.
pub fn standings(
    journal: &Journal,
    name: &str,
    channel: &Channel,
    state: &ChannelState,
    now: Instant,
) -> Vec<Standing> {
    let alive = Lock::is_held(&lock_path(journal, name));
    let unfinished = state
        .unfinished
        .as_ref()
        .and_then(|run| state.open_runs.get_key_value(run));
    let standing = |subject: Option<&str>, streak: &Streak| {
        let is_running =
            alive && unfinished.is_none_or(|(_, run)| run.subject.as_deref() == subject);
        let unknown_run = unfinished
            .filter(|(_, run)| !alive && run.attempt.is_some() && !channel.retry.rerun_unknown);
        let state = match channel::retry_state(channel, streak, is_running, now) {
            RetryState::Ready if unknown_run.is_some() => RetryState::Blocked,
            state => state,
        };
        Standing {
            channel: name.into(),
            subject: subject.map(String::from),
            state,
            attempts: streak.attempts,
            max_runs: channel.retry.max_runs.get(),
            available_at: channel::available_at(&channel.retry, streak)
                .filter(|_| state != RetryState::Blocked),
            armed: streak.armed.is_some(),
            unknown_run: unknown_run.map(|(id, _)| id.clone()),
        }
    };
    let all: Vec<_> = state
        .streaks()
        .map(|(subject, streak)| standing(subject, streak))
        .collect();
    if all.is_empty() {
        vec![standing(None, &Streak::default())]
    } else {
        all
    }
}

/// Leaves `program` running with no terminal and no parent, and returns the path of its log.
pub fn detach(journal: &Journal, program: &Path, arguments: &[OsString]) -> Result<PathBuf> {
    let path = journal.beside("retry.log");
    let spawn = || {
        let log = journal.sharing.open(&path)?;
        let mut command = Command::new(program);
        command
            .arg0("kittyclaw")
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        journal.clock.share_with(&mut command);
        process::detach(&mut command).spawn()
    };
    spawn()
        .map(|_| path.clone())
        .context(|| "cannot start the retry")
}

/// Sleeps until the armed retry is due, or until it is no longer armed.
pub fn wait(journal: &mut Journal, channel: &str, subject: Option<&str>, by: Id) -> Result<()> {
    loop {
        let snapshot = journal.read()?;
        let armed = snapshot
            .known_state()
            .channel(channel)
            .streak(subject)
            .armed
            .filter(|(id, _)| *id == by);
        let Some((_, due)) = armed else { return Ok(()) };
        // Another subject's run may hold the channel when this one's time comes.
        let until = if snapshot.now < due {
            due
        } else if Lock::is_held(&lock_path(journal, channel)) {
            Instant::MAX
        } else {
            return Ok(());
        };
        journal
            .clock
            .sleep_until(until.min(snapshot.now + LOOK_EVERY));
    }
}
