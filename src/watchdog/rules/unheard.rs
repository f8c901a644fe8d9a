//! Which open incidents have reached nobody.

use super::watching::why_quiet;
use crate::config::Config;
use crate::ledger::state::{Incident, State};
use crate::model::Subject;
use crate::time::Instant;

/// The subjects of the open incidents that should have been reported to a notifier, but have reached none.
pub fn unheard(config: &Config, state: &State, now: Instant) -> Vec<Subject> {
    let is_unheard = |incident: &&Incident| {
        config
            .notice_receivers()
            .any(|(_, notifier)| notifier.wants(&incident.subject, incident.level))
            && incident.acknowledged_at.is_none()
            && !state.outboxes.has_told_anyone(incident)
            && why_quiet(config, state, &incident.subject, now).is_none()
    };
    state
        .incidents
        .open()
        .filter(is_unheard)
        .map(|incident| incident.subject.clone())
        .collect()
}
