//! The times when a channel's site was down, which do not count towards a soak.

use serde::{Deserialize, Serialize};

use crate::model::{IncidentChange, IncidentEvent, Reason, SiteFinding};
use crate::time::Instant;

const MOST_OUTAGES: usize = 16;

/// What the checks have found of a channel's site.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outages {
    /// The latest outages, oldest first.
    latest: Vec<Outage>,
    /// How many checks in a row the site has failed, without being down yet.
    pub failed_checks: u32,
}

/// A time from a check that found the site down, until a check or a deploy found it up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub from: Instant,
    pub until: Option<Instant>,
}

impl Outages {
    pub fn iter(&self) -> impl Iterator<Item = &Outage> {
        self.latest.iter()
    }

    /// Whether the site is down now.
    pub fn is_ongoing(&self) -> bool {
        self.latest.last().is_some_and(|last| last.until.is_none())
    }

    pub(super) fn apply_finding(&mut self, at: Instant, finding: SiteFinding) {
        match finding {
            SiteFinding::Up => {
                // The check had seen the outage, even if its clock is behind the one that dated it.
                let began = self.latest.last().map_or(at, |last| last.from);
                self.end(at.max(began));
            }
            SiteFinding::Failing => self.failed_checks += 1,
            SiteFinding::Down => self.begin(at),
        }
    }

    /// Folds in a change to the channel's incident. That is all that a journal from an older release has of an outage,
    /// and it is how one ends if the site is no longer probed.
    pub(super) fn apply_incident(&mut self, at: Instant, change: &IncidentChange) {
        match change.event {
            IncidentEvent::Opened | IncidentEvent::Updated
                if change.reasons.contains(&Reason::Down) =>
            {
                self.begin(at)
            }
            IncidentEvent::Recovering | IncidentEvent::Resolved => self.close(at),
            _ => {}
        }
    }

    /// Notes that the site was up at `at`.
    pub(super) fn end(&mut self, at: Instant) {
        self.failed_checks = 0;
        self.close(at);
    }

    fn begin(&mut self, at: Instant) {
        self.failed_checks = 0;
        if !self.is_ongoing() {
            self.latest.push(Outage {
                from: at,
                until: None,
            });
            self.latest
                .drain(..self.latest.len().saturating_sub(MOST_OUTAGES));
        }
    }

    fn close(&mut self, at: Instant) {
        if let Some(last) = self.latest.last_mut().filter(|last| last.from <= at) {
            last.until.get_or_insert(at);
        }
    }
}
