//! From verdicts to incident records, and from those records back to timelines.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Health, Verdict};
use crate::config::Notifier;
use crate::model::{
    Author, Body, IncidentChange, IncidentEvent, Level, NotifierName, Reason, Record, Subject,
};
use crate::state::{Incident, Incidents, State};
use crate::sys::text::clip;
use crate::time::Instant;

/// However long a verdict's message is, its incident must fit in a record.
const MOST_MESSAGE: usize = 4000;

/// An incident, with all that happened to it.
#[derive(Debug, Serialize)]
pub struct Story {
    #[serde(flatten)]
    pub incident: Incident,
    pub timeline: Vec<Moment>,
}

/// One entry in an incident's timeline.
#[derive(Debug, Serialize)]
pub struct Moment {
    pub at: Instant,
    pub event: IncidentEvent,
    pub level: Option<Level>,
    pub reasons: Vec<Reason>,
    pub message: Option<String>,
    #[serde(flatten)]
    pub by: Author,
}

/// An event that carries no verdict.
pub fn bare(subject: &Subject, event: IncidentEvent, message: Option<&str>) -> IncidentChange {
    let message = message.map(|message| clip(message, MOST_MESSAGE).into_owned());
    IncidentChange {
        subject: subject.clone(),
        event,
        level: None,
        reasons: Vec::new(),
        message,
        notifiers: Vec::new(),
        details: None,
        incident: None,
    }
}

/// The records that bring the incidents in line with the verdicts; none if nothing has changed.
/// Only a `full` check may touch a subject that it was not asked about.
pub fn changes(
    verdicts: &[Verdict],
    state: &State,
    full: bool,
    notifiers: &BTreeMap<NotifierName, Notifier>,
    now: Instant,
) -> Vec<IncidentChange> {
    let change = |verdict: &Verdict| {
        let (level, reasons) = (verdict.status.level(), verdict.reasons.clone());
        let event = match (state.incidents.get(&verdict.subject), level) {
            (None, Some(_)) => IncidentEvent::Opened,
            (Some(open), Some(level)) if open.is_worsened_by(level, &reasons) => {
                IncidentEvent::Updated
            }
            (Some(_), None) if verdict.status == Health::Ok => IncidentEvent::Resolved,
            _ => return None,
        };
        let wanting = notifiers.iter().filter(|(_, notifier)| {
            level.is_some_and(|level| notifier.wants(&verdict.subject, level))
        });
        let notifiers = wanting.map(|(name, _)| name.clone()).collect();
        Some(IncidentChange {
            level,
            reasons,
            notifiers,
            details: verdict.details.clone(),
            ..bare(&verdict.subject, event, Some(&verdict.message))
        })
    };
    let abandoned = state
        .incidents
        .open()
        .map(|incident| &incident.subject)
        .filter(|subject| {
            full && verdicts.iter().all(|verdict| verdict.subject != **subject)
                && state.pause_at(subject, now).is_none()
        });
    let abandoned = abandoned.map(|subject| {
        bare(
            subject,
            IncidentEvent::Resolved,
            Some("it is no longer watched"),
        )
    });
    verdicts
        .iter()
        .filter(|verdict| full || verdict.subject != Subject::Journal)
        .filter_map(change)
        .chain(abandoned)
        .collect()
}

/// The incidents that these records tell of, oldest first. The records are in fold order.
pub fn stories<'a>(records: impl Iterator<Item = (&'a Record, Author)>) -> Vec<Story> {
    let mut open = Incidents::default();
    let mut stories: Vec<Story> = Vec::new();
    let mut positions = BTreeMap::new();
    for (record, by) in records {
        let Body::Incident(change) = &record.body else {
            continue;
        };
        let Some((event, incident)) = open.apply(record, change) else {
            continue;
        };
        let position = *positions.entry(incident.id).or_insert(stories.len());
        if position == stories.len() {
            stories.push(Story {
                incident: incident.clone(),
                timeline: Vec::new(),
            });
        }
        let IncidentChange {
            level,
            reasons,
            message,
            ..
        } = change.clone();
        stories[position].incident = incident;
        stories[position].timeline.push(Moment {
            by,
            at: record.at,
            event,
            level,
            reasons,
            message,
        });
    }
    stories
}
