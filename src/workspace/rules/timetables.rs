//! Recording changes to the channels' timetables, and looking up the rules that a channel had in the past.

use crate::config::{Channel, Config, PastRule};
use crate::ledger::policy;
use crate::ledger::state::{SKEW, State};
use crate::model::{ChannelName, ChannelTimetable, Timetable, TimetablesSeen};
use crate::time::Instant;

/// The size in bytes of channel entries at which a record is full, and takes no more.
const FULL_RECORD: usize = 16 << 10;

/// How far a config can be trusted against the journal's timetables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Authority {
    /// The config may come from an outdated clone, so a timetable that was committed later takes precedence.
    MayBeOld,
    /// The config is known to be complete and current, so a channel that it lacks has been removed.
    Current,
}

/// A callback that returns the config's commit time, if it was committed. The callback asks git, so it is called only
/// when a timetable differs.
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
    let mut records = Vec::<TimetablesSeen>::new();
    let mut size = FULL_RECORD;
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

/// The channel that has replaced `name`, according to a config newer than this clone's.
pub fn successor<'a>(
    name: &ChannelName,
    state: &'a State,
    committed_at: CommittedAt<'_>,
) -> Option<&'a ChannelName> {
    let (successor, since) = state.timetables.successors.get(name)?;
    ((*since)? > committed_at()?).then_some(successor)
}

/// The settings of the channel `name`, including its past rules. A change that the journal has not recorded yet takes
/// effect now. If the config is `MayBeOld` and the journal has a newer timetable, the journal's schedule replaces the
/// config's.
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
    let newer = if authority == Authority::MayBeOld {
        state.timetables.newer(name, committed_at)
    } else {
        None
    };
    // An empty timetable marks a removed channel, and has no schedule to use.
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
        // Ignore a change that a wrong clock has dated in the future: it would excuse every slot until that date.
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
