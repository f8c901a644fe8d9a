//! Incidents: as a list, or one with its timeline.

use crate::ledger::state::{Incident, Phase};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::join;
use crate::time::{Instant, UTC};
use crate::watchdog::rules::Health;
use crate::watchdog::rules::incidents::{IncidentHistory, IncidentMoment};

pub fn list(listed: &[Incident], only_open: bool, now: Instant) -> Text {
    if listed.is_empty() {
        return Text::of(if only_open {
            "no open incidents"
        } else {
            "no incidents"
        });
    }
    let row = |incident: &Incident| {
        let lasted = incident.resolved_at.unwrap_or(now) - incident.opened_at;
        let state = if incident.status == Phase::Open {
            "open for"
        } else {
            "resolved after"
        };
        [
            incident.id.short().into(),
            (&incident.subject).into(),
            Cell::toned(Health::from(incident.level)),
            incident.opened_at.in_zone(UTC).format("%F %R").into(),
            format!("{}; {state} {lasted}", join(&incident.reasons, ", ")).into(),
        ]
    };
    table(
        ["ID", "SUBJECT", "LEVEL", "OPENED (UTC)", "STATUS"],
        listed.iter().map(row),
    )
}

pub fn show(story: &IncidentHistory) -> Text {
    let Incident {
        id,
        subject,
        status,
        level,
        reasons,
        ..
    } = &story.incident;
    let row = |moment: &IncidentMoment| {
        [
            moment.at.in_zone(UTC).into(),
            moment.event.into(),
            Cell::maybe(moment.by.actor.is_some().then_some(&moment.by)),
            moment.message.as_deref().unwrap_or_default().into(),
        ]
    };

    Text::of(format!(
        "incident {} for {subject} is {status}: {level} ({})",
        id.short(),
        join(reasons, ", ")
    ))
    .then(table(["", "", "", ""], story.timeline.iter().map(row)))
}

pub fn acknowledged(incident: &Incident) -> Text {
    Text::of(format!(
        "acknowledged incident {} for {}",
        incident.id.short(),
        incident.subject
    ))
}
