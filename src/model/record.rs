//! The records of format 1. Their names and meanings are permanent; see docs/journal.md.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::time::Instant;

/// The SHA-256 of a record's own line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) [u8; 32]);

impl Id {
    pub fn short(self) -> String {
        hex::encode(&self.0[..4])
    }

    pub fn starts_with(self, prefix: &str) -> bool {
        self.to_string().starts_with(&prefix.to_ascii_lowercase())
    }

    pub(crate) fn from_hex(hex: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(hex, &mut bytes)
            .ok()
            .map(|()| Self(bytes))
    }
}

impl std::str::FromStr for Id {
    type Err = &'static str;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        Self::from_hex(hex.as_bytes()).ok_or("not an id")
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

/// The order in which every clone folds records, whatever its clock says.
pub type Key = (u64, Id);

#[derive(Debug, Clone)]
pub struct Record {
    pub id: Id,
    pub seq: u64,
    pub prev: Option<Id>,
    pub at: Instant,
    /// The clock, where the caller supplied `at`.
    pub recorded_at: Option<Instant>,
    pub body: Body,
}

impl Record {
    pub fn key(&self) -> Key {
        (self.seq, self.id)
    }

    /// The ids that this record, if it is a repair, gives up as lost.
    pub fn given_up(&self) -> &[Id] {
        if let Body::Repair(repair) = &self.body {
            &repair.missing
        } else {
            &[]
        }
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        match &self.body {
            Body::Receipt(receipt) => Some(receipt),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Body {
    Receipt(Receipt),
    /// Written from inside `run`, and never evidence by itself.
    Step(Receipt),
    Consumed(Remark),
    Voided(Remark),
    Retry(Retry),
    Incident(IncidentChange),
    Notice(NoticeChange),
    Pause(Pause),
    Repair(Repair),
    /// Of this format, but with a meaning that a later release added.
    #[serde(skip)]
    Unknown,
    /// Of a later format.
    #[serde(skip)]
    Newer(u64),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub channel: String,
    pub run: String,
    pub status: Status,
    /// Only `run` makes attempts.
    pub attempt: Option<u32>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    #[serde(default)]
    pub targets: Vec<Target>,
    #[serde(default)]
    pub probes: Vec<Probe>,
    pub subject: Option<String>,
    pub version: Option<String>,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    pub reason: Option<Cause>,
    pub message: Option<String>,
    #[serde(default)]
    pub meta: BTreeMap<String, String>,
    /// The line of an older log that this was imported from.
    pub original: Option<String>,
}

/// The key in `meta` that holds a sent post's label.
pub const PLANNED_FOR: &str = "plannedFor";
/// The key in `meta` that holds a digest of the command that `run` ran, and the targets it was for.
pub const JOB: &str = "job";

impl Receipt {
    pub fn target_names(&self) -> std::collections::BTreeSet<&str> {
        self.targets
            .iter()
            .map(|target| target.name.as_str())
            .collect()
    }

    pub fn is_success(&self) -> bool {
        self.status == Status::Success
    }

    /// Whether the command did its work, even if the probes then failed.
    pub fn work_is_done(&self) -> bool {
        self.is_success() || self.reason == Some(Cause::ProbeFailed)
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Success,
    Failure,
    Cancelled,
    #[default]
    Started,
}

impl Status {
    pub fn is_terminal(self) -> bool {
        self != Self::Started
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    ProbeFailed,
    Timeout,
    NotStarted,
    StepFailed,
    MissingTarget,
    StaleDependencies,
    /// On a `started` receipt: the work was done by an earlier attempt.
    ProbesOnly,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub url: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Probe {
    pub url: String,
    /// Absent if nothing answered.
    pub status: Option<u16>,
    pub error: Option<String>,
}

/// Something said about a receipt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remark {
    pub receipt: Id,
    pub by: Option<String>,
    pub message: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub channel: String,
    /// A stop or reset without one is for all of the channel's subjects.
    pub subject: Option<String>,
    pub event: RetryEvent,
    pub available_at: Option<Instant>,
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RetryEvent {
    Armed,
    Stopped,
    Reset,
    Blocked,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IncidentChange {
    pub subject: String,
    pub event: IncidentEvent,
    pub level: Option<Level>,
    #[serde(default)]
    pub reasons: Vec<String>,
    pub message: Option<String>,
    /// Who is to be told, so that a notice is owed even if the check dies before it tries.
    #[serde(default)]
    pub notifiers: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IncidentEvent {
    Opened,
    Updated,
    Acknowledged,
    Resolved,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Warn,
    Alert,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NoticeChange {
    pub notifier: String,
    pub notice: String,
    pub event: NoticeEvent,
    /// The ticket that delivery created.
    #[serde(rename = "ref")]
    pub ticket: Option<String>,
    /// On `attempted`: not a new attempt, but the service's request to wait until then.
    pub available_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeEvent {
    Attempted,
    Delivered,
    Abandoned,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pause {
    pub subject: String,
    /// Null resumes.
    pub until: Option<Instant>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repair {
    #[serde(default)]
    pub missing: Vec<Id>,
    pub quarantined: u64,
}
