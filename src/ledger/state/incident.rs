//! The open incidents: at most one for each subject.

use std::collections::{BTreeMap, BTreeSet};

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
    /// The reasons at `updated_at`.
    pub reasons: Vec<Reason>,
    /// Every reason that the incident has had.
    pub all_reasons: Vec<Reason>,
    /// Every cause that the incident has had, such as each target that has failed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub all_causes: BTreeSet<String>,
    pub message: String,
    pub details: Option<Box<Briefing>>,
    pub opened_at: Instant,
    /// When the incident was opened, or last worsened.
    pub updated_at: Instant,
    /// The channel's success count at `updated_at`.
    pub successes: Option<u64>,
    /// When the subject became ok again. Set while the subject has been ok for less than `resolve_after`.
    pub ok_since: Option<Instant>,
    /// When someone acknowledged the incident, if that was after it last worsened.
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
    /// Whether a verdict makes the incident worse, by a higher level or by a reason or cause that it has never had.
    pub fn is_worsened_by(&self, level: Level, reasons: &[Reason], causes: &[String]) -> bool {
        level > self.level
            || causes.iter().any(|cause| !self.all_causes.contains(cause))
            || reasons
                .iter()
                .any(|reason| !self.all_reasons.contains(reason))
    }

    fn opened_by(record: &Record, change: &IncidentChange) -> Self {
        Self {
            id: record.id,
            subject: change.subject.clone(),
            status: Phase::Open,
            level: level_of(change),
            reasons: change.reasons.clone(),
            all_reasons: change.reasons.clone(),
            all_causes: change.causes.iter().cloned().collect(),
            message: change.message.clone().unwrap_or_default(),
            details: change.details.clone(),
            opened_at: record.at,
            updated_at: record.at,
            successes: change.successes,
            ok_since: None,
            acknowledged_at: None,
            resolved_at: None,
            resolution: None,
        }
    }

    fn worsen(&mut self, record: &Record, change: &IncidentChange) {
        for reason in &change.reasons {
            if !self.all_reasons.contains(reason) {
                self.all_reasons.push(reason.clone());
            }
        }
        self.all_causes.extend(change.causes.iter().cloned());
        self.level = self.level.max(level_of(change));
        self.reasons.clone_from(&change.reasons);
        self.message = change.message.clone().unwrap_or_default();
        self.details.clone_from(&change.details);
        self.updated_at = record.at;
        self.successes = change.successes;
        self.ok_since = None;
        // Whoever acknowledged the incident had not seen this trouble.
        self.acknowledged_at = None;
    }
}

fn level_of(change: &IncidentChange) -> Level {
    change.level.unwrap_or(Level::Alert)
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
        let Some(open) = self.0.get_mut(&change.subject) else {
            if change.event != IncidentEvent::Opened {
                return None;
            }
            let incident = Incident::opened_by(record, change);
            self.0.insert(change.subject.clone(), incident.clone());
            return Some((IncidentEvent::Opened, incident));
        };
        match change.event {
            IncidentEvent::Opened | IncidentEvent::Updated => {
                if !open.is_worsened_by(level_of(change), &change.reasons, &change.causes) {
                    return None;
                }
                open.worsen(record, change);
                Some((IncidentEvent::Updated, open.clone()))
            }
            // An acknowledgement that was written for an earlier incident must not silence this one.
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
            IncidentEvent::Resolved => {
                let mut incident = self.0.remove(&change.subject)?;
                incident.status = Phase::Resolved;
                incident.resolved_at = Some(record.at);
                incident.resolution = Some(change.message.clone().unwrap_or_default());
                Some((change.event, incident))
            }
        }
    }
}
