//! Sending what each notifier is owed, and recording that it was sent.

use std::time::Duration;

use crate::config::{Config, Notifier};
use crate::error::Result;
use crate::journal::LockFile;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Body, NoticeChange, NoticeEvent, NotifierName, RecordId};
use crate::notify::{self, Failure};
use crate::ops::Workspace;
use crate::policy::Effective;
use crate::rules::notices;
use crate::state::Notice;
use crate::time::Span;

/// Whoever holds the lock for longer will also send what this check has added.
const PATIENCE: Duration = Duration::from_secs(30);

/// Sends what is due, and returns a warning for each thing that went wrong.
pub(super) fn deliver(workspace: &Workspace, config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Err(error) = deliver_recorded(workspace, config, &mut warnings) {
        warnings.push(format!(
            "cannot record a notice, so it may be sent again: {error}"
        ));
        deliver_unrecorded(workspace, |_, _| Ok(()));
    }
    warnings
        .iter()
        .for_each(|warning| workspace.warn(warning.clone()));
    warnings
}

fn deliver_recorded(
    workspace: &Workspace,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut lock = None;
    for (name, notifier) in config.hearers() {
        let mut courier = Courier {
            workspace,
            name,
            notifier,
            told: Vec::new(),
        };
        if !courier.has_work()? {
            continue;
        }
        if let Some(cause) = notify::unusable(notifier) {
            // No attempt is spent: the notice waits until this is mended.
            warnings.push(format!("cannot notify {name}: {cause}"));
            continue;
        }
        if lock.is_none() {
            lock = workspace.journal.try_lock(&LockFile::notices(), PATIENCE)?;
        }
        if lock.is_none() {
            break;
        }
        while courier.has_work()? && courier.send_next(warnings)? {}
    }
    Ok(())
}

/// Sends what would be owed after `prepare`, for a check that cannot write. Nothing remembers that
/// it was sent, so each such check sends it again.
pub(super) fn deliver_unrecorded(
    workspace: &Workspace,
    prepare: impl FnOnce(&mut Transaction, &Effective) -> Result<()>,
) {
    // If the decision itself fails there is nothing to send, and the check reports why.
    let _ = workspace.rehearse(|transaction, policy| {
        prepare(transaction, policy)?;
        for (name, notifier) in policy.rules().hearers() {
            let mut courier = Courier {
                workspace,
                name,
                notifier,
                told: Vec::new(),
            };
            while let Some(notice) = claim(transaction, name, notifier, &courier.told)? {
                let result = courier.send(&notice);
                record(transaction, name, &notice, &result)?;
                if let Err(failure) = result {
                    workspace.warn(format!("cannot notify {name}: {}", failure.cause));
                }
            }
        }
        Ok(())
    });
}

/// Tells each heartbeat that a check has completed, and returns a warning for each that did not hear.
pub(super) fn heartbeats(workspace: &Workspace, config: &Config) -> Vec<String> {
    let beat = |(name, notifier)| {
        Some(format!(
            "cannot reach the heartbeat {name}: {}",
            notify::beat(notifier).err()?.cause
        ))
    };
    config
        .notifiers
        .iter()
        .filter_map(beat)
        .inspect(|warning| workspace.warn(warning.clone()))
        .collect()
}

/// Claims the next notice that is due, by recording an attempt to send it.
pub(in crate::ops) fn claim(
    transaction: &mut Transaction,
    name: &NotifierName,
    notifier: &Notifier,
    told: &[RecordId],
) -> Result<Option<Notice>> {
    let due = notices::due(transaction.state()?, name, notifier, told, transaction.now);
    if let Some(notice) = &due {
        transaction.add(Body::Notice(change(name, notice, NoticeEvent::Attempted)))?;
    }
    Ok(due)
}

/// Adds what there is to say of how an attempt went. Returns whether the notice is still owed.
pub(in crate::ops) fn record(
    transaction: &mut Transaction,
    name: &NotifierName,
    notice: &Notice,
    result: &Result<Option<String>, Failure>,
) -> Result<bool> {
    let (state, now) = (transaction.known_state(), transaction.now);
    let change = match result {
        Ok(ticket) => NoticeChange {
            ticket: ticket.clone(),
            ..change(name, notice, NoticeEvent::Delivered)
        },
        Err(failure)
            if notices::gives_up(state, notice, notice.attempts + 1, failure.permanent) =>
        {
            change(name, notice, NoticeEvent::Abandoned)
        }
        Err(Failure {
            retry_after: Some(wait),
            ..
        }) => NoticeChange {
            available_at: Some(now + Span::from(*wait).min(notices::LONGEST_REQUESTED_WAIT)),
            ..change(name, notice, NoticeEvent::Attempted)
        },
        Err(_) => return Ok(true),
    };
    let is_owed = change.event == NoticeEvent::Attempted;
    transaction.add(Body::Notice(change))?;
    Ok(is_owed)
}

fn change(name: &NotifierName, notice: &Notice, event: NoticeEvent) -> NoticeChange {
    NoticeChange {
        notifier: name.clone(),
        notice: notice.id.clone(),
        event,
        ticket: None,
        available_at: None,
    }
}

/// One check's dealings with one notifier.
struct Courier<'a> {
    workspace: &'a Workspace,
    name: &'a NotifierName,
    notifier: &'a Notifier,
    /// The incidents that it has sent a notice about.
    told: Vec<RecordId>,
}

impl Courier<'_> {
    /// Looks at this clone's copy, so that a check with nothing to send asks the remote only once.
    fn has_work(&self) -> Result<bool> {
        let snapshot = self.workspace.read(Consistency::Local)?;
        Ok(notices::due(
            snapshot.state()?,
            self.name,
            self.notifier,
            &self.told,
            snapshot.now,
        )
        .is_some())
    }

    /// Claims, sends and records one notice. Returns whether it is worth looking for another.
    fn send_next(&mut self, warnings: &mut Vec<String>) -> Result<bool> {
        let (workspace, name) = (self.workspace, self.name);
        let claim = |transaction: &mut Transaction, _: &Effective| {
            claim(transaction, name, self.notifier, &self.told)
        };
        let Some(notice) = workspace.transact(Consistency::Exclusive(Fallback::Always), claim)?
        else {
            return Ok(false);
        };
        let has_tried_before = self.told.contains(&notice.incident.id);
        let result = self.send(&notice);
        let is_owed = workspace.transact(Consistency::Shared, |transaction, _| {
            record(transaction, name, &notice, &result)
        })?;
        if let Err(Failure { cause, .. }) = result {
            let next = match is_owed {
                true => "a later check will try again".into(),
                false => format!("giving up after {} attempts", notice.attempts + 1),
            };
            warnings.push(format!(
                "cannot notify {name} of {} ({}): {cause}; {next}",
                notice.incident.subject, notice.kind
            ));
        }
        // However slowly a notifier fails, a check must end.
        Ok(!(is_owed && has_tried_before))
    }

    fn send(&mut self, notice: &Notice) -> Result<Option<String>, Failure> {
        if !self.told.is_empty() {
            notify::keep_pace(self.notifier);
        }
        self.told.push(notice.incident.id);
        notify::send(
            self.notifier,
            notify::Letter {
                notice,
                repository: &self.workspace.name(),
            },
            &self.workspace.config_root(),
        )
    }
}
