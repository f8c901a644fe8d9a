//! The journal's records. Their names and meanings are permanent; see docs/journal.md.

use serde::{Deserialize, Serialize};

use super::{
    Author, Cause, ChannelName, Endorsement, Freeze, NoticeId, NotifierName, Offer, Reason,
    Receipt, RecordId, RunId, SealChange, SendChange, SendEvent, Subject, TimetablesSeen,
    WorkSubject,
};
use crate::time::Instant;

/// The sort key that gives every clone the same order of folding, regardless of its clock.
pub type FoldKey = (u64, RecordId);

/// One line of the journal.
#[derive(Debug, Clone)]
pub struct Record {
    pub id: RecordId,
    pub seq: u64,
    pub prev: Option<RecordId>,
    pub at: Instant,
    /// The writer's clock time, if the caller supplied a different time as `at`.
    pub recorded_at: Option<Instant>,
    pub body: Body,
    pub endorsement: Option<Box<Endorsement>>,
}

impl Record {
    /// Where this record comes in the order of folding.
    pub fn key(&self) -> FoldKey {
        (self.seq, self.id)
    }

    /// The time on the writer's clock when the record was written.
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

    /// The record's receipt; `None` for any other kind of record, including a step.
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
    /// A receipt written from inside `run`, which is never evidence by itself.
    Step(Receipt),
    Consumed(Remark),
    Voided(Remark),
    Retry(Retry),
    Incident(IncidentChange),
    Notice(NoticeChange),
    Batch(NoticeBatch),
    Probed(SiteCheck),
    Watch(Watch),
    Pause(Pause),
    Repair(Repair),
    Sighting(Sighting),
    Observation(Observation),
    Timetable(TimetablesSeen),
    Offer(Offer),
    Withdrawn(Withdrawal),
    Confirmed(Confirmation),
    Send(SendChange),
    Freeze(Freeze),
    Seal(SealChange),
    /// A record in a known format, with a kind or meaning that a later release added.
    #[serde(skip)]
    Unknown,
    /// A record in a later format, with that format's number.
    #[serde(skip)]
    Newer(u64),
}

/// The format of a rollback's receipts. It is separate because a release that mistook a rollback for an ordinary deploy
/// would deploy the bad commit again.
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

/// A record that nothing was done under some claims, because the claimant gave up waiting for the remote's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Withdrawal {
    /// The ids of the claim records, which may never reach the remote.
    pub claims: Vec<RecordId>,
}

/// A record that a consumer has gone on under its earlier consumption, so that no withdrawal can undo that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Confirmation {
    /// The id of the `consumed` record.
    pub consumption: RecordId,
}

/// What the writer of a reset had seen of a channel's attempts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SeenAttempts {
    /// How many attempts had started.
    pub starts: u64,
    /// How many times someone had stopped the retries.
    #[serde(default)]
    pub stops: u64,
    /// The ids of the starts that had no result.
    #[serde(default)]
    pub open: Vec<RecordId>,
}

impl Kind {
    /// The format that a record of this kind is written in. A release that knows only earlier formats stops at such a
    /// record instead of ignoring it.
    pub fn format(self) -> u64 {
        match self {
            Self::Receipt
            | Self::Step
            | Self::Consumed
            | Self::Voided
            | Self::Retry
            | Self::Incident
            | Self::Notice
            | Self::Batch
            | Self::Probed
            | Self::Watch
            | Self::Pause
            | Self::Repair
            | Self::Sighting
            | Self::Observation
            | Self::Timetable
            | Self::Offer
            | Self::Withdrawn
            | Self::Confirmed => 1,
            Self::Send | Self::Freeze | Self::Seal => 2,
            // These two are never written.
            Self::Unknown | Self::Newer => 0,
        }
    }
}

/// A record that refers to a receipt, to mark it as consumed or voided.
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
    /// The work subject that the event is about. A stop or reset with no subject applies to all of the channel's.
    pub subject: Option<WorkSubject>,
    /// The targets of the attempt that the event is about; empty for all targets.
    #[serde(default)]
    pub targets: Vec<String>,
    pub event: RetryEvent,
    /// On a reset: the attempts that its writer had seen. If absent, the reset applies to all that sort before it.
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
    /// An attempt was refused because successful attempts had used up the retry cap.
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
    /// What lies behind the reasons, as in `failed:eu`. Each is only compared, to tell a new cause from a known one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    pub message: Option<String>,
    /// The notifiers to tell. They are recorded so that a notice is owed even if the check dies before sending it.
    #[serde(default)]
    pub notifiers: Vec<NotifierName>,
    pub details: Option<Box<Briefing>>,
    /// On an acknowledgement: the incident that its writer had seen. If absent, the open incident is acknowledged.
    pub incident: Option<RecordId>,
    /// On a channel's `opened` or `updated`: the channel's count of successes. A higher count later is evidence of a
    /// recovery.
    pub successes: Option<u64>,
    /// On `recovering`: since when the subject has been ok.
    pub since: Option<Instant>,
}

/// The details that the reader of a notice about a channel needs in order to act. Most fields describe the last result,
/// and are present only if that result was a failure.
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
    /// Who ran the failed attempt.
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
    /// The subject is ok, but has not yet been ok for as long as its `resolve_after`.
    Recovering,
    /// The subject went wrong again before its `resolve_after` had passed.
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
    /// On `attempted`: the time until which the service asked to wait. A record with this key is not a new attempt.
    pub available_at: Option<Instant>,
}

/// The start or the end of one sender's turn to send several messages to a notifier.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NoticeBatch {
    pub notifier: NotifierName,
    /// The record that began the batch which this one ends. `None` makes this a record that begins one.
    pub ends: Option<RecordId>,
}

/// A record that a check has judged a channel by the default rule, or that the config has since replaced that rule.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub channel: ChannelName,
    pub by_default: bool,
}

/// What a check found when it requested a channel's site. It is recorded only if it is news, so a site that stays up or
/// stays down adds nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SiteCheck {
    pub channel: ChannelName,
    pub finding: SiteFinding,
}

/// How a site answered a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteFinding {
    Up,
    /// The site failed, but in fewer checks in a row than the channel's `failures`.
    Failing,
    Down,
}

/// What happened to a notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeEvent {
    Attempted,
    Delivered,
    Abandoned,
}

/// The start or the early end of a period in which a subject is not judged.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pause {
    pub subject: Subject,
    /// When the pause ends. `None` makes this a record that resumes the subject.
    pub until: Option<Instant>,
    /// The ids of the pauses that this record ends or replaces. If the key is absent, it ends all that sort before it.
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

/// A record of when a channel's records were first found to be dated in the future. Until their own dates arrive, those
/// records are treated as having happened at this record's time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub channel: ChannelName,
}

/// A check's note that an observed page named an earlier commit than the live one. Such a commit counts only once
/// several checks in a row have seen it, and they may run in different clones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Observation {
    pub channel: ChannelName,
    /// The earlier commit; `None` if the page no longer names it.
    pub commit: Option<String>,
}
