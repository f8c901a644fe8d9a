//! The timetables that each channel has had.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{ChannelName, ChannelTimetable, Timetable, TimetablesSeen};
use crate::time::{Instant, Span};

const MOST_CHANGES: usize = 64;
/// The minimum lifetime of a timetable change. A change that is reverted sooner, other than by a newer commit, is
/// erased. Otherwise two clones with different configs would keep changing the timetable in turn, and no rule would
/// last until its deadline.
const SHORTEST_CHANGE: Span = Span::days(1);

/// The history of each channel's timetable, as the journal records it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timetables {
    /// For each channel, its timetables and when each was first seen, oldest first.
    seen: BTreeMap<ChannelName, Vec<(Option<Instant>, Timetable)>>,
    /// For each channel, the commit time of the config that its latest timetable came from.
    committed: BTreeMap<ChannelName, Instant>,
    /// For each former channel name, the channel that replaced it and the commit time of the config that said so.
    pub successors: BTreeMap<ChannelName, (ChannelName, Option<Instant>)>,
}

impl Timetables {
    /// Folds in one `entry` of the record `seen`, which was written at `at`. `name` is the channel's current name.
    pub(super) fn apply(
        &mut self,
        name: &ChannelName,
        entry: &ChannelTimetable,
        seen: &TimetablesSeen,
        at: Instant,
    ) {
        let all = if seen.first && !self.seen.contains_key(name) {
            vec![(None, entry.settings.clone())]
        } else {
            self.with(name, &entry.settings, seen.committed_at, at)
        };
        self.seen.insert(name.clone(), all);
        match seen.committed_at {
            Some(time) => self.committed.insert(name.clone(), time),
            None => self.committed.remove(name),
        };
        self.successors.extend(
            entry
                .was
                .iter()
                .map(|old| (old.clone(), (entry.channel.clone(), seen.committed_at))),
        );
    }

    /// A channel's timetables, oldest first, as they would be if `timetable` were seen at `at`. The first timetable has
    /// no start time, and is empty if the channel was added later.
    pub fn with(
        &self,
        channel: &ChannelName,
        timetable: &Timetable,
        committed_at: Option<Instant>,
        at: Instant,
    ) -> Vec<(Option<Instant>, Timetable)> {
        let mut all = self
            .seen
            .get(channel)
            .cloned()
            .unwrap_or_else(|| vec![(None, Timetable::new())]);
        let is_newer = self
            .committed
            .get(channel)
            .is_some_and(|known| Some(*known) < committed_at);
        match &all[..] {
            [.., (_, last)] if last == timetable => {}
            [.., (_, before), (Some(since), _)]
                if before == timetable && !is_newer && at - *since < SHORTEST_CHANGE =>
            {
                drop(all.pop())
            }
            _ => all.push((Some(at), timetable.clone())),
        }
        all.drain(..all.len().saturating_sub(MOST_CHANGES));
        all
    }

    /// A channel's latest timetable, if it comes from a config that was committed after `committed_at`.
    pub fn newer(
        &self,
        channel: &ChannelName,
        committed_at: Option<Instant>,
    ) -> Option<&Timetable> {
        let (_, latest) = self.seen.get(channel)?.last()?;
        (*self.committed.get(channel)? > committed_at?).then_some(latest)
    }

    /// Whether any timetable has been seen.
    pub fn has_begun(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Each channel's latest timetable.
    pub fn latest(&self) -> impl Iterator<Item = (&ChannelName, &Timetable)> {
        self.seen
            .iter()
            .filter_map(|(name, all)| Some((name, &all.last()?.1)))
    }
}
