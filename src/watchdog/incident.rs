//! Looking at incidents, and acknowledging them.

use crate::error::{Error, Refusal, Result};
use crate::ledger::state::{Incident, Phase};
use crate::ledger::{Consistency, Snapshot};
use crate::model::{Body, IncidentChange, IncidentEvent, Subject};
use crate::sys::secrets::Masker;
use crate::watchdog::deliver;
use crate::watchdog::rules::incidents::{self, IncidentHistory};
use crate::workspace::Workspace;
use crate::workspace::rules::subjects;

/// Every incident there has been, oldest first; or only the open ones, or only those of the channel or queue `name`.
pub fn list(workspace: &Workspace, only_open: bool, name: Option<&str>) -> Result<Vec<Incident>> {
    let snapshot = workspace.read(Consistency::Shared)?;
    let mut all = Vec::from_iter(stories(&snapshot)?.into_iter().map(|story| story.incident));
    if let Some(name) = name {
        let state = snapshot.known_state();
        subjects::require_known(workspace.policy().rules(), state, &name.into())?;
        let meant = [
            state.subject_now(&Subject::Channel(name.into())),
            Subject::Queue(name.into()),
        ];
        all.retain(|incident| meant.contains(&incident.subject));
    }
    all.retain(|incident| !only_open || incident.status == Phase::Open);
    Ok(all)
}

/// The incident whose id begins with `prefix`, and its timeline.
pub fn show(workspace: &Workspace, prefix: &str) -> Result<IncidentHistory> {
    find(&workspace.read(Consistency::Shared)?, prefix)
}

/// Acknowledges an open incident, which stops its reminders, and tells the services that would go on paging. Returns the
/// updated incident.
pub fn acknowledge(workspace: &Workspace, prefix: &str, message: Option<&str>) -> Result<Incident> {
    let incident = workspace.transact(Consistency::Shared, |transaction, _| {
        let incident = find(transaction, prefix)?.incident;
        if incident.status == Phase::Resolved {
            return Err(Error::refused(
                Refusal::Resolved,
                format!("incident {} is resolved already", incident.id.short()),
            ));
        }
        if incident.acknowledged_at.is_none() || message.is_some() {
            // The message is cut to size before it is added, and the cut could leave half a secret.
            let message = message.map(|message| Masker::current().message(message));
            let change = incidents::bare(
                &incident.subject,
                IncidentEvent::Acknowledged,
                message.as_deref(),
            );
            transaction.add(Body::Incident(IncidentChange {
                incident: Some(incident.id),
                ..change
            }))?;
        }
        Ok(transaction
            .known_state()
            .incidents
            .get(&incident.subject)
            .cloned()
            .unwrap_or(incident))
    })?;
    deliver::announce_acknowledgements(workspace);
    Ok(incident)
}

pub(crate) fn stories(snapshot: &Snapshot) -> Result<Vec<IncidentHistory>> {
    Ok(incidents::stories(
        snapshot
            .incident_records()?
            .iter()
            .map(|stored| (&stored.record, stored.author())),
        snapshot.known_state(),
    ))
}

fn find(snapshot: &Snapshot, prefix: &str) -> Result<IncidentHistory> {
    let mut found = stories(snapshot)?;
    found.retain(|story| story.incident.id.starts_with(prefix));
    if found.len() > 1 {
        return Err(Error::new(format!(
            "{} incidents' ids start with {prefix:?}",
            found.len()
        ))
        .hint("give more digits"));
    }
    found.pop().ok_or_else(|| {
        Error::new(format!("no incident matches {prefix:?}"))
            .hint("`kittyclaw incident list` shows the ids")
    })
}
