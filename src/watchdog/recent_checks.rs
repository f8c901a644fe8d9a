//! The time when the watchdog last ran in this clone. It is kept in a separate file, because a check that changes
//! nothing appends nothing to the journal.

use serde::{Deserialize, Serialize};

use crate::ledger::journal::Note;
use crate::ledger::state::SKEW;
use crate::time::{Instant, Span};
use crate::workspace::Workspace;

/// The times of the last two checks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RecentChecks {
    pub last: Instant,
    before: Instant,
}

impl RecentChecks {
    pub(crate) fn read(workspace: &Workspace) -> Option<Self> {
        Note::last_check().read(&*workspace.journal)
    }

    pub(super) fn record(workspace: &Workspace, now: Instant) {
        let before = Self::read(workspace).map_or(now, |recent_checks| recent_checks.last);
        Note::last_check().write(&*workspace.journal, &Self { last: now, before });
    }

    /// Whether only one check is known, so that nothing shows whether another will follow.
    pub(crate) fn is_first(self) -> bool {
        self.before == self.last
    }

    /// Whether the watchdog has been silent for more than twice its last interval, with that limit clamped to between 1
    /// and 25 hours. A check dated in the future does not count as a sign of life.
    pub(crate) fn has_stopped(self, now: Instant) -> bool {
        let longest_silence = (self.last - self.before)
            .backoff(2, Span::hours(25))
            .max(Span::hours(1));
        now - self.last > longest_silence || self.last > now + SKEW
    }

    /// A phrase for the time of the last check, worded to follow "it last ran".
    pub(crate) fn when(self, now: Instant) -> String {
        if self.last > now + SKEW {
            format!(
                "under a clock that is {} ahead of this one",
                self.last - now
            )
        } else {
            format!("{} ago", now - self.last)
        }
    }
}
