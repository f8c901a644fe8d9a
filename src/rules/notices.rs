//! Which notice a notifier is to be sent next, and when to give up on one.

use crate::config::Notifier;
use crate::model::{NotifierName, RecordId, Subject};
use crate::state::{Incident, Notice, SKEW, State};
use crate::time::{Instant, Span};

const BACKOFF: Span = Span::minutes(1);
const LONGEST_BACKOFF: Span = Span::hours(1);
/// The longest that a service may ask to be left alone.
pub const LONGEST_REQUESTED_WAIT: Span = Span::days(1);
/// After this many attempts, a notice holds up only the later ones about its own incident.
const PATIENCE: u32 = 3;
const MOST_ATTEMPTS: u32 = 10;

/// The notice to send now, if any. `told` lists the incidents that this check has sent a notice
/// about: however short the time between reminders, a check must end.
pub fn due(
    state: &State,
    name: &NotifierName,
    notifier: &Notifier,
    told: &[RecordId],
    now: Instant,
) -> Option<Notice> {
    let is_active = |subject: &Subject| state.pause_at(subject, now).is_none();
    let mut waiting = Vec::new();
    for notice in state.outboxes.owed(name) {
        if !is_active(&notice.incident.subject) || waiting.contains(&notice.incident.id) {
            continue;
        }
        let asked_to_wait =
            is_within(notice.not_before, LONGEST_REQUESTED_WAIT, now) && now < notice.not_before;
        if !asked_to_wait && !is_backing_off(notice, notifier, now) {
            return Some(notice.clone());
        }
        if asked_to_wait || notice.attempts < PATIENCE {
            return None;
        }
        waiting.push(notice.incident.id);
    }

    let unprompted = |incident: &Incident| {
        let (notice, last_told) = state.outboxes.unprompted(name, incident);
        let is_reminder_due = |last: Instant| {
            let is_time = |every| now >= last + every || !is_within(last, Span::ZERO, now);
            incident.acknowledged_at.is_none()
                && !told.contains(&incident.id)
                && notifier.remind.is_some_and(is_time)
        };
        last_told.is_none_or(is_reminder_due).then_some(notice)
    };
    let open = state.incidents.open();
    open.filter(|incident| {
        is_active(&incident.subject)
            && !waiting.contains(&incident.id)
            && notifier.wants(&incident.subject, incident.level)
    })
    .find_map(unprompted)
}

/// Whether the last attempt is too recent for another. It may still be under way in another clone.
fn is_backing_off(notice: &Notice, notifier: &Notifier, now: Instant) -> bool {
    // A sender may try twice, with a short pause between.
    let under_way = notice.last_attempt + notifier.timeout + notifier.timeout + Span::seconds(5);
    let until =
        under_way.max(notice.last_attempt + BACKOFF.backoff(notice.attempts, LONGEST_BACKOFF));
    is_within(notice.last_attempt, Span::ZERO, now) && now < until
}

/// Whether a right clock could have written `time`, being at most `ahead` of now. A time beyond that
/// holds no notice back.
fn is_within(time: Instant, ahead: Span, now: Instant) -> bool {
    time <= now + ahead + SKEW
}

/// Whether to give up a notice that has failed `attempts` times. While its incident is open, it is
/// owed whatever happens. `is_rejected` says that the service would give the same answer again.
pub fn gives_up(state: &State, notice: &Notice, attempts: u32, is_rejected: bool) -> bool {
    let is_open = state
        .incidents
        .open()
        .any(|incident| incident.id == notice.incident.id);
    !is_open && attempts >= if is_rejected { PATIENCE } else { MOST_ATTEMPTS }
}
