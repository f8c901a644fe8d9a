//! Whether the posting job still sends, which a late label alone does not show.

use serde::Serialize;

use super::freeze::QueueFreezes;
use crate::queue::{Lag, LagCause, QueueState, Sent, Trouble};
use crate::time::{Instant, Span};

/// How much later than `delay` a job may be before its slot counts as missed.
const GRACE: Span = Span::hours(1);

/// What the posting job of a queue that lags is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    /// The job has missed no slot since its last post, so the labels have slid.
    Sending,
    /// The job runs, but its command does not post.
    Failing,
    Stopped,
    /// A freeze keeps the job from posting, or did so until after its last slot.
    Frozen,
    /// Neither the journal nor the history shows a send, or nobody has asked.
    Unknown,
}

impl QueueState<'_> {
    /// Whether the queue has slots and its next row has no label, in which case lag cannot reveal a stopped job.
    pub fn can_stall(&self) -> bool {
        self.queue.slots.is_some() && self.next().is_some_and(|(_, post)| post.label.is_none())
    }

    /// The time of the latest post that the journal has, or attempt that may have posted.
    pub fn last_post_at(&self) -> Option<Instant> {
        self.latest(Sent::may_be_out)
    }

    fn latest(&self, counts: impl Fn(&Sent) -> bool) -> Option<Instant> {
        self.on_any_network
            .iter()
            .filter(|sent| counts(sent))
            .map(|sent| sent.at)
            .max()
    }

    /// Whether a row has been ready since a slot after `last_send` for long enough to count as lag by itself.
    fn has_waited_long(&self, last_send: Instant) -> bool {
        let Some((_, post)) = self.next() else {
            return false;
        };
        let chance = match &self.queue.slots {
            Some(slots) => slots.after(last_send).max(slots.at_or_after(post.due())),
            None => Some(last_send.max(post.due())),
        };
        chance.is_some_and(|chance| {
            self.now - chance >= self.queue.warn_lag.min(self.queue.alert_lag)
        })
    }

    /// Whether a job that ran at `time` is not yet overdue again. Without slots, it has `warn_lag`.
    fn is_recent(&self, time: Instant) -> bool {
        match &self.queue.slots {
            Some(slots) => slots
                .after(time)
                .is_none_or(|slot| self.now < slot + self.queue.delay + GRACE),
            None => self.now < time + self.queue.warn_lag,
        }
    }
}

impl Lag {
    /// Whether the queue lags for a cause that may lie with its job.
    pub fn may_be_jobs_fault(&self, state: &QueueState<'_>) -> bool {
        let lags = self
            .troubles
            .iter()
            .any(|(trouble, _)| matches!(trouble, Trouble::Lag { .. }));
        lags && (self.cause != LagCause::HeldRow || state.next().is_some())
    }

    /// Adds what the job is doing to the message about the lag. `last_send` is the time when it last sent a row.
    pub fn note_job(
        &mut self,
        state: &QueueState<'_>,
        last_send: Option<Instant>,
        freezes: &QueueFreezes<'_>,
    ) {
        let zone = state.queue.zone;
        let thaw = freezes.last_end.filter(|end| state.is_recent(*end));
        let has_tried_lately = state
            .latest(|_| true)
            .is_some_and(|time| state.is_recent(time));
        let (job, finding) = match last_send {
            Some(time) if state.is_recent(time) => (
                JobState::Sending,
                format!(
                    "the job is running, and last sent at {}",
                    time.in_zone(zone)
                ),
            ),
            _ if has_tried_lately => (
                JobState::Failing,
                "the job is running, but its command does not post".into(),
            ),
            _ if let Some(end) = thaw => (
                JobState::Frozen,
                format!("it was frozen until {}", end.in_zone(zone)),
            ),
            Some(time) => (
                JobState::Stopped,
                format!("nothing has been sent since {}", time.in_zone(zone)),
            ),
            None => return,
        };
        // One late or dropped run is no news in a queue that lags already.
        let since = last_send.unwrap_or_default();
        let is_only_cause =
            self.cause != LagCause::HeldRow && self.oldest.is_some_and(|label| label.0 > since);
        let is_silent = matches!(job, JobState::Stopped | JobState::Failing);
        if is_silent && (is_only_cause || state.has_waited_long(since)) {
            self.silent_since = Some(since);
        } else if self.cause == LagCause::HeldRow {
            return;
        }
        self.job = job;
        for (trouble, message) in &mut self.troubles {
            if matches!(trouble, Trouble::Lag { .. }) {
                *message += &format!("; {finding}");
            }
        }
    }

    /// Adds `Trouble::Stalled` if an undated queue's slots have been passing with nothing sent. `moved_at` is the last
    /// time that git history shows a send, or an empty queue being restocked.
    pub fn note_stall(
        &mut self,
        state: &QueueState<'_>,
        moved_at: Instant,
        freezes: &QueueFreezes<'_>,
    ) {
        let queue = state.queue;
        let posts = state.sent.iter().filter(|sent| sent.may_be_out());
        let since = posts
            .map(|sent| sent.at)
            .chain(state.next().map(|(_, post)| post.due()))
            .fold(moved_at, Instant::max);
        let Some(slot) = queue
            .slots
            .as_ref()
            .and_then(|slots| freezes.first_owed_slot(slots, since))
        else {
            return;
        };
        let waited = state.now - slot;
        if waited > Span::ZERO && waited >= queue.warn_lag.min(queue.alert_lag) {
            let message = format!(
                "rows are ready, and none has been sent since the slot at {}, {waited} ago",
                slot.in_zone(queue.zone)
            );
            self.troubles.insert(
                0,
                (
                    Trouble::Stalled {
                        alert: waited >= queue.alert_lag,
                    },
                    message,
                ),
            );
        }
    }
}
