//! When the watchdog last ran here. A check that changes nothing appends nothing, so this is a
//! file of its own.

use serde::{Deserialize, Serialize};

use crate::journal::Note;
use crate::ops::Workspace;
use crate::state::SKEW;
use crate::time::{Instant, Span};

/// The times of the last two checks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(in crate::ops) struct RecentChecks {
    pub last: Instant,
    before: Instant,
}

impl RecentChecks {
    pub(in crate::ops) fn read(workspace: &Workspace) -> Option<Self> {
        Note::last_check().read(&*workspace.journal)
    }

    pub(super) fn record(workspace: &Workspace, now: Instant) {
        let before = Self::read(workspace).map_or(now, |recent_checks| recent_checks.last);
        Note::last_check().write(&*workspace.journal, &Self { last: now, before });
    }

    /// Whether it has been silent for twice its last interval; it is always given an hour, and never
    /// more than 25. A check that is dated in the future is no sign of life.
    pub(in crate::ops) fn has_stopped(self, now: Instant) -> bool {
        let longest_silence = (self.last - self.before)
            .backoff(2, Span::hours(25))
            .max(Span::hours(1));
        now - self.last > longest_silence || self.last > now + SKEW
    }

    /// When the last check was, to follow "it last ran".
    pub(in crate::ops) fn when(self, now: Instant) -> String {
        match self.last > now + SKEW {
            true => format!(
                "under a clock that is {} ahead of this one",
                self.last - now
            ),
            false => format!("{} ago", now - self.last),
        }
    }
}
