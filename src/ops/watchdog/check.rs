//! One check: judge, open and resolve incidents, and send what is owed.

use serde::Serialize;

use super::{Pulse, Watchlist, deliver};
use crate::config::{Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::journal::{Note, Storage};
use crate::ledger::Transaction;
use crate::model::{Body, IncidentEvent, Level, Reason, RecordId, Subject};
use crate::ops::{FOR_A_VERDICT, Workspace};
use crate::policy::{Condition, Effective};
use crate::rules::watching::Selection;
use crate::rules::{Health, Verdict, incidents};
use crate::time::{Instant, Span};

/// What to check.
#[derive(Default, Clone)]
pub struct CheckRequest {
    /// The names of channels and queues; empty for everything.
    pub only: Vec<String>,
    /// Takes the place of each channel's own rule.
    pub max_age: Option<Span>,
    pub dry_run: bool,
}

/// What a check found and did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub status: Health,
    pub checked_at: Instant,
    pub opened: Vec<RecordId>,
    pub updated: Vec<RecordId>,
    pub resolved: Vec<RecordId>,
    pub checks: Vec<Verdict>,
    /// What was wrong with the config, the sync or the notifiers.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub events: Vec<IncidentNews>,
}

/// One thing that a check did to an incident, or would have done.
pub struct IncidentNews {
    pub subject: Subject,
    pub event: IncidentEvent,
    pub incident: RecordId,
}

/// Judges, keeps the incidents in step, and sends what the notifiers are owed.
pub fn check(workspace: &Workspace, request: &CheckRequest) -> Result<Checked> {
    if let Condition::Broken(error) = workspace.policy().condition() {
        if !request.dry_run {
            tell_of_broken_config(workspace);
        }
        return Err(error.clone());
    }
    let selection = Selection {
        only: &request.only,
        max_age: request.max_age,
    };
    let mut watchlist = Watchlist::load(workspace, selection)?;
    let decide = |transaction: &mut Transaction, policy: &Effective| {
        if request.max_age.is_some() && !request.dry_run {
            policy
                .forbid_under_seal("--max-age")
                .map_err(|error| error.hint("add --dry-run"))?;
        }
        let verdicts = watchlist.judge(transaction, policy)?;
        apply(
            transaction,
            policy.rules(),
            verdicts,
            selection.is_full() && policy.breach.is_none(),
        )
    };

    let (mut checked, undelivered) = if request.dry_run {
        (workspace.rehearse(decide)?.undone(), Vec::new())
    } else {
        let (checked, mut undelivered) = record_and_tell(workspace, decide)?;
        Pulse::record(workspace, checked.checked_at);
        workspace.journal.discard(&Note::config_told());
        undelivered.extend(deliver::heartbeats(workspace, workspace.policy().rules()));
        (checked, undelivered)
    };
    checked.warnings = [workspace.doubts(), undelivered].concat();
    if !checked.warnings.is_empty() {
        checked.status = checked.status.max(Health::Warn);
    }
    Ok(checked)
}

/// Records what `decide` finds, and sends what is then owed. Returns a warning for each notice that
/// did not arrive. If the journal cannot be written, the notices are sent all the same.
fn record_and_tell(
    workspace: &Workspace,
    mut decide: impl FnMut(&mut Transaction, &Effective) -> Result<Checked>,
) -> Result<(Checked, Vec<String>)> {
    match workspace.transact(FOR_A_VERDICT, &mut decide) {
        Ok(checked) => Ok((
            checked,
            deliver::deliver(workspace, workspace.policy().rules()),
        )),
        Err(error) => {
            if workspace.ledger.has_synced() {
                deliver::deliver_unrecorded(workspace, |transaction, policy| {
                    decide(transaction, policy).map(drop)
                });
            }
            Err(error)
        }
    }
}

/// Opens an incident about the config, and tells the last good config's notifiers. The cause stays
/// out of it, since a config's text may hold secrets.
fn tell_of_broken_config(workspace: &Workspace) {
    // Without the note, a clone with a good config would resolve the incident and this one open it again, for ever.
    let has_told = workspace.journal.load(&Note::config_told()).is_some();
    let message = format!(
        "{FILE_NAME} cannot be read, so nothing is being watched; `kittyclaw watchdog check` says why"
    );
    let verdict = Verdict::of_one(Subject::Config, Reason::Unreadable, Level::Alert, message);
    let verdicts = Vec::from_iter((!has_told).then_some(verdict));
    match record_and_tell(workspace, |transaction, policy| {
        apply(transaction, policy.rules(), verdicts.clone(), false)
    }) {
        Ok(_) => workspace.journal.save(&Note::config_told(), b""),
        Err(error) => workspace.warn(Error::within(
            error,
            "cannot record that the config is broken",
        )),
    }
}

/// Adds the records that bring the incidents in line with the verdicts. Only a `full` check touches
/// a subject that has no verdict.
pub(in crate::ops) fn apply(
    transaction: &mut Transaction,
    config: &Config,
    mut checks: Vec<Verdict>,
    full: bool,
) -> Result<Checked> {
    let mut events = Vec::new();
    for change in incidents::changes(
        &checks,
        transaction.state()?,
        full,
        &config.notifiers,
        transaction.now,
    ) {
        let (subject, event) = (change.subject.clone(), change.event);
        let open = transaction
            .known_state()
            .incidents
            .get(&subject)
            .map(|incident| incident.id);
        let record = transaction.add(Body::Incident(change))?.record;
        events.push(IncidentNews {
            subject,
            event,
            incident: open.unwrap_or(record.id),
        });
    }
    for check in &mut checks {
        check.incident = transaction
            .known_state()
            .incidents
            .get(&check.subject)
            .map(|incident| incident.id);
    }
    let ids = |event| {
        events
            .iter()
            .filter(|news| news.event == event)
            .map(|news| news.incident)
            .collect()
    };
    Ok(Checked {
        status: Health::worst(&checks),
        checked_at: transaction.now,
        opened: ids(IncidentEvent::Opened),
        updated: ids(IncidentEvent::Updated),
        resolved: ids(IncidentEvent::Resolved),
        checks,
        warnings: Vec::new(),
        events,
    })
}

impl Checked {
    /// The outcome of a dry run, in which no incident has really changed.
    fn undone(mut self) -> Self {
        for check in &mut self.checks {
            if let Some(news) = self
                .events
                .iter()
                .find(|news| news.subject == check.subject)
            {
                check.incident = (news.event != IncidentEvent::Opened).then_some(news.incident);
            }
        }
        Self {
            opened: Vec::new(),
            updated: Vec::new(),
            resolved: Vec::new(),
            ..self
        }
    }
}
