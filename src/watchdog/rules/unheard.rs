//! Which open incidents have reached nobody.

use super::watching::why_quiet;
use crate::config::Config;
use crate::ledger::state::{Incident, State};
use crate::model::{Level, Subject};
use crate::time::Instant;

/// The subjects of the open incidents that nobody knows of: their notices have failed, or no notifier is routed to them.
pub fn unheard(config: &Config, state: &State, now: Instant) -> Vec<Subject> {
    let is_unheard = |incident: &&Incident| {
        !state.outboxes.has_told_anyone(incident)
            && incident.acknowledged_at.is_none()
            && !is_below_min_level(config, incident)
            && why_quiet(config, state, &incident.subject, now).is_none()
    };
    state
        .incidents
        .open()
        .filter(is_unheard)
        .map(|incident| incident.subject.clone())
        .collect()
}

/// Whether the subject's notifiers have all asked to hear nothing until the incident is an alert.
fn is_below_min_level(config: &Config, incident: &Incident) -> bool {
    config.routes(&incident.subject, Level::Alert)
        && !config.routes(&incident.subject, incident.level)
}
