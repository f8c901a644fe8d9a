//! When the watchdog last ran here. A check that changes nothing appends nothing, so this is a
//! file of its own; no verdict depends on it.

use serde::{Deserialize, Serialize};

use crate::journal::{Journal, load_cache};
use crate::time::{Instant, Span};

const FILE: &str = "last-check";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Pulse {
    pub last: Instant,
    before: Instant,
}

impl Pulse {
    pub fn read(journal: &Journal) -> Option<Self> {
        load_cache(&journal.beside(FILE))
    }

    pub fn record(journal: &Journal, now: Instant) {
        let pulse = Self {
            last: now,
            before: Self::read(journal).map_or(now, |pulse| pulse.last),
        };
        journal.save_cache(
            &journal.beside(FILE),
            &serde_json::to_vec(&pulse).unwrap_or_default(),
        );
    }

    /// Silent for twice its last interval; but always given an hour, and never more than 25.
    pub fn has_stopped(self, now: Instant) -> bool {
        now - self.last
            > (self.last - self.before)
                .backoff(2, Span::hours(25))
                .max(Span::hours(1))
    }
}
