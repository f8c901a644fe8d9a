//! What the watchdog judges, and the reasons that it gives.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{ChannelName, QueueName};

/// One thing that gets a verdict, and that has at most one open incident.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Subject {
    /// A channel, written `channel/NAME`.
    Channel(ChannelName),
    /// The config file, which is a subject only while it cannot be read or differs from its seal.
    Config,
    /// The journal, which is a subject only while it is damaged.
    Journal,
    /// A queue, written `queue/NAME`.
    Queue(QueueName),
    /// A subject that a later release added, or the subject of a trial notice.
    Other(String),
}

impl From<String> for Subject {
    fn from(text: String) -> Self {
        match text.split_once('/') {
            Some(("channel", name)) => Self::Channel(name.into()),
            Some(("queue", name)) => Self::Queue(name.into()),
            None if text == "config" => Self::Config,
            None if text == "journal" => Self::Journal,
            _ => Self::Other(text),
        }
    }
}

impl From<Subject> for String {
    fn from(subject: Subject) -> Self {
        subject.to_string()
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Channel(name) => write!(f, "channel/{name}"),
            Self::Config => f.write_str("config"),
            Self::Journal => f.write_str("journal"),
            Self::Queue(name) => write!(f, "queue/{name}"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// Why a verdict is not ok. Scripts match on these names, so they never change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    // Reasons for a channel.
    Missed,
    Failed,
    Stuck,
    Blocked,
    RetryOverdue,
    Slow,
    OverBudget,
    Behind,
    BadCommit,
    Down,
    ClockSkew,
    // Reasons for a queue. `Unreadable` also applies to the config.
    Lag,
    Drift,
    Empty,
    StaleTimely,
    Unreadable,
    SendUnknown,
    Failing,
    NetworkFailing,
    Expired,
    Runway,
    Stalled,
    UnknownStatus,
    // Reasons for the config.
    Unsealed,
    // Reasons for the journal.
    Damaged,
    // Reasons for a member of a fleet.
    Unknown,
    /// A reason that a later release added, or the reason of a trial notice.
    #[serde(untagged)]
    #[strum(transparent)]
    Other(String),
}
