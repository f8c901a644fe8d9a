//! The journal's records. Their names and meanings are permanent; see docs/journal.md.

use serde::{Deserialize, Serialize};

use super::{
    Author, Cause, ChannelName, ClaimId, Endorsement, Freeze, NoticeId, NotifierName, Offer,
    PostKey, QueueName, Reason, Receipt, RecordId, RunId, SealChange, Subject, TimetablesSeen,
    WorkSubject,
};
use crate::time::Instant;

/// The order in which every clone folds records, whatever its clock says.
pub type FoldKey = (u64, RecordId);

/// One line of the journal.
#[derive(Debug, Clone)]
pub struct Record {
    pub id: RecordId,
    pub seq: u64,
    pub prev: Option<RecordId>,
    pub at: Instant,
    /// The clock, where the caller supplied `at`.
    pub recorded_at: Option<Instant>,
    pub body: Body,
    pub endorsement: Option<Box<Endorsement>>,
}

impl Record {
    /// Where this record comes in the order of folding.
    pub fn key(&self) -> FoldKey {
        (self.seq, self.id)
    }

    /// What its writer's clock showed.
    pub fn written_at(&self) -> Instant {
        self.recorded_at.unwrap_or(self.at)
    }

    /// The ids that this record, if it is a repair, gives up as lost.
    pub fn given_up(&self) -> &[RecordId] {
        if let Body::Repair(repair) = &self.body {
            &repair.missing
        } else {
            &[]
        }
    }

    /// The receipt, if this record is one. A step is not.
    pub fn receipt(&self) -> Option<&Receipt> {
        if let Body::Receipt(receipt) = &self.body {
            Some(receipt)
        } else {
            None
        }
    }
}

/// What a record says.
#[derive(Debug, Clone, Serialize, strum::EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum_discriminants(
    name(Kind),
    derive(strum::EnumString),
    strum(serialize_all = "snake_case")
)]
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
    Sighting(Sighting),
    Timetable(TimetablesSeen),
    Offer(Offer),
    Withdrawn(Withdrawal),
    Send(SendChange),
    Freeze(Freeze),
    Seal(SealChange),
    /// Of this format, but with a meaning that a later release added.
    #[serde(skip)]
    Unknown,
    /// Of a later format.
    #[serde(skip)]
    Newer(u64),
}

/// The format of a rollback's receipts. A release that took one for an ordinary deploy would deploy the bad commit again.
pub const ROLLBACK_FORMAT: u64 = 3;

impl Body {
    /// The format that this record is written in.
    pub fn format(&self) -> u64 {
        let is_rollback = matches!(self, Self::Receipt(receipt) if receipt.work.rollback.is_some());
        if is_rollback {
            ROLLBACK_FORMAT
        } else {
            Kind::from(self).format()
        }
    }

    /// Whether this record reserves an effect that is yet to happen: a deploy, a post or a consumption.
    pub fn is_claim(&self) -> bool {
        matches!(
            self,
            Self::Consumed(_)
                | Self::Send(SendChange {
                    event: SendEvent::Claimed { .. },
                    ..
                })
        ) || matches!(self, Self::Receipt(receipt) if !receipt.status.is_terminal())
    }
}

/// Says that nothing was done under some claims, because their maker gave up waiting for the remote's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Withdrawal {
    /// The ids of their records, which may never reach the remote.
    pub claims: Vec<RecordId>,
}

/// How much of a channel's attempts the writer of a reset had seen.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SeenAttempts {
    /// How many had started.
    pub starts: u64,
    /// How many times someone had stopped the retries.
    #[serde(default)]
    pub stops: u64,
    /// The ids of the starts that had no result.
    #[serde(default)]
    pub open: Vec<RecordId>,
}

impl Kind {
    /// The format that a record of this kind is written in. A release that knows only earlier formats
    /// stops when it meets the record, where it would otherwise ignore it.
    pub fn format(self) -> u64 {
        match self {
            Self::Receipt
            | Self::Step
            | Self::Consumed
            | Self::Voided
            | Self::Retry
            | Self::Incident
            | Self::Notice
            | Self::Pause
            | Self::Repair
            | Self::Sighting
            | Self::Timetable
            | Self::Offer
            | Self::Withdrawn => 1,
            Self::Send | Self::Freeze | Self::Seal => 2,
            // These two are never written.
            Self::Unknown | Self::Newer => 0,
        }
    }
}

/// Something said about a receipt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remark {
    pub receipt: RecordId,
    pub by: Option<String>,
    pub message: Option<String>,
}

/// A change to a channel's retries.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub channel: ChannelName,
    /// A stop or reset without one is for all of the channel's subjects.
    pub subject: Option<WorkSubject>,
    /// The targets of the attempt that it is about; empty for all.
    #[serde(default)]
    pub targets: Vec<String>,
    pub event: RetryEvent,
    /// On a reset. Without it, the reset acts on all that sorts before it.
    pub seen: Option<SeenAttempts>,
    pub available_at: Option<Instant>,
    pub message: Option<String>,
}

/// What happened to the retries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RetryEvent {
    Armed,
    Stopped,
    Reset,
    Blocked,
    /// A count that successes had filled has refused an attempt.
    Refused,
}

impl Retry {
    /// An event about the work that `receipt` describes.
    pub fn about(receipt: &Receipt, event: RetryEvent) -> Self {
        Self {
            channel: receipt.channel.clone(),
            subject: receipt.work.subject.clone(),
            targets: receipt
                .target_names()
                .into_iter()
                .map(String::from)
                .collect(),
            event,
            seen: None,
            available_at: None,
            message: None,
        }
    }
}

/// One event in an incident's life.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IncidentChange {
    pub subject: Subject,
    pub event: IncidentEvent,
    pub level: Option<Level>,
    #[serde(default)]
    pub reasons: Vec<Reason>,
    pub message: Option<String>,
    /// Who is to be told, so that a notice is owed even if the check dies before it tries.
    #[serde(default)]
    pub notifiers: Vec<NotifierName>,
    pub details: Option<Box<Briefing>>,
    /// On an acknowledgement: the incident that its writer had seen. Without it, it is for whichever is open.
    pub incident: Option<RecordId>,
    /// On a channel's `opened` or `updated`: how many successes it had had. One more is evidence of a recovery.
    pub successes: Option<u64>,
    /// On `recovering`: since when the subject has been ok.
    pub since: Option<Instant>,
}

/// What the reader of a notice about a channel needs in order to act. Most of it is about the last
/// result, and is present only if that was a failure.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Briefing {
    pub run: Option<RunId>,
    /// How many attempts in a row have made no progress, and how many are allowed.
    pub attempt: Option<u32>,
    pub max_runs: Option<u32>,
    pub exit_code: Option<i32>,
    pub reason: Option<Cause>,
    pub message: Option<String>,
    pub commit: Option<String>,
    /// Who ran it.
    #[serde(flatten)]
    pub by: Author,
    pub output: Option<String>,
    /// The command that prints all the output.
    pub log: Option<String>,
    pub last_success_at: Option<Instant>,
    /// Whether to redeploy, with the command to type.
    pub advice: Option<String>,
}

/// What happened to an incident.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IncidentEvent {
    Opened,
    Updated,
    Acknowledged,
    /// The subject is ok, but has not been so for its `resolve_after`.
    Recovering,
    /// The subject went wrong again before that time was up.
    Relapsed,
    Resolved,
}

/// How bad an incident is.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Warn,
    Alert,
}

/// One event in the delivery of a notice.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NoticeChange {
    pub notifier: NotifierName,
    pub notice: NoticeId,
    pub event: NoticeEvent,
    /// The ticket that delivery created.
    #[serde(rename = "ref")]
    pub ticket: Option<String>,
    /// On `attempted`: not a new attempt, but the service's request to wait until then.
    pub available_at: Option<Instant>,
}

/// What happened to a notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeEvent {
    Attempted,
    Delivered,
    Abandoned,
}

/// The start or the early end of a time in which a subject is not judged.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pause {
    pub subject: Subject,
    /// Null resumes.
    pub until: Option<Instant>,
    /// The pauses that it ends or replaces. Without this key, those are all that sort before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends: Option<Vec<RecordId>>,
}

/// What `journal repair` set aside, and which records it gave up as lost.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repair {
    #[serde(default)]
    pub missing: Vec<RecordId>,
    pub quarantined: u64,
}

/// Notes when a channel's records were first found to be dated in the future. Until their own
/// dates come, they are taken to have happened at this record's time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub channel: ChannelName,
}

/// One event in an attempt of `queue send`. An attempt that succeeds ends with a receipt instead.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SendChange {
    pub queue: QueueName,
    pub claim: ClaimId,
    #[serde(flatten)]
    pub event: SendEvent,
}

/// What happened to an attempt to send a post.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum SendEvent {
    /// A job has taken the row and the slot, and is about to run the command.
    Claimed {
        post: PostKey,
        text: String,
        deadline: Instant,
        /// The failed attempt on the same row that this one follows.
        replaces: Option<ClaimId>,
        /// The network that it is for, in a queue that has `targets`.
        target: Option<String>,
    },
    /// The command said that it did not post.
    Failed {
        message: String,
        /// Whether it said that the service was at fault, so that the row is not charged.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        deferred: bool,
    },
    /// The command was stopped, and may have posted.
    Unknown { message: String },
    /// Someone has said that the row may be sent again.
    Released,
}
