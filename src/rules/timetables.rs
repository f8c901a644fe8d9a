//! Noting changes to when channels are due, and giving a channel the rules that it had before.

use crate::config::{Channel, Config, PastRule};
use crate::model::{ChannelName, ChannelTimetable, Timetable, TimetablesSeen};
use crate::policy;
use crate::state::{SKEW, State};
use crate::time::Instant;

/// A record takes no more channels once it has this many bytes of them.
const FULL_RECORD: usize = 16 << 10;

/// How far a config can be trusted against the journal's timetables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Authority {
    /// It may be an old clone's, so it gives way to a timetable that was committed later.
    MayBeOld,
    /// It is known to be whole and current, so it also shows that a channel is gone.
    Current,
}

/// When the config was committed, if it was. Git is asked, so this is called only where a timetable differs.
pub type CommittedAt<'a> = &'a dyn Fn() -> Option<Instant>;

/// The records that bring the journal's timetables in line with `config`.
pub fn changes(
    config: &Config,
    state: &State,
    authority: Authority,
    committed_at: CommittedAt<'_>,
) -> Vec<TimetablesSeen> {
    let complete = authority == Authority::Current;
    let was = |name| {
        config
            .channels
            .get(name)
            .map_or(&[][..], |it: &Channel| &it.was)
    };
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
        .filter(|(name, settings)| {
            known.get(name) != Some(&settings)
                || was(*name)
                    .iter()
                    .any(|old| !state.timetables.successors.contains_key(old))
        })
        .filter(|(name, _)| complete || state.timetables.newer(name, committed_at()).is_none());
    let (mut records, mut size) = (Vec::<TimetablesSeen>::new(), FULL_RECORD);
    for (name, settings) in changed {
        if size >= FULL_RECORD {
            records.push(TimetablesSeen {
                committed_at: committed_at(),
                channels: Vec::new(),
                first: known.is_empty(),
            });
            size = 0;
        }
        let entry = ChannelTimetable {
            channel: name.clone(),
            was: was(name).to_vec(),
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

/// The channel that has taken the place of `name` in a config that is newer than this one.
pub fn successor<'a>(
    name: &ChannelName,
    state: &'a State,
    committed_at: CommittedAt<'_>,
) -> Option<&'a ChannelName> {
    let (successor, since) = state.timetables.successors.get(name)?;
    ((*since)? > committed_at()?).then_some(successor)
}

/// The settings of the channel `name`, with the rules that it had before. A change that has not been noted
/// yet counts from now. Where the config `MayBeOld` and is, the journal's schedule takes the place of its own.
pub fn with_past(
    config: &Config,
    name: &ChannelName,
    state: &State,
    (authority, committed_at): (Authority, CommittedAt<'_>),
    now: Instant,
) -> Channel {
    let mut channel = config.channel(name);
    if !state.timetables.has_begun() || !config.channels.contains_key(name) {
        return channel;
    }
    let own = policy::timetable(&channel);
    let is_known = state
        .timetables
        .latest()
        .any(|latest| latest == (name, &own));
    let committed_at = if is_known { None } else { committed_at() };
    let newer = state
        .timetables
        .newer(name, committed_at)
        .filter(|_| authority == Authority::MayBeOld);
    // An empty timetable is that of a channel which is gone, and says nothing of when to run it.
    if let Some(newer) = newer
        .filter(|it| !it.is_empty())
        .and_then(|it| Channel::from_table(serde_json::json!(it)))
    {
        channel.cadence = newer.cadence;
    }
    let all = state
        .timetables
        .with(name, newer.unwrap_or(&own), committed_at, now);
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
