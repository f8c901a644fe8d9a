//! From verdicts to incident records, and from those records back to timelines.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Health, Verdict};
use crate::error::{Error, Result};
use crate::journal::Snapshot;
use crate::model::record::{Body, IncidentChange, IncidentEvent, Level};
use crate::ops::JOURNAL;
use crate::state::{Incident, Incidents, State};
use crate::sys::text::clip;
use crate::time::Instant;

/// However long a verdict's message is, its incident must fit in a record.
const MOST_MESSAGE: usize = 4000;

#[derive(Debug, Serialize)]
pub struct Story {
    #[serde(flatten)]
    pub incident: Incident,
    pub timeline: Vec<Moment>,
}

#[derive(Debug, Serialize)]
pub struct Moment {
    pub at: Instant,
    pub event: IncidentEvent,
    pub level: Option<Level>,
    pub reasons: Vec<String>,
    pub message: Option<String>,
}

pub fn bare(subject: &str, event: IncidentEvent, message: Option<&str>) -> IncidentChange {
    let message = message.map(|message| clip(message, MOST_MESSAGE).into_owned());
    IncidentChange {
        subject: subject.into(),
        event,
        level: None,
        reasons: Vec::new(),
        message,
        notifiers: Vec::new(),
    }
}

/// The records that bring the incidents in line with the verdicts; none if nothing has changed.
/// Only a `full` check may touch a subject that it was not asked about.
pub fn changes(
    verdicts: &[Verdict],
    state: &State,
    full: bool,
    notifiers: &[String],
    now: Instant,
) -> Vec<IncidentChange> {
    let change = |verdict: &Verdict| {
        let (level, reasons) = (
            verdict.status.level(),
            Vec::from_iter(verdict.reasons.iter().map(ToString::to_string)),
        );
        let event = match (state.incidents.get(&verdict.subject), level) {
            (None, Some(_)) => IncidentEvent::Opened,
            (Some(open), Some(level)) if open.is_worsened_by(level, &reasons) => {
                IncidentEvent::Updated
            }
            (Some(_), None) if verdict.status == Health::Ok => IncidentEvent::Resolved,
            _ => return None,
        };
        let notifiers = if event == IncidentEvent::Opened {
            notifiers.to_vec()
        } else {
            Vec::new()
        };
        Some(IncidentChange {
            level,
            reasons,
            notifiers,
            ..bare(&verdict.subject, event, Some(&verdict.message))
        })
    };
    let abandoned = state
        .incidents
        .open()
        .map(|incident| incident.subject.as_str())
        .filter(|subject| {
            full && verdicts.iter().all(|verdict| verdict.subject != *subject)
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
        .filter(|verdict| full || verdict.subject != JOURNAL)
        .filter_map(change)
        .chain(abandoned)
        .collect()
}

/// Every incident there has been, oldest first.
pub fn stories(snapshot: &Snapshot) -> Result<Vec<Story>> {
    let mut open = Incidents::default();
    let mut stories: Vec<Story> = Vec::new();
    let mut positions = BTreeMap::new();
    for stored in snapshot.of_kind("incident")? {
        let Body::Incident(change) = &stored.record.body else {
            continue;
        };
        let Some((event, incident)) = open.apply(&stored.record, change) else {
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
            at: stored.record.at,
            event,
            level,
            reasons,
            message,
        });
    }
    Ok(stories)
}

pub fn find(snapshot: &Snapshot, prefix: &str) -> Result<Story> {
    let mut found = stories(snapshot)?;
    found.retain(|story| story.incident.id.starts_with(prefix));
    if found.len() > 1 {
        return Err(Error::new(format!(
            "{} incidents' ids start with {prefix:?}",
            found.len()
        ))
        .hint("give more digits"));
    }
    found.pop().ok_or_else(|| {
        Error::new(format!("no incident matches {prefix:?}"))
            .hint("`kittyclaw incident list` shows the ids")
    })
}
