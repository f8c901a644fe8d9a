//! Each notifier's queue of undelivered notices.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use super::{Incident, Incidents};
use crate::model::{
    ChannelName, IncidentEvent, NoticeBatch, NoticeChange, NoticeEvent, NoticeId, NotifierName,
    Receipt, Record, RecordId, Subject,
};
use crate::time::{Instant, Span};

/// The most deploy announcements that are queued for one notifier, which bounds the queue of one that never answers.
const MOST_DEPLOYS: usize = 50;

/// How long a batch whose sender never ended it is remembered. Its claim has run out long before.
const BATCH_MEMORY: Span = Span::days(1);

/// Each notifier's undelivered notices, and what the notifier has been told about open incidents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outboxes(BTreeMap<NotifierName, Outbox>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Outbox {
    owed: Vec<Notice>,
    /// The open incidents that the notifier receives updates about, by id.
    following: BTreeMap<RecordId, Following>,
    /// When each batch that has not ended began, by its record's id.
    batches: BTreeMap<RecordId, Instant>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Following {
    last_told: Instant,
    reminders: u32,
    ticket: Option<String>,
    /// Whether someone has acknowledged the incident since it was opened or last updated.
    is_acknowledged: bool,
    /// The record of that acknowledgement, until there has been an attempt to pass it on.
    untold_acknowledgement: Option<RecordId>,
}

/// What a notice is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// An incident, as it was when the notice was created.
    Incident(Box<Incident>),
    Deploy(Box<AnnouncedDeploy>),
}

/// The details of a successful deploy or rollback that a notice announces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AnnouncedDeploy {
    pub receipt: RecordId,
    pub at: Instant,
    pub channel: ChannelName,
    pub targets: Vec<String>,
    pub commit: Option<String>,
    pub by: String,
    pub message: Option<String>,
    /// The id and subject of each commit that the deploy added or the rollback removed.
    pub commits: Vec<String>,
    /// The id and subject of each live commit that a deploy which is no rollback took away.
    pub removed: Vec<String>,
}

/// One message about an incident or a deploy, for one notifier.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The id of the record that the notice reports; for a reminder, `<incident id>.<number>`.
    pub id: NoticeId,
    pub kind: NoticeKind,
    pub topic: Topic,
    pub ticket: Option<String>,
    /// Whether this update ends an acknowledgement that the notifier may have been told of.
    pub ends_acknowledgement: bool,
    pub attempts: u32,
    /// The date of the attempt that was recorded last, and the latest date of any attempt. They differ after an
    /// offline clone's old attempt has been synced, or after an attempt under a clock that is ahead.
    pub last_attempts: [Instant; 2],
    /// The earliest time for a retry, as requested by the notifier's service.
    pub not_before: Instant,
}

/// The kind of event that a notice reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Opened,
    Updated,
    Reminder,
    Acknowledged,
    Resolved,
    Deployed,
    RolledBack,
}

impl Notice {
    /// Creates a notice about an incident, with no delivery attempts yet.
    pub fn new(id: String, kind: NoticeKind, incident: &Incident, ticket: Option<String>) -> Self {
        Self {
            ticket,
            ..Self::about(id, kind, Topic::Incident(Box::new(incident.clone())))
        }
    }

    /// The id that groups related notices: the id of the incident, or of the deploy's receipt.
    pub fn thread(&self) -> RecordId {
        match &self.topic {
            Topic::Incident(incident) => incident.id,
            Topic::Deploy(deploy) => deploy.receipt,
        }
    }

    /// The channel, queue or other subject that the notice is about.
    pub fn subject(&self) -> Subject {
        match &self.topic {
            Topic::Incident(incident) => incident.subject.clone(),
            Topic::Deploy(deploy) => Subject::Channel(deploy.channel.clone()),
        }
    }

    /// Whether the notice announces a deploy.
    pub fn is_deploy(&self) -> bool {
        matches!(self.topic, Topic::Deploy(_))
    }

    fn about(id: String, kind: NoticeKind, topic: Topic) -> Self {
        let never = Instant::default();
        Self {
            id: id.into(),
            kind,
            topic,
            ticket: None,
            ends_acknowledgement: false,
            attempts: 0,
            last_attempts: [never; 2],
            not_before: never,
        }
    }
}

impl Outboxes {
    /// The notices that have not been delivered or given up, oldest first.
    pub fn owed(&self, notifier: &NotifierName) -> &[Notice] {
        self.0.get(notifier).map_or(&[], |outbox| &outbox.owed)
    }

    /// The next notice that may be sent about an open incident although no record has queued it. A notifier that does
    /// not follow the incident yet gets the opening notice. Any other gets a reminder, which is returned with the time
    /// when that notifier was last told about the incident.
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

    /// The notice that passes on the acknowledgement of an open incident. Like a reminder, it joins the queue only with
    /// its first attempt, because only the config says which notifiers want one.
    pub fn acknowledgement(&self, notifier: &NotifierName, incident: &Incident) -> Option<Notice> {
        let following = self.0.get(notifier)?.following.get(&incident.id)?;
        let id = following.untold_acknowledgement?.to_string();
        Some(Notice::new(id, NoticeKind::Acknowledged, incident, None))
    }

    /// When each of the notifier's unfinished batches began.
    pub fn batches(&self, notifier: &NotifierName) -> impl Iterator<Item = Instant> {
        self.0
            .get(notifier)
            .into_iter()
            .flat_map(|outbox| outbox.batches.values().copied())
    }

    /// Whether at least one notifier has been told the current state of an open incident.
    pub fn has_told_anyone(&self, incident: &Incident) -> bool {
        let is_news = |notice: &Notice| {
            notice.thread() == incident.id
                && matches!(notice.kind, NoticeKind::Opened | NoticeKind::Updated)
        };
        self.0.values().any(|outbox| {
            outbox.following.contains_key(&incident.id) && !outbox.owed.iter().any(is_news)
        })
    }

    pub(super) fn announce_deploy(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        channel: &ChannelName,
    ) {
        let Some(announcement) = &receipt.notes.announce else {
            return;
        };
        let deploy = AnnouncedDeploy {
            receipt: record.id,
            at: record.at,
            channel: channel.clone(),
            targets: receipt
                .target_names()
                .into_iter()
                .map(String::from)
                .collect(),
            commit: receipt.origin.commit.clone(),
            by: announcement.by.clone(),
            message: receipt.notes.message.clone(),
            commits: announcement.commits.clone(),
            removed: announcement.removed.clone(),
        };
        let kind = if receipt.is_step_back() {
            NoticeKind::RolledBack
        } else {
            NoticeKind::Deployed
        };
        for notifier in &announcement.notifiers {
            let owed = &mut self.0.entry(notifier.clone()).or_default().owed;
            owed.push(Notice::about(
                record.id.to_string(),
                kind,
                Topic::Deploy(Box::new(deploy.clone())),
            ));
            let surplus = owed
                .iter()
                .filter(|notice| notice.is_deploy())
                .count()
                .saturating_sub(MOST_DEPLOYS);
            owed.extract_if(.., |notice| notice.is_deploy())
                .take(surplus)
                .for_each(drop);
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
            IncidentEvent::Acknowledged | IncidentEvent::Recovering | IncidentEvent::Relapsed => {
                None
            }
        };
        for outbox in self.0.values_mut() {
            let Some(following) = outbox.following.get_mut(&incident.id) else {
                continue;
            };
            let ends_acknowledgement = event == IncidentEvent::Updated
                && following.is_acknowledged
                && following.untold_acknowledgement.is_none();
            if event == IncidentEvent::Acknowledged && !following.is_acknowledged {
                following.is_acknowledged = true;
                following.untold_acknowledgement = Some(record.id);
            } else if event == IncidentEvent::Updated {
                // An acknowledgement that arrived now would silence trouble that its writer had not seen.
                following.is_acknowledged = false;
                following.untold_acknowledgement = None;
                outbox.owed.retain(|notice| {
                    notice.kind != NoticeKind::Acknowledged || notice.thread() != incident.id
                });
            }
            // Any new event in the incident makes an undelivered reminder obsolete.
            outbox.owed.retain(|notice| {
                notice.kind != NoticeKind::Reminder || notice.thread() != incident.id
            });
            outbox.owed.extend(kind.map(|kind| Notice {
                ends_acknowledgement,
                ..Notice::new(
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
        // A notifier that first hears of the incident when it is updated gets an opening notice, not an update.
        if !matches!(event, IncidentEvent::Opened | IncidentEvent::Updated) {
            return;
        }
        for notifier in notifiers {
            let outbox = self.0.entry(notifier.clone()).or_default();
            if let Entry::Vacant(unfollowed) = outbox.following.entry(incident.id) {
                unfollowed.insert(Following::default());
                outbox.owed.push(Notice::new(
                    incident.id.to_string(),
                    NoticeKind::Opened,
                    incident,
                    None,
                ));
            }
        }
    }

    pub(super) fn apply_batch(&mut self, record: &Record, batch: &NoticeBatch) {
        let batches = &mut self.0.entry(batch.notifier.clone()).or_default().batches;
        match batch.ends {
            Some(begun) => batches.retain(|id, _| *id != begun),
            None => {
                batches.retain(|_, began| record.at < *began + BATCH_MEMORY);
                batches.insert(record.id, record.at);
            }
        }
    }

    pub(super) fn apply(&mut self, record: &Record, change: &NoticeChange, incidents: &Incidents) {
        // No record queues a reminder, an acknowledgement or a late opening, so the first attempt to send one does.
        let begun = incidents
            .open()
            .flat_map(|incident| {
                [
                    Some(self.unprompted(&change.notifier, incident).0),
                    self.acknowledgement(&change.notifier, incident),
                ]
            })
            .flatten()
            .find(|notice| notice.id == change.notice);
        let outbox = self.0.entry(change.notifier.clone()).or_default();
        if let Some(notice) = begun {
            let following = outbox.following.entry(notice.thread()).or_default();
            match notice.kind {
                NoticeKind::Reminder => following.reminders += 1,
                NoticeKind::Acknowledged => following.untold_acknowledgement = None,
                _ => {}
            }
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
                notice.last_attempts = [record.at, record.at.max(notice.last_attempts[1])];
                notice.not_before = Instant::default();
            }
            (NoticeEvent::Delivered | NoticeEvent::Abandoned, _) => {
                let done = outbox.owed.remove(index);
                let ticket = change.ticket.clone().or(done.ticket.clone());
                for later in outbox
                    .owed
                    .iter_mut()
                    .filter(|later| later.thread() == done.thread())
                {
                    later.ticket.clone_from(&ticket);
                }
                if let Some(following) = outbox.following.get_mut(&done.thread()) {
                    following.last_told = record.at;
                    following.ticket = ticket;
                }
            }
        }
    }
}
