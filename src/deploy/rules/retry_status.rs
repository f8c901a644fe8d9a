//! What `retry status` says of a channel: the answer that `run` would give, for each subject and target.

use serde::Serialize;

use super::limits::{CapCause, Limits};
use crate::config::Channel;
use crate::error::{Error, Refusal};
use crate::ledger::state::{ChannelState, Streak, Tries};
use crate::model::{ChannelName, RunId, WorkSubject};
use crate::time::Instant;

/// Whether a new attempt could start, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RetryState {
    Ready,
    Running,
    BackingOff,
    Blocked,
    /// Only `run --if-due` would be refused.
    Stopped,
    /// `run` would be refused for a reason that has nothing to do with retries.
    Refused,
}

/// The retry status of one subject of one channel.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryStatus {
    pub channel: ChannelName,
    pub subject: Option<WorkSubject>,
    /// The target that the status is for. `None` if all targets have the same status.
    pub target: Option<String>,
    pub state: RetryState,
    /// The refusal that `run` would meet.
    pub refused: Option<Refusal>,
    /// The message of that refusal.
    pub message: Option<String>,
    pub attempts: u32,
    pub max_runs: u32,
    pub available_at: Option<Instant>,
    pub armed: bool,
    /// A run that died without a result, and blocks the next run.
    pub unknown_run: Option<RunId>,
    /// Every refusal that stands in the way, of which `refused` is the first.
    #[serde(skip)]
    pub refusals: Vec<Error>,
    /// Whether attempts that made no progress have reached the cap, and none is going.
    #[serde(skip)]
    is_capped: bool,
}

impl RetryStatus {
    /// Whether no attempt can start until a person has acted, whatever else stands in the way.
    pub fn is_blocked(&self) -> bool {
        self.is_capped || self.refusal(Refusal::OutcomeUnknown).is_some()
    }

    /// The refusal of this name, if it stands in the way.
    pub fn refusal(&self, name: Refusal) -> Option<&Error> {
        self.refusals.iter().find(|it| it.refusal == Some(name))
    }
}

/// The retry statuses of a channel: one for each subject, or one for each of the subject's targets if they differ.
/// `refusals` asks the admission table about a run on a subject and on some targets.
pub fn statuses(
    name: &ChannelName,
    channel: &Channel,
    state: &ChannelState,
    refusals: impl Fn(Option<&WorkSubject>, &[String]) -> Vec<Error>,
    now: Instant,
) -> Vec<RetryStatus> {
    let status = |subject: Option<&WorkSubject>, target: Option<&str>| {
        let targets = target.map_or(channel.targets.clone(), |target| vec![target.into()]);
        let limits = Limits::new(channel, state, subject, None, &targets, now);
        let refusals = refusals(subject, &targets);
        let refused = refusals.first().and_then(|first| first.refusal);
        let is_for_target = |others: &[String]| {
            others.is_empty() || target.is_none_or(|target| others.iter().any(|it| it == target))
        };
        // The channel is available once the last wait is over, unless a refusal needs more than waiting.
        let waits = refusals.iter().map(|it| it.available_at.map(Instant::from));
        let available_at = match waits.collect::<Option<Vec<_>>>() {
            Some(waits) => waits.into_iter().max().or(limits.backoff_until()),
            None => None,
        };
        RetryStatus {
            channel: name.clone(),
            subject: subject.cloned(),
            target: target.map(String::from),
            state: match refused {
                Some(Refusal::Running) => RetryState::Running,
                Some(Refusal::Blocked | Refusal::OutcomeUnknown) => RetryState::Blocked,
                None if !refusals.is_empty() => RetryState::Refused,
                Some(Refusal::BackingOff) | None if limits.is_stopped() => RetryState::Stopped,
                Some(Refusal::BackingOff) => RetryState::BackingOff,
                Some(_) => RetryState::Refused,
                None => RetryState::Ready,
            },
            refused,
            message: refusals.first().map(|first| first.message.clone()),
            attempts: limits.attempts(),
            max_runs: channel.retry.max_runs.get(),
            available_at,
            armed: state
                .tries(subject)
                .armed
                .iter()
                .any(|armed| is_for_target(&armed.targets)),
            unknown_run: match refused {
                Some(Refusal::OutcomeUnknown) => state.unfinished.clone(),
                _ => None,
            },
            is_capped: refused != Some(Refusal::Running)
                && limits
                    .cap()
                    .is_some_and(|cap| cap.cause != CapCause::Successes),
            refusals,
        }
    };
    let of_subject = |(subject, tries): (_, &Tries)| {
        let streaks = tries.streaks.among(&channel.targets);
        if streaks.iter().all(|(_, streak)| *streak == streaks[0].1) {
            return vec![status(subject, None)];
        }
        let distinct = streaks
            .iter()
            .filter(|(target, streak)| target.is_some() || **streak != Streak::default());
        distinct
            .map(|(target, _)| status(subject, *target))
            .collect()
    };
    let all = Vec::from_iter(state.all_tries().flat_map(of_subject));
    if all.is_empty() {
        vec![status(None, None)]
    } else {
        all
    }
}
