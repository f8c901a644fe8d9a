//! The times when a channel's site was down, which do not count towards a soak.

use serde::{Deserialize, Serialize};

use crate::model::{IncidentChange, IncidentEvent, Reason};
use crate::time::Instant;

const MOST_OUTAGES: usize = 16;

/// A channel's latest outages, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outages(Vec<Outage>);

/// A time from a check that found the site down, until a check or a deploy found it up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub from: Instant,
    pub until: Option<Instant>,
}

impl Outages {
    pub fn iter(&self) -> impl Iterator<Item = &Outage> {
        self.0.iter()
    }

    /// Folds in a change to the channel's incident, which had the reasons `before` it.
    pub(super) fn apply(&mut self, at: Instant, change: &IncidentChange, before: &[Reason]) {
        let is_down = match change.event {
            IncidentEvent::Acknowledged => return,
            IncidentEvent::Recovering | IncidentEvent::Resolved => false,
            IncidentEvent::Relapsed => before.contains(&Reason::Down),
            IncidentEvent::Opened | IncidentEvent::Updated => {
                change.reasons.contains(&Reason::Down)
            }
        };
        if !is_down {
            self.end(at);
        } else if self.0.last().is_none_or(|last| last.until.is_some()) {
            self.0.push(Outage {
                from: at,
                until: None,
            });
            self.0.drain(..self.0.len().saturating_sub(MOST_OUTAGES));
        }
    }

    /// Ends the outage that is going on at `at`, if there is one.
    pub(super) fn end(&mut self, at: Instant) {
        if let Some(last) = self.0.last_mut().filter(|last| last.from <= at) {
            last.until.get_or_insert(at);
        }
    }
}
