//! The record of when channels are due, which lets a slot be judged by the rule that was in force at its time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ChannelName;
use crate::time::Instant;

/// The keys of a channel's table that say when it is due and for which targets, without those that have their defaults.
pub type Timetable = BTreeMap<String, serde_json::Value>;

/// A record that a check or a run has seen these timetables for the first time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TimetablesSeen {
    /// When the config with these timetables was committed; `None` if it was uncommitted.
    #[serde(
        rename = "committedAt",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub committed_at: Option<Instant>,
    pub channels: Vec<ChannelTimetable>,
    /// Whether the journal had no timetables before, so that these are treated as having always applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first: bool,
}

/// One channel's timetable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChannelTimetable {
    pub channel: ChannelName,
    #[serde(default)]
    pub settings: Timetable,
    /// The channel's former names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub was: Vec<ChannelName>,
}
