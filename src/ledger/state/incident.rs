//! The open incidents: at most one for each subject.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{
    Briefing, IncidentChange, IncidentEvent, Level, Reason, Record, RecordId, Subject,
};
use crate::time::Instant;

/// A stretch of time in which one subject was not ok.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// The id of the record that opened the incident.
    pub id: RecordId,
    pub subject: Subject,
    pub status: Phase,
    pub level: Level,
    pub reasons: Vec<Reason>,
    pub message: String,
    pub details: Option<Box<Briefing>>,
    pub opened_at: Instant,
    /// When the incident was opened, or last worsened.
    pub updated_at: Instant,
    /// The channel's success count at `updated_at`.
    pub successes: Option<u64>,
    /// When the subject became ok again. Set while the subject has been ok for less than `resolve_after`.
    pub ok_since: Option<Instant>,
    pub acknowledged_at: Option<Instant>,
    pub resolved_at: Option<Instant>,
    /// Why the incident was resolved.
    pub resolution: Option<String>,
}

/// Whether an incident is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Open,
    Resolved,
}

/// The open incidents, by subject.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Incidents(BTreeMap<Subject, Incident>);

impl Incident {
    /// Whether a verdict makes the incident worse: a higher level, a retry cap newly reached, or a site newly down.
    pub fn is_worsened_by(&self, level: Level, reasons: &[Reason]) -> bool {
        let is_new = |reason| reasons.contains(reason) && !self.reasons.contains(reason);
        level > self.level || [Reason::Blocked, Reason::Down].iter().any(is_new)
    }
}

impl Incidents {
    /// The subject's open incident.
    pub fn get(&self, subject: &Subject) -> Option<&Incident> {
        self.0.get(subject)
    }

    /// Every open incident.
    pub fn open(&self) -> impl Iterator<Item = &Incident> {
        self.0.values()
    }

    /// Folds in an incident record. Returns the event that took effect and the updated incident, or `None` if the
    /// record changed nothing, as when two clones raced to record the same event.
    pub fn apply(
        &mut self,
        record: &Record,
        change: &IncidentChange,
    ) -> Option<(IncidentEvent, Incident)> {
        let level = change.level.unwrap_or(Level::Alert);
        let message = change.message.clone().unwrap_or_default();
        let Some(open) = self.0.get_mut(&change.subject) else {
            let incident = (change.event == IncidentEvent::Opened).then(|| Incident {
                id: record.id,
                subject: change.subject.clone(),
                status: Phase::Open,
                level,
                reasons: change.reasons.clone(),
                message,
                details: change.details.clone(),
                opened_at: record.at,
                updated_at: record.at,
                successes: change.successes,
                ok_since: None,
                acknowledged_at: None,
                resolved_at: None,
                resolution: None,
            })?;
            self.0.insert(change.subject.clone(), incident.clone());
            return Some((IncidentEvent::Opened, incident));
        };
        match change.event {
            IncidentEvent::Opened | IncidentEvent::Updated => {
                open.is_worsened_by(level, &change.reasons).then(|| {
                    (open.level, open.reasons, open.message) =
                        (level.max(open.level), change.reasons.clone(), message);
                    open.details.clone_from(&change.details);
                    (open.updated_at, open.successes, open.ok_since) =
                        (record.at, change.successes, None);
                    (IncidentEvent::Updated, open.clone())
                })
            }
            IncidentEvent::Acknowledged if change.incident.is_some_and(|seen| seen != open.id) => {
                None
            }
            IncidentEvent::Acknowledged => {
                open.acknowledged_at.get_or_insert(record.at);
                Some((change.event, open.clone()))
            }
            IncidentEvent::Recovering | IncidentEvent::Relapsed => {
                open.ok_since = change.since;
                Some((change.event, open.clone()))
            }
            IncidentEvent::Resolved => self.0.remove(&change.subject).map(|open| {
                let (resolved_at, resolution) = (Some(record.at), Some(message));
                (
                    change.event,
                    Incident {
                        status: Phase::Resolved,
                        resolved_at,
                        resolution,
                        ..open
                    },
                )
            }),
        }
    }
}
