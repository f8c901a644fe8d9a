//! What each kind of record says in the timeline.

use serde::Serialize;

use crate::ledger::Stored;
use crate::model::{
    Author, Body, IncidentEvent, Receipt, RecordId, RetryEvent, SealChange, Status, Subject,
};
use crate::sys::text::join;
use crate::time::{Instant, UTC};

/// One thing that happened.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    pub at: Instant,
    /// The id of the entry's record.
    pub id: RecordId,
    pub kind: Happening,
    /// The entry's subject; `None` if the entry is about the whole repository.
    pub subject: Option<Subject>,
    pub commit: Option<String>,
    pub message: String,
    /// The id and subject of each commit that a deploy brought, or that a rollback took away.
    pub commits: Vec<String>,
    /// The id and subject of each live commit that a deploy took away, although it was no rollback.
    pub removed: Vec<String>,
    #[serde(flatten)]
    pub by: Author,
    #[serde(skip)]
    pub(super) seq: u64,
    /// The entry's place in the order, which for a deploy under a slow clock is later than `at`.
    #[serde(skip)]
    pub(super) placed_at: Instant,
}

/// What sort of thing happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Happening {
    Deploy,
    /// A success of a job.
    Job,
    Failure,
    Cancelled,
    Rollback,
    Override,
    Freeze,
    Unfreeze,
    Pause,
    Resume,
    Reset,
    Stop,
    Seal,
    Unseal,
    Incident,
    Acknowledged,
    Resolved,
}

impl TimelineEntry {
    /// An entry whose message joins the non-empty `parts`.
    fn new<const N: usize>(
        stored: &Stored,
        kind: Happening,
        subject: Option<Subject>,
        parts: [Option<String>; N],
    ) -> Self {
        let record = &stored.record;
        let message = join(
            parts.into_iter().flatten().filter(|part| !part.is_empty()),
            "; ",
        );
        Self {
            at: record.at,
            id: record.id,
            kind,
            subject,
            commit: None,
            message,
            commits: Vec::new(),
            removed: Vec::new(),
            by: stored.author(),
            seq: record.seq,
            placed_at: record.at,
        }
    }
}

pub(super) fn of_receipt(
    stored: &Stored,
    receipt: &Receipt,
    is_job: bool,
) -> Option<TimelineEntry> {
    let rollback_note = receipt.work.rollback.is_some().then(|| "a rollback".into());
    let overrides = &receipt.work.overrides;
    let (happening, what) = match receipt.status {
        Status::Started if overrides.is_empty() => return None,
        Status::Started => (
            Happening::Override,
            Some(format!("let past {}", join(overrides, ", "))),
        ),
        Status::Success if is_job => (Happening::Job, None),
        Status::Success if receipt.is_step_back() => (Happening::Rollback, None),
        Status::Success => (
            Happening::Deploy,
            receipt.origin.dirty.then(|| "dirty".into()),
        ),
        Status::Failure => (Happening::Failure, rollback_note),
        Status::Cancelled => (Happening::Cancelled, rollback_note),
    };
    let targets = (!receipt.work.targets.is_empty())
        .then(|| format!("for {}", join(receipt.target_names(), ", ")));
    let code = match (receipt.status, receipt.observed.exit_code) {
        (Status::Failure, Some(code)) => Some(format!("exit code {code}")),
        _ => None,
    };
    let entry = TimelineEntry::new(
        stored,
        happening,
        Some(Subject::Channel(receipt.channel.clone())),
        [what, targets, receipt.notes.message.clone().or(code)],
    );
    Some(TimelineEntry {
        commit: if is_job {
            None
        } else {
            receipt.origin.commit.clone()
        },
        ..entry
    })
}

pub(super) fn of_event(stored: &Stored) -> Option<TimelineEntry> {
    let until = |until: Option<Instant>| until.map(|until| format!("until {}", until.in_zone(UTC)));
    let (kind, subject, parts) = match &stored.record.body {
        Body::Freeze(freeze) => {
            let kind = if freeze.until.is_some() {
                Happening::Freeze
            } else {
                Happening::Unfreeze
            };
            (
                kind,
                freeze.channel.clone().map(Subject::Channel),
                [until(freeze.until), freeze.message.clone()],
            )
        }
        Body::Pause(pause) => (
            if pause.until.is_some() {
                Happening::Pause
            } else {
                Happening::Resume
            },
            Some(pause.subject.clone()),
            [until(pause.until), None],
        ),
        Body::Retry(retry) => {
            let kind = match retry.event {
                RetryEvent::Reset => Happening::Reset,
                RetryEvent::Stopped => Happening::Stop,
                RetryEvent::Armed | RetryEvent::Blocked | RetryEvent::Refused => return None,
            };
            (
                kind,
                Some(Subject::Channel(retry.channel.clone())),
                [retry.subject.as_ref().map(ToString::to_string), None],
            )
        }
        Body::Seal(SealChange::Sealed { .. }) => (Happening::Seal, None, [None, None]),
        Body::Seal(SealChange::Unsealed) => (Happening::Unseal, None, [None, None]),
        Body::Incident(change) => {
            let kind = match change.event {
                IncidentEvent::Opened | IncidentEvent::Updated => Happening::Incident,
                IncidentEvent::Acknowledged => Happening::Acknowledged,
                IncidentEvent::Resolved => Happening::Resolved,
                IncidentEvent::Recovering | IncidentEvent::Relapsed => return None,
            };
            (
                kind,
                Some(change.subject.clone()),
                [Some(join(&change.reasons, ", ")), change.message.clone()],
            )
        }
        _ => return None,
    };
    Some(TimelineEntry::new(stored, kind, subject, parts))
}
