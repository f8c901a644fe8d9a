//! Which channels and queues a repository has, and which of them a name means.

use std::collections::BTreeSet;

use crate::config::{Config, DEFAULT_CHANNEL};
use crate::error::{Error, Result};
use crate::ledger::state::{ChannelState, State};
use crate::model::{ChannelName, Subject};
use crate::sys::text::join;

/// The configured channels, and those that the default rule still watches. If none is configured, the channels that
/// have receipts in the journal.
pub fn channel_names(config: &Config, state: &State) -> Vec<ChannelName> {
    if !config.channels.is_empty() {
        // A check in a new repository judges `deploy`, which is not worth keeping if nothing ever wrote to it.
        let kept = state.watched_by_default.iter().filter(|name| {
            state.channel(name).first_receipt_at.is_some() && !config.queues.contains_key(&***name)
        });
        let names = BTreeSet::from_iter(config.channels.keys().chain(kept));
        return names.into_iter().cloned().collect();
    }
    // A configured queue and its posts are watched as a queue, not as a channel.
    let is_watched = |(name, channel): &(&ChannelName, &ChannelState)| {
        if config.queues.is_empty() {
            channel
                .first_receipt_at
                .or(channel.earliest_future)
                .is_some()
        } else {
            channel.has_deploys && !config.queues.contains_key(&***name)
        }
    };
    let seen: Vec<_> = state
        .channels
        .iter()
        .filter(is_watched)
        .map(|(name, _)| name.clone())
        .collect();
    if seen.is_empty() && config.queues.is_empty() {
        vec![DEFAULT_CHANNEL.into()]
    } else {
        seen
    }
}

/// Every channel and queue that is watched.
pub fn subjects(config: &Config, state: &State) -> Vec<Subject> {
    let channels = channel_names(config, state)
        .into_iter()
        .map(Subject::Channel);
    channels
        .chain(config.queues.keys().cloned().map(Subject::Queue))
        .collect()
}

/// The subjects that `name` means: a channel, a queue, both, or one spelled out as `queue/posts`.
pub fn subjects_named(name: &str, config: &Config, state: &State) -> Result<Vec<Subject>> {
    let all = subjects(config, state);
    let spelled_out = state.subject_now(&Subject::from(name.to_owned()));
    let meanings = [
        spelled_out.clone(),
        state.subject_now(&Subject::Channel(name.into())),
        Subject::Queue(name.into()),
    ];
    let named: Vec<_> = all
        .iter()
        .filter(|subject| meanings.contains(subject))
        .cloned()
        .collect();
    match spelled_out {
        _ if !named.is_empty() => Ok(named),
        Subject::Journal => Ok(vec![Subject::Journal]),
        _ => Err(Error::new(format!("nothing named {name:?} is watched"))
            .hint(format!("the watchdog looks at {}", join(all, ", ")))),
    }
}

/// Refuses a name that belongs to no channel or queue. Otherwise a command with a mistyped name would leave the
/// intended channel unchanged.
pub fn require_known(config: &Config, state: &State, channel: &ChannelName) -> Result<()> {
    let queues = config.queues.keys().map(|queue| queue.channel());
    let known = BTreeSet::from_iter(
        channel_names(config, state)
            .into_iter()
            .chain(state.channels.keys().cloned())
            .chain(queues),
    );
    let has_any =
        !config.channels.is_empty() || !config.queues.is_empty() || !state.channels.is_empty();
    if has_any && !known.contains(state.name_now(channel)) {
        Err(Error::new(format!("there is no channel {channel:?}"))
            .hint(format!("the channels are: {}", join(known, ", "))))
    } else {
        Ok(())
    }
}
