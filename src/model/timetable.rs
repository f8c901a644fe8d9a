//! The record of when channels are due, which lets a slot be judged by the rule of its own time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ChannelName;

/// The keys of a channel's table that say when it is due and for which targets, without those that have their defaults.
pub type Timetable = BTreeMap<String, serde_json::Value>;

/// Says that a check or a run has seen these timetables for the first time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TimetablesSeen {
    pub channels: Vec<ChannelTimetable>,
    /// Whether the journal had none before, so that these are taken to have always held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first: bool,
}

/// One channel's timetable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChannelTimetable {
    pub channel: ChannelName,
    #[serde(default)]
    pub settings: Timetable,
}
