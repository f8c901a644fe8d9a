//! The notices that each notifier is owed, in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Incident, Incidents};
use crate::model::record::{Id, IncidentEvent, NoticeChange, NoticeEvent, Record};
use crate::time::Instant;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outboxes(BTreeMap<String, Outbox>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Outbox {
    owed: Vec<Notice>,
    /// The open incidents that this notifier is in on.
    following: BTreeMap<Id, Following>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Following {
    last_told: Instant,
    reminders: u32,
    ticket: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The id of the record that it tells of; for a reminder, `<incident id>.<number>`.
    pub id: String,
    pub kind: NoticeKind,
    /// As it stood at the time.
    pub incident: Incident,
    pub ticket: Option<String>,
    pub attempts: u32,
    pub last_attempt: Instant,
    /// When the service asked to be tried again.
    pub not_before: Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Opened,
    Updated,
    Reminder,
    Resolved,
}

impl Notice {
    pub fn new(id: String, kind: NoticeKind, incident: &Incident, ticket: Option<String>) -> Self {
        let never = Instant::default();
        Self {
            id,
            kind,
            incident: incident.clone(),
            ticket,
            attempts: 0,
            last_attempt: never,
            not_before: never,
        }
    }
}

impl Outboxes {
    pub fn owed(&self, notifier: &str) -> &[Notice] {
        self.0.get(notifier).map_or(&[], |outbox| &outbox.owed)
    }

    /// The notice that no record has called for but that may be sent next about an open incident:
    /// its opening, to a notifier that is new, or a reminder, with the time of the last word on it.
    pub fn unprompted(&self, notifier: &str, incident: &Incident) -> (Notice, Option<Instant>) {
        match self
            .0
            .get(notifier)
            .and_then(|outbox| outbox.following.get(&incident.id))
        {
            None => (
                Notice::new(incident.id.to_string(), NoticeKind::Opened, incident, None),
                None,
            ),
            Some(following) => {
                let id = format!("{}.{}", incident.id, following.reminders + 1);
                (
                    Notice::new(id, NoticeKind::Reminder, incident, following.ticket.clone()),
                    Some(following.last_told),
                )
            }
        }
    }

    pub(super) fn announce(
        &mut self,
        record: &Record,
        event: IncidentEvent,
        incident: &Incident,
        notifiers: &[String],
    ) {
        let kind = match event {
            IncidentEvent::Opened => Some(NoticeKind::Opened),
            IncidentEvent::Updated => Some(NoticeKind::Updated),
            IncidentEvent::Resolved => Some(NoticeKind::Resolved),
            IncidentEvent::Acknowledged => None,
        };
        for notifier in notifiers.iter().filter(|_| event == IncidentEvent::Opened) {
            self.0
                .entry(notifier.clone())
                .or_default()
                .following
                .insert(incident.id, Following::default());
        }
        for outbox in self.0.values_mut() {
            let Some(following) = outbox.following.get(&incident.id) else {
                continue;
            };
            // Any news makes an undelivered reminder moot.
            outbox.owed.retain(|notice| {
                notice.kind != NoticeKind::Reminder || notice.incident.id != incident.id
            });
            outbox.owed.extend(kind.map(|kind| {
                Notice::new(
                    record.id.to_string(),
                    kind,
                    incident,
                    following.ticket.clone(),
                )
            }));
            if event == IncidentEvent::Resolved {
                outbox.following.remove(&incident.id);
            }
        }
    }

    pub(super) fn apply(&mut self, record: &Record, change: &NoticeChange, incidents: &Incidents) {
        let mut unprompted = incidents
            .open()
            .map(|incident| self.unprompted(&change.notifier, incident).0);
        let begun = unprompted.find(|notice| notice.id == change.notice);
        drop(unprompted);
        let outbox = self.0.entry(change.notifier.clone()).or_default();
        if let Some(notice) = begun {
            outbox
                .following
                .entry(notice.incident.id)
                .or_default()
                .reminders += u32::from(notice.kind == NoticeKind::Reminder);
            outbox.owed.push(notice);
        }
        let Some(index) = outbox
            .owed
            .iter()
            .position(|notice| notice.id == change.notice)
        else {
            return;
        };
        let notice = &mut outbox.owed[index];
        match (change.event, change.available_at) {
            (NoticeEvent::Attempted, Some(at)) => notice.not_before = at,
            (NoticeEvent::Attempted, None) => {
                (notice.attempts, notice.last_attempt) = (notice.attempts + 1, record.at)
            }
            (NoticeEvent::Delivered | NoticeEvent::Abandoned, _) => {
                let done = outbox.owed.remove(index);
                let ticket = change.ticket.clone().or(done.ticket);
                for later in outbox
                    .owed
                    .iter_mut()
                    .filter(|later| later.incident.id == done.incident.id)
                {
                    later.ticket.clone_from(&ticket);
                }
                if let Some(following) = outbox.following.get_mut(&done.incident.id) {
                    (following.last_told, following.ticket) = (record.at, ticket);
                }
            }
        }
    }
}
