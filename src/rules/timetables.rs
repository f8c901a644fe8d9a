//! Noting changes to when channels are due, and giving a channel the rules that it had before.

use crate::config::{Channel, Config, PastRule};
use crate::model::{ChannelName, ChannelTimetable, Timetable, TimetablesSeen};
use crate::policy;
use crate::state::{SKEW, State};
use crate::time::Instant;

/// A record takes no more channels once it has this many bytes of them.
const FULL_RECORD: usize = 16 << 10;

/// The records that bring the journal's timetables in line with `config`. Only a config that is known to
/// be `complete` shows that a channel is gone.
pub fn changes(config: &Config, state: &State, complete: bool) -> Vec<TimetablesSeen> {
    let known = std::collections::BTreeMap::from_iter(state.timetables.latest());
    let configured = config
        .channels
        .iter()
        .map(|(name, channel)| (name, policy::timetable(channel)));
    let gone = known.keys().filter(|name| {
        complete && !config.channels.is_empty() && !config.channels.contains_key(**name)
    });
    let changed = configured
        .chain(gone.map(|name| (*name, Timetable::new())))
        .filter(|(name, settings)| known.get(name) != Some(&settings));
    let (mut records, mut size) = (Vec::<TimetablesSeen>::new(), FULL_RECORD);
    for (name, settings) in changed {
        if size >= FULL_RECORD {
            records.push(TimetablesSeen {
                channels: Vec::new(),
                first: known.is_empty(),
            });
            size = 0;
        }
        let entry = ChannelTimetable {
            channel: name.clone(),
            settings,
        };
        size += serde_json::json!(entry).to_string().len();
        records
            .last_mut()
            .expect("one was just added")
            .channels
            .push(entry);
    }
    records
}

/// The settings of the channel `name`, with the rules that it had before. A change that has not been noted
/// yet counts from now.
pub fn with_past(config: &Config, name: &ChannelName, state: &State, now: Instant) -> Channel {
    let channel = config.channel(name);
    if !state.timetables.has_begun() || !config.channels.contains_key(name) {
        return channel;
    }
    let all = state
        .timetables
        .with(name, &policy::timetable(&channel), now);
    let rule = |[(_, timetable), (until, _)]: &[(Option<Instant>, Timetable); 2]| {
        let old = Channel::from_table(serde_json::json!(timetable))?;
        // A change that a wrong clock has dated in the future would excuse every slot until then.
        Some(PastRule {
            until: until.filter(|until| *until <= now + SKEW)?,
            cadence: old.cadence,
            targets: old.targets,
        })
    };
    Channel {
        past: all.array_windows().rev().map_while(rule).collect(),
        ..channel
    }
}
