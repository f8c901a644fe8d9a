//! Sending what each notifier is owed, and recording that it was sent.
//!
//! A single message is claimed by the record of its attempt. Several messages are claimed together by a `batch` record,
//! which keeps other clones away from the notifier. Within a batch, each attempt and result is recorded in this clone as
//! it happens, and all are pushed with the record that ends the batch.

use std::time::Duration;

use crate::config::{Config, EventKind};
use crate::error::Result;
use crate::ledger::journal::LockFile;
use crate::ledger::policy::Effective;
use crate::ledger::state::Notice;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Body, NoticeBatch, NoticeChange, NoticeEvent, NotifierName, RecordId};
use crate::notify::{self, Failure};
use crate::sys::text::count;
use crate::time::{Clock, Instant, Span};
use crate::watchdog::rules::notices::{self, Recipient};
use crate::workspace::Workspace;

/// The timeout for waiting on another command that is sending notices. A command that takes longer will also send the
/// notices that this command added.
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// Each notifier of `config` that is sent notices.
pub(crate) fn recipients(config: &Config) -> impl Iterator<Item = Recipient<'_>> {
    config.notice_receivers().map(|(name, notifier)| Recipient {
        config,
        name,
        notifier,
        only_deploys: false,
        told: Vec::new(),
    })
}

/// Sends what is due, and returns a warning for each thing that went wrong.
pub(super) fn deliver(workspace: &Workspace, config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Err(error) = deliver_recorded(workspace, recipients(config), &mut warnings) {
        warnings.push(format!(
            "cannot record a notice, so it may be sent again: {error}"
        ));
        deliver_unrecorded(workspace, |_, _| Ok(()));
    }
    for warning in &warnings {
        workspace.warn(warning.clone());
    }
    warnings
}

/// Sends the pending deploy announcements. Other notices are left to a watchdog check.
pub(crate) fn announce_deploys(workspace: &Workspace) {
    let policy = workspace.policy();
    let listeners = recipients(policy.rules())
        .filter(|it| it.notifier.events.contains(&EventKind::Deploy))
        .map(|it| Recipient {
            only_deploys: true,
            ..it
        });
    deliver_early(workspace, listeners);
}

/// Sends what is due to the notifiers that go on paging until they hear of an acknowledgement.
pub(super) fn announce_acknowledgements(workspace: &Workspace) {
    let policy = workspace.policy();
    let pagers =
        recipients(policy.rules()).filter(|it| it.notifier.service.takes_acknowledgements());
    deliver_early(workspace, pagers);
}

/// Sends to those of `recipients` that are usable here, without waiting for the next check. That check sends the rest.
fn deliver_early<'a>(workspace: &Workspace, recipients: impl Iterator<Item = Recipient<'a>>) {
    let usable = recipients.filter(|it| notify::unusable(workspace, it.notifier).is_none());
    let mut warnings = Vec::new();
    if let Err(error) = deliver_recorded(workspace, usable, &mut warnings) {
        warnings.push(error.message);
    }
    for warning in warnings {
        workspace.warn(warning);
    }
}

fn deliver_recorded<'a>(
    workspace: &Workspace,
    recipients: impl Iterator<Item = Recipient<'a>>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    // The notifier that has been tried least goes first, so that a slow one cannot use up every check's time.
    let mut recipients = Vec::from_iter(recipients);
    if recipients.len() > 1 {
        let snapshot = workspace.read(Consistency::Local)?;
        let state = snapshot.state()?;
        recipients.sort_by_cached_key(|it| {
            it.next(state, snapshot.now)
                .first()
                .map(|notice| notice.attempts)
        });
    }
    // The lock is taken only once there is something to send.
    let mut lock = None;
    for mut recipient in recipients {
        if !has_work(workspace, &recipient)? {
            continue;
        }
        if let Some(cause) = notify::unusable(workspace, recipient.notifier) {
            // An unusable notifier uses up no attempt: the notice waits until the notifier is fixed.
            warnings.push(format!("cannot notify {}: {cause}", recipient.name));
            continue;
        }
        if lock.is_none() {
            lock = workspace
                .journal
                .try_lock(&LockFile::notices(), LOCK_WAIT)?;
        }
        if lock.is_none() {
            break;
        }
        while has_work(workspace, &recipient)? && take_turn(workspace, &mut recipient, warnings)? {}
    }
    Ok(())
}

/// Sends the notices that would be pending after `prepare`, for a check that cannot write to the journal. The delivery
/// is not recorded, so each such check sends them again.
pub(super) fn deliver_unrecorded(
    workspace: &Workspace,
    prepare: impl FnOnce(&mut Transaction, &Effective) -> Result<()>,
) {
    // If the decision itself fails there is nothing to send, and the check reports why.
    let _ = workspace.rehearse(|transaction, policy| {
        prepare(transaction, policy)?;
        for mut recipient in recipients(policy.rules()) {
            while let notices @ [_, ..] = &claim(transaction, &recipient)?[..] {
                let result = send(workspace, &mut recipient, notices);
                record(transaction, recipient.name, notices, &result)?;
                if let Err(failure) = result {
                    workspace.warn(format!(
                        "cannot notify {}: {}",
                        recipient.name, failure.cause
                    ));
                }
            }
        }
        Ok(())
    });
}

/// Pings each heartbeat to report a completed check, and returns a warning for each failed ping.
pub(super) fn heartbeats(workspace: &Workspace, config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, notifier) in &config.notifiers {
        if let Err(failure) = notify::beat(notifier) {
            let warning = format!("cannot reach the heartbeat {name}: {}", failure.cause);
            workspace.warn(warning.clone());
            warnings.push(warning);
        }
    }
    warnings
}

/// Claims the notices of the next message, by recording an attempt to send each.
pub(crate) fn claim(
    transaction: &mut Transaction,
    recipient: &Recipient<'_>,
) -> Result<Vec<Notice>> {
    claim_due_at(transaction, recipient, transaction.now)
}

fn claim_due_at(
    transaction: &mut Transaction,
    recipient: &Recipient<'_>,
    at: Instant,
) -> Result<Vec<Notice>> {
    let due = recipient.next(transaction.state()?, at);
    for notice in &due {
        transaction.add(Body::Notice(change(
            recipient.name,
            notice,
            NoticeEvent::Attempted,
        )))?;
    }
    Ok(due)
}

/// Records the result of an attempt to send `notices`. Returns whether any of them is still pending.
pub(crate) fn record(
    transaction: &mut Transaction,
    name: &NotifierName,
    notices: &[Notice],
    result: &Result<Option<String>, Failure>,
) -> Result<bool> {
    let mut is_owed = false;
    for notice in notices {
        let change = match result {
            Ok(ticket) => NoticeChange {
                ticket: ticket.clone(),
                ..change(name, notice, NoticeEvent::Delivered)
            },
            Err(failure)
                if notices::gives_up(
                    transaction.known_state(),
                    notice,
                    notice.attempts + 1,
                    failure.permanent,
                ) =>
            {
                change(name, notice, NoticeEvent::Abandoned)
            }
            Err(failure) => {
                is_owed = true;
                // The claim has recorded the attempt already, so only a wait that the service asks for is news.
                let Some(wait) = failure.retry_after else {
                    continue;
                };
                let available_at =
                    transaction.now + Span::from(wait).min(notices::LONGEST_REQUESTED_WAIT);
                NoticeChange {
                    available_at: Some(available_at),
                    ..change(name, notice, NoticeEvent::Attempted)
                }
            }
        };
        transaction.add(Body::Notice(change))?;
    }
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

/// Whether `recipient` has notices due. Only this clone's copy is read, so that a check with nothing to send contacts
/// the remote only once.
fn has_work(workspace: &Workspace, recipient: &Recipient<'_>) -> Result<bool> {
    let snapshot = workspace.read(Consistency::Local)?;
    Ok(!recipient.next(snapshot.state()?, snapshot.now).is_empty())
}

/// What a sender has claimed on the remote.
struct Turn {
    /// The notices of the first message.
    first: Vec<Notice>,
    /// The record that began a batch, if more messages are due.
    batch: Option<RecordId>,
    at: Instant,
    /// The reading of the steady clock at `at`.
    began: Duration,
}

/// Claims, sends and records one message, or one batch. Returns whether it is worth looking for more.
fn take_turn(
    workspace: &Workspace,
    recipient: &mut Recipient<'_>,
    warnings: &mut Vec<String>,
) -> Result<bool> {
    let turn = workspace.transact(
        Consistency::Exclusive(Fallback::Always),
        |transaction, _| claim_turn(workspace, transaction, recipient),
    )?;
    let Some(Turn {
        first,
        batch,
        at,
        began,
    }) = turn
    else {
        return Ok(false);
    };
    if batch.is_none() {
        return send_claimed(workspace, recipient, &first, Consistency::Shared, warnings);
    }

    let mut goes_on = send_claimed(workspace, recipient, &first, Consistency::Local, warnings)?;
    while goes_on && Span::from(workspace.clock.elapsed() - began) < notices::BATCH_TIME {
        // Only what was due at the claim is sent. A notice that has come due since may have been sent by another clone.
        let next = workspace.transact(Consistency::Local, |transaction, _| {
            claim_due_at(transaction, recipient, at)
        })?;
        if next.is_empty() {
            break;
        }
        goes_on = send_claimed(workspace, recipient, &next, Consistency::Local, warnings)?;
    }
    workspace.transact(Consistency::Shared, |transaction, _| {
        transaction.add(Body::Batch(NoticeBatch {
            notifier: recipient.name.clone(),
            ends: batch,
        }))
    })?;
    Ok(goes_on)
}

fn claim_turn(
    workspace: &Workspace,
    transaction: &mut Transaction,
    recipient: &Recipient<'_>,
) -> Result<Option<Turn>> {
    let at = transaction.now;
    let began = workspace.clock.elapsed();
    if recipient.is_taken(transaction.state()?, at) {
        return Ok(None);
    }
    let mut batch = None;
    if recipient.needs_batch(transaction.state()?, at) {
        let start = NoticeBatch {
            notifier: recipient.name.clone(),
            ends: None,
        };
        batch = Some(transaction.add(Body::Batch(start))?.record.id);
    }
    let first = claim(transaction, recipient)?;
    Ok((!first.is_empty()).then_some(Turn {
        first,
        batch,
        at,
        began,
    }))
}

/// Sends one message, and records the result. Returns whether it is worth sending another.
fn send_claimed(
    workspace: &Workspace,
    recipient: &mut Recipient<'_>,
    notices: &[Notice],
    consistency: Consistency,
    warnings: &mut Vec<String>,
) -> Result<bool> {
    let name = recipient.name;
    let first = &notices[0];
    let has_tried_before = recipient.told.contains(&first.thread());
    let result = send(workspace, recipient, notices);
    let is_owed = workspace.transact(consistency, |transaction, _| {
        record(transaction, name, notices, &result)
    })?;
    if let Err(Failure { cause, .. }) = result {
        let what = if notices.len() > 1 {
            count(notices.len(), "notice")
        } else {
            format!("{} ({})", first.subject(), first.kind)
        };
        let next = if is_owed {
            "a later check will try again".into()
        } else {
            format!("giving up after {} attempts", first.attempts + 1)
        };
        warnings.push(format!("cannot notify {name} of {what}: {cause}; {next}"));
    }
    // However slowly a notifier fails, a check must end.
    Ok(!(is_owed && has_tried_before))
}

fn send(
    workspace: &Workspace,
    recipient: &mut Recipient<'_>,
    notices: &[Notice],
) -> Result<Option<String>, Failure> {
    if !recipient.told.is_empty() {
        notify::keep_pace(recipient.notifier);
    }
    recipient.told.extend(notices.iter().map(Notice::thread));
    notify::send(workspace, recipient.notifier, notices)
}
