//! Which notice a notifier is to be sent next, and when to give up on one.

use super::watching::why_quiet;
use crate::config::{Config, EventKind, Notifier, Service};
use crate::ledger::state::{Incident, Notice, NoticeKind, SKEW, State};
use crate::model::{NotifierName, RecordId, Subject};
use crate::time::{Instant, Span};

const BACKOFF: Span = Span::minutes(1);
const LONGEST_BACKOFF: Span = Span::hours(1);
/// The longest retry delay that a notifier's service may request.
pub const LONGEST_REQUESTED_WAIT: Span = Span::days(1);
/// The number of attempts after which a notice blocks only the later notices about its own incident.
const BLOCKING_ATTEMPTS: u32 = 3;
const MOST_ATTEMPTS: u32 = 10;

/// The most notices that a chat notifier gets as separate messages. A larger batch is sent as one message.
const MOST_SEPARATE: usize = 3;

/// How long after claiming a batch its sender may still begin a message.
pub const BATCH_TIME: Span = Span::seconds(30);
/// The time that a batch's claim leaves for the pause before its last message, and for pushing its records.
const BATCH_MARGIN: Span = Span::seconds(5);

/// One notifier, and the state of delivery to it during one command.
pub struct Recipient<'a> {
    pub config: &'a Config,
    pub name: &'a NotifierName,
    pub notifier: &'a Notifier,
    /// Whether only deploy notices are sent. `run` sets this, and leaves incident notices to the watchdog.
    pub only_deploys: bool,
    /// The incidents and deploys that this command has sent a notice about. They get no further reminder, so that a
    /// check ends however short the reminder interval is.
    pub told: Vec<RecordId>,
}

impl Recipient<'_> {
    /// The notices for the next message: none, one, or all that are due if a chat notifier has many waiting.
    pub fn next(&self, state: &State, now: Instant) -> Vec<Notice> {
        let mut due = self.due(state, now);
        if !self.notifier.is_chat() || due.len() <= MOST_SEPARATE {
            due.truncate(1);
        }
        due
    }

    /// Whether the notices that are due take more than one message.
    pub fn needs_batch(&self, state: &State, now: Instant) -> bool {
        self.due(state, now).len() > self.next(state, now).len()
    }

    /// Whether a sender, perhaps in another clone, may still be working through a batch for this notifier.
    pub fn is_taken(&self, state: &State, now: Instant) -> bool {
        let lasts = BATCH_TIME + longest_send(self.notifier) + BATCH_MARGIN;
        state
            .outboxes
            .batches(self.name)
            .any(|began| is_within(began, Span::ZERO, now) && now < began + lasts)
    }

    fn due(&self, state: &State, now: Instant) -> Vec<Notice> {
        // The queue may hold notices from a time when the notifier's name stood for another type.
        let service = &self.notifier.service;
        let mut due = Vec::new();
        if !self.only_deploys && service.takes(EventKind::Incident) {
            due.extend(self.about_incidents(state, now));
        }
        let owed = state.outboxes.owed(self.name);
        let is_held_off = owed.iter().any(|notice| has_asked_to_wait(notice, now));
        if !is_held_off && service.takes(EventKind::Deploy) {
            let deploys = owed.iter().filter(|notice| notice.is_deploy());
            due.extend(
                deploys
                    .take_while(|notice| !is_backing_off(notice, self.notifier, now))
                    .cloned(),
            );
        }
        due
    }

    fn about_incidents(&self, state: &State, now: Instant) -> Vec<Notice> {
        let Self { name, notifier, .. } = *self;
        let is_active = |subject: &Subject| why_quiet(self.config, state, subject, now).is_none();
        let mut due = Vec::new();
        // The incidents that have a notice under way, and so get no other.
        let mut waiting = Vec::new();
        let owed = state.outboxes.owed(name);
        for (position, notice) in owed
            .iter()
            .enumerate()
            .filter(|(_, notice)| !notice.is_deploy())
        {
            // An acknowledgement or a resolution stops a service's paging, so it goes out even while its subject is quiet.
            let stops_paging = notifier.service.takes_acknowledgements();
            // A trigger that arrived after the resolution would open the alert again.
            let is_next = || {
                owed[..position]
                    .iter()
                    .all(|earlier| earlier.thread() != notice.thread())
            };
            let is_wanted = match notice.kind {
                NoticeKind::Acknowledged => stops_paging,
                NoticeKind::Resolved if stops_paging && is_next() => true,
                _ => is_active(&notice.subject()),
            };
            if !is_wanted || waiting.contains(&notice.thread()) {
                continue;
            }
            if has_asked_to_wait(notice, now) {
                return due;
            }
            if !is_backing_off(notice, notifier, now) {
                due.push(notice.clone());
            } else if notice.attempts >= BLOCKING_ATTEMPTS {
                waiting.push(notice.thread());
            } else {
                return due;
            }
        }
        due.extend(self.acknowledgements(state));
        waiting.extend(due.iter().map(Notice::thread));
        let unprompted = |incident: &Incident| {
            let (notice, last_told) = state.outboxes.unprompted(name, incident);
            let is_reminder_due = |last: Instant| {
                let is_time = |every| now >= last + every || !is_within(last, Span::ZERO, now);
                let is_in_hand = incident.acknowledged_at.is_some() || incident.ok_since.is_some();
                !is_in_hand
                    && !self.told.contains(&incident.id)
                    && notifier.remind.is_some_and(is_time)
            };
            last_told.is_none_or(is_reminder_due).then_some(notice)
        };
        let open = state.incidents.open().filter(|incident| {
            is_active(&incident.subject)
                && !waiting.contains(&incident.id)
                && notifier.wants(&incident.subject, incident.level)
        });
        due.extend(open.filter_map(unprompted));
        due
    }

    /// The acknowledgements to pass on. Each waits for the earlier notices about its incident, since a service drops
    /// the acknowledgement of an alert that it does not have yet.
    fn acknowledgements(&self, state: &State) -> Vec<Notice> {
        if !self.notifier.service.takes_acknowledgements() {
            return Vec::new();
        }
        let owed = state.outboxes.owed(self.name);
        state
            .incidents
            .open()
            .filter(|incident| owed.iter().all(|notice| notice.thread() != incident.id))
            .filter_map(|incident| state.outboxes.acknowledgement(self.name, incident))
            .collect()
    }
}

fn has_asked_to_wait(notice: &Notice, now: Instant) -> bool {
    is_within(notice.not_before, LONGEST_REQUESTED_WAIT, now) && now < notice.not_before
}

/// Whether a notice's last attempt is too recent for a retry. That attempt may still be running in another clone.
fn is_backing_off(notice: &Notice, notifier: &Notifier, now: Instant) -> bool {
    let wait = longest_send(notifier).max(BACKOFF.backoff(notice.attempts, LONGEST_BACKOFF));
    notice
        .last_attempts
        .into_iter()
        .any(|at| is_within(at, Span::ZERO, now) && now < at + wait)
}

/// The longest that sending one message can take.
fn longest_send(notifier: &Notifier) -> Span {
    // A POST may be tried twice, with a short pause between.
    let post = notifier.timeout + notifier.timeout + Span::seconds(5);
    match notifier.service {
        // A comment on a ticket that is gone is followed by a new ticket.
        Service::Board { .. } => post + post,
        // An update may resolve the alert before it triggers it.
        Service::PagerDuty { .. } => post + post,
        // The sender looks for the Deployment, creates it, and gives it a status.
        Service::GitHub { .. } => notifier.timeout + post + post,
        _ => post,
    }
}

/// Whether `time` is at most `ahead` after now, allowing for clock skew. A later time came from a wrong clock, and must
/// not delay a notice.
fn is_within(time: Instant, ahead: Span, now: Instant) -> bool {
    time <= now + ahead + SKEW
}

/// Whether to give up on a notice that has failed `attempts` times. A notice is never given up while its incident is
/// open. `is_rejected` says that the service would give the same answer to a retry.
pub fn gives_up(state: &State, notice: &Notice, attempts: u32, is_rejected: bool) -> bool {
    let is_open = state
        .incidents
        .open()
        .any(|incident| incident.id == notice.thread());
    let most = if is_rejected {
        BLOCKING_ATTEMPTS
    } else {
        MOST_ATTEMPTS
    };
    !is_open && attempts >= most
}
