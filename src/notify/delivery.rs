//! Sending what each notifier is owed, and recording that it was sent.

use std::path::Path;
use std::time::Duration;

use super::{Failure, slack, web};
use crate::config::{Config, Notifier, Service};
use crate::error::Result;
use crate::journal::Journal;
use crate::model::record::{Body, NoticeChange, NoticeEvent};
use crate::state::{Notice, NoticeKind, State};
use crate::sys::lock::Lock;
use crate::time::{Instant, Span};

const BACKOFF: Span = Span::minutes(1);
const LONGEST_WAIT: Span = Span::hours(1);
const MOST_ATTEMPTS: u32 = 10;
/// For a notice that the service itself rejects, and that is holding up the rest.
const MOST_REJECTIONS: u32 = 3;
/// Whoever holds the lock for longer will also send what this check has added.
const PATIENCE: Duration = Duration::from_secs(30);

/// The notice to send now, if any. One that is waiting to be retried holds up those behind it.
fn due(state: &State, name: &str, notifier: &Notifier, now: Instant) -> Option<Notice> {
    let active = |subject: &str| state.pause_at(subject, now).is_none();
    if let Some(first) = state
        .outboxes
        .owed(name)
        .iter()
        .find(|notice| active(&notice.incident.subject))
    {
        let retry_at = first.last_attempt + BACKOFF.backoff(first.attempts, LONGEST_WAIT);
        return (now >= retry_at.max(first.not_before)).then(|| first.clone());
    }
    state
        .incidents
        .open()
        .filter(|incident| active(&incident.subject))
        .find_map(|incident| {
            let (notice, last_told) = state.outboxes.unprompted(name, incident);
            let reminder_due = |told| {
                incident.acknowledged_at.is_none()
                    && notifier.remind.is_some_and(|every| now >= told + every)
            };
            last_told.is_none_or(reminder_due).then_some(notice)
        })
}

/// Returns a warning for each notifier that could not be reached.
pub fn deliver(journal: &Journal, config: &Config, root: &Path) -> Result<Vec<String>> {
    let notifiers: Vec<_> = config
        .notifiers
        .iter()
        .filter(|(_, notifier)| notifier.hears_incidents())
        .collect();
    if notifiers.is_empty() {
        return Ok(Vec::new());
    }
    let snapshot = journal.read()?;
    let state = snapshot.state()?;
    if notifiers
        .iter()
        .all(|(name, notifier)| due(state, name, notifier, snapshot.now).is_none())
    {
        return Ok(Vec::new());
    }
    let Some(_lock) = Lock::within(&journal.beside("notify.lock"), journal.sharing, PATIENCE)?
    else {
        return Ok(Vec::new());
    };
    let mut warnings = Vec::new();
    for (name, notifier) in notifiers {
        Courier {
            journal,
            name,
            notifier,
            root,
        }
        .drain(&mut warnings)?;
    }
    Ok(warnings)
}

/// Tells each heartbeat that a check has completed.
pub fn heartbeats(config: &Config) -> Vec<String> {
    let beat = |(name, notifier): (&String, &Notifier)| {
        let Service::Heartbeat(url) = &notifier.service else {
            return None;
        };
        let failure = web::reveal(url)
            .map_err(Failure::from)
            .and_then(|url| web::ping(&url, notifier.timeout.into()))
            .err()?;
        Some(format!(
            "cannot reach the heartbeat {name}: {}",
            failure.cause
        ))
    };
    config.notifiers.iter().filter_map(beat).collect()
}

struct Courier<'a> {
    journal: &'a Journal,
    name: &'a str,
    notifier: &'a Notifier,
    root: &'a Path,
}

impl Courier<'_> {
    fn drain(&self, warnings: &mut Vec<String>) -> Result<()> {
        let name = self.name;
        let mut sent = Vec::new();
        loop {
            let mut writer = self.journal.lock()?;
            let next = due(writer.state()?, name, self.notifier, writer.now);
            // However short the time between reminders, a check must end.
            let nags = |notice: &Notice| {
                notice.kind == NoticeKind::Reminder && sent.contains(&notice.incident.id)
            };
            let Some(notice) = next.filter(|notice| !nags(notice)) else {
                return Ok(());
            };
            if let Some(cause) = super::unusable(self.notifier) {
                // No attempt is spent: the notice waits until this is mended.
                warnings.push(format!("cannot notify {name}: {cause}"));
                return Ok(());
            }
            let change = |event| NoticeChange {
                notifier: name.into(),
                notice: notice.id.clone(),
                event,
                ticket: None,
                available_at: None,
            };
            writer.append_one(Body::Notice(change(NoticeEvent::Attempted)))?;
            drop(writer);
            if !sent.is_empty() && matches!(self.notifier.service, Service::Slack(_)) {
                std::thread::sleep(slack::PACE);
            }
            sent.push(notice.incident.id);
            let failure = match super::send(self.notifier, &notice, self.root) {
                Ok(ticket) => {
                    self.record(NoticeChange {
                        ticket,
                        ..change(NoticeEvent::Delivered)
                    })?;
                    continue;
                }
                Err(failure) => failure,
            };
            let (attempts, most) = (
                notice.attempts + 1,
                if failure.permanent {
                    MOST_REJECTIONS
                } else {
                    MOST_ATTEMPTS
                },
            );
            let what = format!(
                "cannot notify {name} of {} ({}): {}",
                notice.incident.subject, notice.kind, failure.cause
            );
            if attempts >= most {
                warnings.push(format!("{what}; giving up after {attempts} attempts"));
                self.record(change(NoticeEvent::Abandoned))?;
                continue;
            }
            warnings.push(format!("{what}; a later check will try again"));
            let Some(wait) = failure.retry_after else {
                return Ok(());
            };
            let available_at = Some(self.journal.clock.now() + Span::from(wait).min(Span::days(1)));
            return self.record(NoticeChange {
                available_at,
                ..change(NoticeEvent::Attempted)
            });
        }
    }

    fn record(&self, change: NoticeChange) -> Result<()> {
        self.journal
            .lock()?
            .append_one(Body::Notice(change))
            .map(drop)
    }
}
