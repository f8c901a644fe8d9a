//! The timetables that each channel has had.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{ChannelName, Timetable};
use crate::time::{Instant, Span};

const MOST_CHANGES: usize = 64;
/// A change that is taken back sooner than this never happened. Otherwise two clones whose configs
/// differ would take turns at changing it, and no rule would last until its deadline.
const SHORTEST_CHANGE: Span = Span::days(1);

/// For each channel, its timetables and when each was first seen, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timetables(BTreeMap<ChannelName, Vec<(Option<Instant>, Timetable)>>);

impl Timetables {
    /// Takes in that a channel had this timetable at `at`. `is_first` says that none was known before.
    pub(super) fn apply(
        &mut self,
        channel: &ChannelName,
        timetable: &Timetable,
        at: Instant,
        is_first: bool,
    ) {
        let mut all = self.with(channel, timetable, at);
        if is_first && !self.0.contains_key(channel) {
            all = vec![(None, timetable.clone())];
        }
        self.0.insert(channel.clone(), all);
    }

    /// A channel's timetables, oldest first, as they would be if `timetable` were seen at `at`. The first has
    /// always held, and is empty if the channel was added later.
    pub fn with(
        &self,
        channel: &ChannelName,
        timetable: &Timetable,
        at: Instant,
    ) -> Vec<(Option<Instant>, Timetable)> {
        let mut all = self
            .0
            .get(channel)
            .cloned()
            .unwrap_or_else(|| vec![(None, Timetable::new())]);
        match &all[..] {
            [.., (_, last)] if last == timetable => {}
            [.., (_, before), (Some(since), _)]
                if before == timetable && at - *since < SHORTEST_CHANGE =>
            {
                drop(all.pop())
            }
            _ => all.push((Some(at), timetable.clone())),
        }
        all.drain(..all.len().saturating_sub(MOST_CHANGES));
        all
    }

    /// Whether any timetable has been seen.
    pub fn has_begun(&self) -> bool {
        !self.0.is_empty()
    }

    /// Each channel's latest timetable.
    pub fn latest(&self) -> impl Iterator<Item = (&ChannelName, &Timetable)> {
        self.0
            .iter()
            .filter_map(|(name, all)| Some((name, &all.last()?.1)))
    }
}
