//! One check: judge, open and resolve incidents, and send what is owed.

use serde::Serialize;

use super::rules::default_rule;
use super::{RecentChecks, Watchlist, deliver, text};
use crate::config::{Config, FILE_NAME};
use crate::error::{Error, Result};
use crate::ledger::journal::{Note, Storage};
use crate::ledger::policy::{Condition, Effective};
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, IncidentEvent, Level, QueueName, Reason, RecordId, Subject};
use crate::time::{Instant, Span};
use crate::watchdog::rules::watching::Selection;
use crate::watchdog::rules::{Health, Verdict, incidents, unheard};
use crate::workspace::commits::Commits;
use crate::workspace::rules::timetables::Authority;
use crate::workspace::rules::{refusals, subjects};
use crate::workspace::{FOR_A_VERDICT, Workspace, note_timetables};
use crate::{notify, sys};

/// What to check.
#[derive(Default, Clone)]
pub struct CheckRequest {
    /// The names of channels and queues; empty for everything.
    pub only: Vec<String>,
    /// A maximum age that replaces each channel's own rule.
    pub max_age: Option<Span>,
    pub dry_run: bool,
}

/// What a check found and did.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub status: Health,
    pub checked_at: Instant,
    pub opened: Vec<RecordId>,
    pub updated: Vec<RecordId>,
    pub resolved: Vec<RecordId>,
    pub checks: Vec<Verdict>,
    /// Warnings about the config, the sync or the notifiers.
    pub warnings: Vec<String>,
    /// One note for each file whose newer version on the remote was used.
    pub notes: Vec<String>,
    /// Whether the watchdog itself has failed: it could not look, or it cannot tell anyone.
    #[serde(skip)]
    pub is_impaired: bool,
    /// The subjects whose open incidents have reached nobody.
    #[serde(skip)]
    pub unheard: Vec<Subject>,
    /// The reason for each notifier that cannot attempt delivery, such as a missing environment variable.
    #[serde(skip)]
    pub unusable: Vec<String>,
    #[serde(skip)]
    pub events: Vec<IncidentNews>,
}

/// One thing that a check did to an incident, or would have done.
#[derive(Clone)]
pub struct IncidentNews {
    pub subject: Subject,
    pub event: IncidentEvent,
    pub incident: RecordId,
}

/// Judges, updates the incidents to match, and sends the pending notices. `judged` receives the verdicts before
/// anything is sent.
pub fn check(
    workspace: &Workspace,
    request: &CheckRequest,
    judged: &dyn Fn(Checked),
) -> Result<Checked> {
    if let Condition::Broken(error) = workspace.policy().condition() {
        if !request.dry_run {
            tell_of_broken_config(workspace);
        }
        return Err(error.clone());
    }
    if is_forgetful(workspace)? {
        let error = refusals::forgetful("what has succeeded, or who has been told");
        if !request.dry_run {
            return Err(error);
        }
        workspace.warn(error);
    }
    let selection = Selection {
        only: &request.only,
        max_age: request.max_age,
    };
    let mut watchlist = Watchlist::load(workspace, selection)?;
    watchlist.probe()?;
    let remote = watchlist.remote_config();
    let mut decide = |transaction: &mut Transaction, policy: &Effective, commits: Commits<'_>| {
        if request.max_age.is_some() && !request.dry_run {
            policy
                .forbid_under_seal("--max-age")
                .map_err(|error| error.hint("add --dry-run"))?;
        }
        watchlist.record_sites(transaction, policy.rules(), commits)?;
        let verdicts = watchlist.judge(transaction, policy, commits)?;
        let checked = record_verdicts(
            workspace,
            selection,
            remote.as_ref(),
            transaction,
            policy,
            verdicts,
        )?;
        Ok(Checked {
            notes: watchlist.notes.clone(),
            ..checked
        })
    };
    if request.dry_run {
        return Ok(workspace
            .rehearse(|transaction, policy| decide(transaction, policy, workspace.commits()))?
            .undone()
            .with_warnings(workspace, Vec::new()));
    }
    let checked = complete(workspace, decide, judged, &[])?;
    workspace.journal.discard(&Note::config_told());
    Ok(checked)
}

/// Records the rules that the verdicts went by, and the incidents that they call for. `remote` is the config on the
/// remote's default branch.
fn record_verdicts(
    workspace: &Workspace,
    selection: Selection<'_>,
    remote: Option<&Config>,
    transaction: &mut Transaction,
    policy: &Effective,
    verdicts: Vec<Verdict>,
) -> Result<Checked> {
    // A clone that is cut off may have an old config, which lacks subjects that other clones watch.
    let is_full = selection.is_full() && policy.breach.is_none() && workspace.doubts().is_empty();
    let authority = if is_full && workspace.options.config_file.is_none() {
        Authority::Current
    } else {
        Authority::MayBeOld
    };
    note_timetables(workspace, transaction, policy, authority)?;
    if selection.max_age.is_none() {
        for watch in
            default_rule::changes(policy.rules(), transaction.state()?, &verdicts, authority)
        {
            transaction.add(Body::Watch(watch))?;
        }
    }
    // A clone that is on another branch, or was given `--config`, may also lack subjects that other clones watch.
    let state = transaction.state()?;
    let watched_elsewhere = remote
        .map(|remote| subjects::subjects(remote, state))
        .unwrap_or_default();
    let misses_an_incident = watched_elsewhere.iter().any(|subject| {
        state.incidents.get(subject).is_some()
            && verdicts.iter().all(|verdict| verdict.subject != *subject)
    });
    apply(
        transaction,
        policy.rules(),
        verdicts,
        is_full && !misses_an_incident,
    )
}

/// Whether this is a CI runner that began with an empty journal. Each check on one would open the same incidents again.
fn is_forgetful(workspace: &Workspace) -> Result<bool> {
    if !sys::is_on_ci() {
        return Ok(false);
    }
    let snapshot = workspace.read(Consistency::Local)?;
    let policy = workspace.policy();
    let mut channels = subjects::channel_names(policy.rules(), snapshot.state()?);
    channels.extend(policy.rules().queues.keys().map(QueueName::channel));
    Ok(channels
        .iter()
        .all(|channel| crate::workspace::is_forgetful(workspace, &snapshot, &policy, channel)))
}

/// Records what `decide` finds, and sends the pending notices. Heartbeats are sent only if each open incident has
/// reached someone, since they signal that the watchdog is working. `also_unheard` lists the subjects of
/// incidents in other journals that have reached nobody.
pub(crate) fn complete(
    workspace: &Workspace,
    decide: impl FnMut(&mut Transaction, &Effective, Commits<'_>) -> Result<Checked>,
    judged: &dyn Fn(Checked),
    also_unheard: &[Subject],
) -> Result<Checked> {
    let unfinished = |checked: &Checked| {
        let checked = Checked {
            is_impaired: true,
            unheard: checked
                .checks
                .iter()
                .filter(|it| it.incident.is_some())
                .map(|it| it.subject.clone())
                .collect(),
            ..checked.clone()
        };
        judged(checked.with_warnings(workspace, vec!["its notices were still being sent".into()]));
    };
    let (checked, mut warnings) = record_and_tell(workspace, decide, &unfinished)?;
    RecentChecks::record(workspace, checked.checked_at);
    let config = workspace.policy().rules().clone();
    let snapshot = workspace.read(Consistency::Local)?;
    let mut unheard = unheard::unheard(&config, snapshot.state()?, snapshot.now);
    unheard.extend_from_slice(also_unheard);
    unheard.sort();
    unheard.dedup();
    if unheard.is_empty() {
        warnings.extend(deliver::heartbeats(workspace, &config));
    } else if !config.notifiers.is_empty() {
        // Without any notifier, the check's output is how its owner is told.
        warnings.push(text::check::unheard(&unheard));
    }
    let unusable = config.notifiers.iter().filter_map(|(name, notifier)| {
        Some(format!(
            "cannot notify {name}: {}",
            notify::unusable(workspace, notifier)?
        ))
    });
    let checked = Checked {
        unusable: unusable.collect(),
        is_impaired: !unheard.is_empty(),
        unheard,
        ..checked
    };
    Ok(checked.with_warnings(workspace, warnings))
}

/// Records what `decide` finds, and sends what is then owed. Returns a warning for each notice that
/// did not arrive. If the journal cannot be written, the notices are sent all the same.
fn record_and_tell(
    workspace: &Workspace,
    mut decide: impl FnMut(&mut Transaction, &Effective, Commits<'_>) -> Result<Checked>,
    judged: &dyn Fn(&Checked),
) -> Result<(Checked, Vec<String>)> {
    match workspace.transact_on_commits(FOR_A_VERDICT, &mut decide) {
        Ok(checked) => {
            judged(&checked);
            Ok((
                checked,
                deliver::deliver(workspace, workspace.policy().rules()),
            ))
        }
        Err(error) => {
            if workspace.ledger.has_synced() {
                deliver::deliver_unrecorded(workspace, |transaction, policy| {
                    decide(transaction, policy, workspace.commits().offline()).map(drop)
                });
            }
            Err(error)
        }
    }
}

/// Opens an incident about the config, and tells the last good config's notifiers. The incident omits the cause, since
/// a config's text may hold secrets.
fn tell_of_broken_config(workspace: &Workspace) {
    // Without the `config_told` note, a clone with a good config would resolve the incident and this clone would reopen
    // it, for ever.
    let has_told = workspace.journal.load(&Note::config_told()).is_some();
    let message = format!(
        "{FILE_NAME} cannot be read, so nothing is being watched; `kittyclaw watchdog check` says why"
    );
    let verdict = Verdict::of_one(Subject::Config, Reason::Unreadable, Level::Alert, message);
    let verdicts = Vec::from_iter((!has_told).then_some(verdict));
    match record_and_tell(
        workspace,
        |transaction, policy, _| apply(transaction, policy.rules(), verdicts.clone(), false),
        &|_| (),
    ) {
        Ok(_) => workspace.journal.save(&Note::config_told(), b""),
        Err(error) => workspace.warn(Error::within(
            error,
            "cannot record that the config is broken",
        )),
    }
}

/// Adds the records that bring the incidents in line with the verdicts. Only a `full` check touches
/// a subject that has no verdict.
pub(crate) fn apply(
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
        let subject = change.subject.clone();
        let event = change.event;
        let open = transaction
            .known_state()
            .incidents
            .get(&subject)
            .map(|incident| incident.id);
        let record = transaction.add(Body::Incident(change))?.record;
        if matches!(event, IncidentEvent::Recovering | IncidentEvent::Relapsed) {
            continue;
        }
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
        notes: Vec::new(),
        is_impaired: false,
        unheard: Vec::new(),
        unusable: Vec::new(),
        events,
    })
}

impl Checked {
    /// Adds the workspace's doubts and `others` as warnings. Any warning raises the status to at least `Warn`.
    fn with_warnings(mut self, workspace: &Workspace, others: Vec<String>) -> Self {
        self.is_impaired |= !workspace.doubts().is_empty();
        self.warnings = [workspace.doubts(), others].concat();
        if !self.warnings.is_empty() {
            self.status = self.status.max(Health::Warn);
        }
        self
    }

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
