//! One check: judge, open and resolve incidents, and send what is owed.

use std::borrow::Cow;

use crate::ops::seal::{self, Governing};
use serde::Serialize;

use super::{Pulse, Watchlist, deliver};
use crate::config::{Condition, Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::journal::Storage;
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, IncidentEvent, Level, Reason, RecordId, Subject};
use crate::ops::{FOR_A_VERDICT, Workspace};
use crate::rules::{Health, Verdict, incidents};
use crate::time::{Instant, Span};

/// The cache whose presence says that this clone has told of its broken config. Without it, a clone
/// with a good config would resolve the incident, and this one open it again, for ever.
const TOLD_OF_CONFIG: &str = "config-told";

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
    if let Condition::Broken(error) = &workspace.found.condition {
        if !request.dry_run {
            tell_of_broken_config(workspace);
        }
        return Err(error.clone());
    }
    let mut watchlist = Watchlist::load(workspace, &request.only, request.max_age)?;
    watchlist.is_recorded = !request.dry_run;
    let decide = |transaction: &mut Transaction| {
        let verdicts = watchlist.judge(transaction)?;
        let Governing { config, breach } = workspace.governing(transaction.state()?);
        apply(
            transaction,
            &config,
            verdicts,
            watchlist.is_full() && breach.is_none(),
        )
    };

    let (mut checked, undelivered) = if request.dry_run {
        (workspace.ledger.rehearse(decide)?.undone(), Vec::new())
    } else {
        let (checked, mut undelivered) = record_and_tell(workspace, decide)?;
        Pulse::record(workspace, checked.checked_at);
        workspace.journal.discard(TOLD_OF_CONFIG);
        undelivered.extend(deliver::heartbeats(workspace, &hearing(workspace)));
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
    decide: impl Fn(&mut Transaction) -> Result<Checked>,
) -> Result<(Checked, Vec<String>)> {
    match workspace.transact(FOR_A_VERDICT, &decide) {
        Ok(checked) => Ok((checked, deliver::deliver(workspace, &hearing(workspace)))),
        Err(error) => {
            if workspace.ledger.has_synced() {
                deliver::deliver_unrecorded(workspace, &hearing(workspace), |transaction| {
                    decide(transaction).map(drop)
                });
            }
            Err(error)
        }
    }
}

/// The config whose notifiers are to be told. Only in a clone that has met a seal can that be another than its own.
fn hearing(workspace: &Workspace) -> Cow<'_, Config> {
    let snapshot =
        seal::sealed_journal(&workspace.repo).and_then(|_| workspace.read(Consistency::Local).ok());
    snapshot.map_or(Cow::Borrowed(&workspace.found.config), |snapshot| {
        workspace.governing(snapshot.known_state()).config
    })
}

/// Opens an incident about the config, and tells the last good config's notifiers. The cause stays
/// out of it, since a config's text may hold secrets.
fn tell_of_broken_config(workspace: &Workspace) {
    let has_told = workspace.journal.load(TOLD_OF_CONFIG).is_some();
    let message = format!(
        "{FILE_NAME} cannot be read, so nothing is being watched; `kittyclaw watchdog check` says why"
    );
    let verdict = Verdict::of_one(Subject::Config, Reason::Unreadable, Level::Alert, message);
    let verdicts = Vec::from_iter((!has_told).then_some(verdict));
    match record_and_tell(workspace, |transaction| {
        let config = workspace.governing(transaction.state()?).config;
        apply(transaction, &config, verdicts.clone(), false)
    }) {
        Ok(_) => workspace.journal.save(TOLD_OF_CONFIG, b""),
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
