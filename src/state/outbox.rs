//! The notices that each notifier is owed, in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Incident, Incidents};
use crate::model::{
    IncidentEvent, NoticeChange, NoticeEvent, NoticeId, NotifierName, Record, RecordId,
};
use crate::time::Instant;

/// What each notifier has been told, and what it is still owed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outboxes(BTreeMap<NotifierName, Outbox>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Outbox {
    owed: Vec<Notice>,
    /// The open incidents that this notifier is in on.
    following: BTreeMap<RecordId, Following>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Following {
    last_told: Instant,
    reminders: u32,
    ticket: Option<String>,
}

/// One message about an incident, for one notifier.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The id of the record that it tells of; for a reminder, `<incident id>.<number>`.
    pub id: NoticeId,
    pub kind: NoticeKind,
    /// As it stood at the time.
    pub incident: Incident,
    pub ticket: Option<String>,
    pub attempts: u32,
    pub last_attempt: Instant,
    /// When the service asked to be tried again.
    pub not_before: Instant,
}

/// What a notice has to say.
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
    /// A notice that has not been tried yet.
    pub fn new(id: String, kind: NoticeKind, incident: &Incident, ticket: Option<String>) -> Self {
        let never = Instant::default();
        Self {
            id: id.into(),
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
    /// The notices that have not been delivered or given up, oldest first.
    pub fn owed(&self, notifier: &NotifierName) -> &[Notice] {
        self.0.get(notifier).map_or(&[], |outbox| &outbox.owed)
    }

    /// The notice that no record has called for but that may be sent next about an open incident:
    /// its opening, to a notifier that is new, or a reminder, with the time of the last word on it.
    pub fn unprompted(
        &self,
        notifier: &NotifierName,
        incident: &Incident,
    ) -> (Notice, Option<Instant>) {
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
        notifiers: &[NotifierName],
    ) {
        let kind = match event {
            IncidentEvent::Opened => Some(NoticeKind::Opened),
            IncidentEvent::Updated => Some(NoticeKind::Updated),
            IncidentEvent::Resolved => Some(NoticeKind::Resolved),
            IncidentEvent::Acknowledged => None,
        };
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
        // To a notifier that hears of it only now that it has worsened, this is its opening.
        for notifier in notifiers
            .iter()
            .filter(|_| matches!(event, IncidentEvent::Opened | IncidentEvent::Updated))
        {
            let outbox = self.0.entry(notifier.clone()).or_default();
            outbox.following.entry(incident.id).or_insert_with(|| {
                outbox.owed.push(Notice::new(
                    incident.id.to_string(),
                    NoticeKind::Opened,
                    incident,
                    None,
                ));
                Following::default()
            });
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
                notice.attempts += 1;
                (notice.last_attempt, notice.not_before) = (record.at, Instant::default());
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
