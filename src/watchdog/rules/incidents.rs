//! Turning verdicts into incident records, and incident records into timelines.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Health, Verdict};
use crate::config::Notifier;
use crate::ledger::state::{Incident, Incidents, State};
use crate::model::{
    Author, Body, IncidentChange, IncidentEvent, Level, NotifierName, Reason, Record, Subject,
};
use crate::sys::text::clip;
use crate::time::{Instant, Span, UTC};

/// The length at which a verdict's message is clipped, so that its incident always fits in a record.
const MOST_MESSAGE: usize = 4000;

/// The furthest that this clock is assumed to lag. An incident that no success can end, and that is dated further ahead
/// than this span, was opened by a wrong clock.
const SLOWEST_CLOCK: Span = Span::days(1);

/// An incident with its full timeline.
#[derive(Debug, Serialize)]
pub struct IncidentHistory {
    #[serde(flatten)]
    pub incident: Incident,
    pub timeline: Vec<IncidentMoment>,
}

/// One entry in an incident's timeline.
#[derive(Debug, Serialize)]
pub struct IncidentMoment {
    pub at: Instant,
    pub event: IncidentEvent,
    pub level: Option<Level>,
    pub reasons: Vec<Reason>,
    pub message: Option<String>,
    #[serde(flatten)]
    pub by: Author,
}

/// An incident change that carries no verdict: no level, reasons or details.
pub fn bare(subject: &Subject, event: IncidentEvent, message: Option<&str>) -> IncidentChange {
    let message = message.map(|message| clip(message, MOST_MESSAGE).into_owned());
    IncidentChange {
        subject: subject.clone(),
        event,
        level: None,
        reasons: Vec::new(),
        causes: Vec::new(),
        message,
        notifiers: Vec::new(),
        details: None,
        incident: None,
        successes: None,
        since: None,
    }
}

/// The events that a verdict causes in its subject's incident, in order, and the time when the subject became ok.
fn events(
    verdict: &Verdict,
    open: Option<&Incident>,
    now: Instant,
) -> (Vec<IncidentEvent>, Instant) {
    use IncidentEvent::{Opened, Recovering, Relapsed, Resolved, Updated};
    let level = verdict.status.level();
    let recovery = &verdict.recovery;
    let ok_since = open
        .and_then(|open| open.ok_since)
        .max(recovery.ok_since)
        .unwrap_or(now);
    let has_recovered = recovery
        .lasted
        .is_some_and(|lasted| lasted >= recovery.resolve_after);
    // A clock that is behind the one that found the problem cannot see the problem yet, so must not resolve the
    // incident.
    let is_too_early = |open: &Incident| {
        now < open.updated_at
            && (open.successes.is_some() || open.updated_at - now < SLOWEST_CLOCK)
            && recovery.successes <= open.successes
    };
    let events = match (open, level) {
        (None, Some(_)) => vec![Opened],
        (None, None) => vec![],
        (Some(_), Some(_)) if has_recovered => vec![Resolved, Opened],
        (Some(_), None) if has_recovered => vec![Resolved],
        (Some(open), Some(level))
            if open.is_worsened_by(level, &verdict.reasons, &verdict.causes) =>
        {
            vec![Updated]
        }
        (Some(open), _) if !recovery.is_ok && open.ok_since.is_some() => vec![Relapsed],
        (Some(_), _) if !recovery.is_ok => vec![],
        (Some(open), _) if is_too_early(open) => vec![],
        (Some(_), _) if now - ok_since >= recovery.resolve_after => vec![Resolved],
        (Some(open), _) if open.ok_since.is_none() => vec![Recovering],
        (Some(_), _) => vec![],
    };
    (events, ok_since)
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
    let mut changes = Vec::new();
    for verdict in verdicts {
        if !full && verdict.subject == Subject::Journal {
            continue;
        }
        let (events, ok_since) = events(verdict, state.incidents.get(&verdict.subject), now);
        changes.extend(
            events
                .into_iter()
                .map(|event| change(verdict, event, ok_since, notifiers)),
        );
    }
    if full {
        for Incident { subject, .. } in state.incidents.open() {
            let is_judged = verdicts.iter().any(|verdict| verdict.subject == *subject);
            if !is_judged && state.pause_at(subject, now).is_none() {
                changes.push(bare(
                    subject,
                    IncidentEvent::Resolved,
                    Some("it is no longer watched"),
                ));
            }
        }
    }
    changes
}

/// The record of one event that a verdict causes.
fn change(
    verdict: &Verdict,
    event: IncidentEvent,
    ok_since: Instant,
    notifiers: &BTreeMap<NotifierName, Notifier>,
) -> IncidentChange {
    let subject = &verdict.subject;
    match event {
        IncidentEvent::Opened | IncidentEvent::Updated => {
            let level = verdict.status.level();
            let wanting = notifiers
                .iter()
                .filter(|(_, notifier)| level.is_some_and(|level| notifier.wants(subject, level)));
            IncidentChange {
                level,
                reasons: verdict.reasons.clone(),
                causes: verdict.causes.clone(),
                notifiers: wanting.map(|(name, _)| name.clone()).collect(),
                details: verdict.details.clone(),
                successes: verdict.recovery.successes,
                ..bare(subject, event, Some(&verdict.message))
            }
        }
        IncidentEvent::Recovering => IncidentChange {
            since: Some(ok_since),
            ..bare(subject, event, None)
        },
        // The verdict's message is about later trouble, or about a pause.
        IncidentEvent::Resolved if verdict.status != Health::Ok => {
            let message = match verdict.last_success_at {
                Some(at) => format!("it recovered; it succeeded at {}", at.in_zone(UTC)),
                None => "it recovered".into(),
            };
            bare(subject, event, Some(&message))
        }
        IncidentEvent::Resolved | IncidentEvent::Relapsed | IncidentEvent::Acknowledged => {
            bare(subject, event, Some(&verdict.message))
        }
    }
}

/// The history of each incident in `records`, oldest first. The records must be in fold order.
pub fn stories<'a>(
    records: impl Iterator<Item = (&'a Record, Author)>,
    state: &State,
) -> Vec<IncidentHistory> {
    let mut open = Incidents::default();
    let mut stories: Vec<IncidentHistory> = Vec::new();
    let mut positions = BTreeMap::new();
    for (record, by) in records {
        let Body::Incident(change) = &record.body else {
            continue;
        };
        let change = &IncidentChange {
            subject: state.subject_now(&change.subject),
            ..change.clone()
        };
        let Some((event, incident)) = open.apply(record, change) else {
            continue;
        };
        let position = *positions.entry(incident.id).or_insert(stories.len());
        if position == stories.len() {
            stories.push(IncidentHistory {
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
        stories[position].timeline.push(IncidentMoment {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watchdog::rules::channel_verdict::{Observations, judge};
    use crate::workspace::rules::examples::{SITE, at, channel, journal};

    #[test]
    fn a_stretch_of_trouble_is_one_incident() {
        use IncidentEvent::*;
        #[rustfmt::skip]
        let table = [
            // Config                Before a check at 02:00  Before the next, at 03:00        What that one does
            ("",                     "01:00 success",         "02:30 failure",                 &[Opened][..]),
            ("",                     "01:00 failure",         "02:30 failure",                 &[]),
            ("retry.max_runs = 2",   "01:00 run failure",     "02:30 run failure",             &[Updated]),
            ("warn_after = '10m'",   "01:00 failure",         "02:30 started",                 &[Updated]),
            ("",                     "01:00 failure",         "02:30 success",                 &[Resolved]),
            ("resolve_after = '1h'", "01:00 failure",         "02:30 success",                 &[Recovering]),
            ("",                     "01:00 failure",         "02:20 success, 02:40 failure",  &[Resolved, Opened]),
        ];
        for (config, before, between, expected) in table {
            let check = |records: &[Record], now| {
                let state = State::of(records, now);
                changes(
                    &[judge(
                        &SITE.into(),
                        &channel(config),
                        &state,
                        &Observations::default(),
                        now,
                    )],
                    &state,
                    true,
                    &BTreeMap::new(),
                    now,
                )
            };
            let mut records = journal(&format!("{before}, {between}"));
            let first = journal(before);
            for change in check(&first, at("02:00")) {
                records.insert(
                    first.len(),
                    Record {
                        at: at("02:00"),
                        body: Body::Incident(change),
                        ..first[0].clone()
                    },
                );
            }
            assert_eq!(
                Vec::from_iter(check(&records, at("03:00")).iter().map(|it| it.event)),
                expected,
                "{config} | {before} | {between}"
            );
        }
    }
}
