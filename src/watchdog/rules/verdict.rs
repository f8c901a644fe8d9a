//! What the watchdog concludes about one subject.

use serde::Serialize;

use crate::model::{Briefing, Level, Reason, RecordId, Subject};
use crate::sys::text::{clip, join};
use crate::time::{Instant, Span};

/// The limits on the number and the length of a verdict's causes, so that its incident always fits in a record.
const MOST_CAUSES: usize = 100;
const LONGEST_CAUSE: usize = 100;

/// The health of a subject, ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Paused,
    Ok,
    Warn,
    Alert,
}

/// One thing that is wrong with a subject.
pub struct Finding {
    pub reason: Reason,
    pub level: Level,
    pub message: String,
}

/// The health of one subject, and the reasons for it.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub subject: Subject,
    pub status: Health,
    pub reasons: Vec<Reason>,
    /// What lies behind the reasons. An open incident is updated by a new cause, as it is by a new reason.
    #[serde(skip)]
    pub causes: Vec<String>,
    pub message: String,
    pub last_success_at: Option<Instant>,
    pub slot: Option<Instant>,
    pub incident: Option<RecordId>,
    /// The end time of the freeze in force on the subject. A freeze also excuses the subject's slots, unless it is
    /// under a seal and lacks a trusted signature.
    pub frozen_until: Option<Instant>,
    #[serde(skip)]
    pub recovery: Recovery,
    /// The details that the subject's incident carries in addition to the message.
    #[serde(skip)]
    pub details: Option<Box<Briefing>>,
}

/// The evidence in a verdict that decides whether the subject's open incident is over.
#[derive(Debug, Clone, Default)]
pub struct Recovery {
    /// Whether nothing is wrong, even if the subject is paused.
    pub is_ok: bool,
    /// When the subject became ok, if the journal shows that.
    pub ok_since: Option<Instant>,
    /// How long the subject was ok between a recovery and the current problems, if all of them began after the
    /// recovery.
    pub lasted: Option<Span>,
    /// How many successes the channel has had.
    pub successes: Option<u64>,
    pub resolve_after: Span,
}

impl Health {
    /// The incident level that this health calls for, if any.
    pub fn level(self) -> Option<Level> {
        match self {
            Self::Paused | Self::Ok => None,
            Self::Warn => Some(Level::Warn),
            Self::Alert => Some(Level::Alert),
        }
    }

    /// The worst health among `verdicts`, but never better than `Ok`.
    pub fn worst(verdicts: &[Verdict]) -> Self {
        verdicts
            .iter()
            .map(|verdict| verdict.status)
            .fold(Self::Ok, Self::max)
    }

    /// The Nagios status code: 0 for ok or paused, 1 for a warning, 2 for an alert.
    pub fn code(self) -> u8 {
        self.level().map_or(0, |level| level as u8 + 1)
    }
}

impl From<Level> for Health {
    fn from(level: Level) -> Self {
        match level {
            Level::Warn => Self::Warn,
            Level::Alert => Self::Alert,
        }
    }
}

impl Verdict {
    /// A verdict with one finding.
    pub fn of_one(subject: Subject, reason: Reason, level: Level, message: String) -> Self {
        Self::new(
            subject,
            vec![Finding {
                reason,
                level,
                message,
            }],
            String::new(),
        )
    }

    /// Builds a verdict from its findings. `all_well` is the message if there are no findings.
    pub fn new(subject: Subject, mut findings: Vec<Finding>, all_well: String) -> Self {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        Self {
            subject,
            status: findings
                .first()
                .map_or(Health::Ok, |worst| worst.level.into()),
            reasons: findings
                .iter()
                .map(|finding| finding.reason.clone())
                .collect(),
            causes: Vec::new(),
            message: if findings.is_empty() {
                all_well
            } else {
                join(findings.iter().map(|f| &f.message), "; ")
            },
            last_success_at: None,
            slot: None,
            incident: None,
            frozen_until: None,
            recovery: Recovery {
                is_ok: findings.is_empty(),
                ..Recovery::default()
            },
            details: None,
        }
    }

    /// Notes what lies behind `reason`, such as the targets that it applies to, if the verdict has that reason.
    pub fn add_causes(
        &mut self,
        reason: Reason,
        causes: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        if !self.reasons.contains(&reason) {
            return;
        }
        for cause in causes.into_iter().take(MOST_CAUSES - self.causes.len()) {
            let cause = clip(cause.as_ref(), LONGEST_CAUSE);
            self.causes.push(format!("{reason}:{cause}"));
        }
    }

    /// The status word to display, which is `frozen` for a subject that is ok during a freeze.
    pub fn word(&self) -> String {
        match (self.status, self.frozen_until) {
            (Health::Ok, Some(_)) => "frozen".into(),
            (status, _) => status.to_string(),
        }
    }
}
