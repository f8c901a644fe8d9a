//! The default rule, which wants a success each day. A channel that it has judged stays under it until the config gives
//! another rule or says `watch = false`, so that writing a config never ends a watch by accident.

use crate::config::{Channel, Config};
use crate::ledger::state::State;
use crate::model::{ChannelName, Subject, Watch};
use crate::watchdog::rules::Verdict;
use crate::workspace::rules::timetables::Authority;

/// Whether the default rule still watches a channel that the config has left without one.
pub fn keeps(state: &State, name: &ChannelName, channel: &Channel) -> bool {
    state.watched_by_default.contains(name) && !channel.settles_watching()
}

/// The channel's settings, with the default rule if that still watches it.
pub fn apply(state: &State, name: &ChannelName, channel: Channel) -> Channel {
    if !keeps(state, name, &channel) {
        return channel;
    }
    // The rule was in force all along, so the config's arrival excuses no slot.
    Channel {
        cadence: Channel::daily().cadence,
        has_default_rule: true,
        past: Vec::new(),
        ..channel
    }
}

/// The records that put the channels of `verdicts` under the default rule, if it judged them, or that release the
/// channels to which the config has given another.
pub fn changes(
    config: &Config,
    state: &State,
    verdicts: &[Verdict],
    authority: Authority,
) -> Vec<Watch> {
    let mut changes = Vec::new();
    for verdict in verdicts {
        let Subject::Channel(name) = &verdict.subject else {
            continue;
        };
        let channel = config.channel(name);
        let by_default = if state.watched_by_default.contains(name) {
            // An outdated config must not end a watch.
            channel.has_default_rule
                || !channel.settles_watching()
                || authority == Authority::MayBeOld
        } else {
            // If the journal has a timetable for the channel, this clone only lacks the config that gave it.
            channel.has_default_rule && state.timetables.latest().all(|(known, _)| known != name)
        };
        if by_default != state.watched_by_default.contains(name) {
            changes.push(Watch {
                channel: name.clone(),
                by_default,
            });
        }
    }
    changes
}
