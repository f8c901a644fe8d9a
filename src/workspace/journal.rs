//! Finding, verifying, repairing and sharing the journal.

use std::path::{Path, PathBuf};

use super::Workspace;
use crate::config::Syncing;
use crate::error::{Error, Result};
use crate::ledger::journal::{Lineage, Note, Verification};
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Traffic};
use crate::model::{Record, Repair};
use crate::time::Span;
use crate::workspace;

/// The timeout of a manual sync. It is long because a first sync may transfer a whole history.
const MANUAL_SYNC_TIMEOUT: Span = Span::minutes(10);

/// The journal's absolute path.
pub fn path(workspace: &Workspace) -> &Path {
    workspace.journal.path()
}

/// The path of the file that bad lines are moved to.
pub fn quarantine_path(workspace: &Workspace) -> PathBuf {
    workspace.journal.beside(&Note::quarantine())
}

/// Verifies every record. `progress` receives the number of bytes read, and the total.
pub fn verify(workspace: &Workspace, progress: impl Fn(u64, u64)) -> Result<Verification> {
    let snapshot = workspace.read(Consistency::Local)?;
    let rejected = &snapshot.known_state().seals.rejected;
    let found = workspace
        .journal
        .verify(|id| rejected.get(&id)?.describe(), progress)?;
    if !found.ok {
        // Ending the lineage makes the next fold read everything, so that the watchdog finds the damage too.
        Lineage::end(&*workspace.journal);
    }
    Ok(found)
}

/// Quarantines bad lines, then recovers what it can from the remote. Returns `None` if nothing was wrong.
pub fn repair(workspace: &Workspace) -> Result<Option<Repair>> {
    workspace.config(Purpose::Fact)?;
    let snapshot = workspace.read(Consistency::Shared)?;
    let state = snapshot.known_state();
    let rejected: Vec<_> = state
        .seals
        .rejected
        .iter()
        .filter(|(_, why)| why.describe().is_some())
        .map(|(id, _)| *id)
        .collect();
    let admit = |record: &Record| {
        state
            .rejection(record)
            .map_or(Ok(()), |why| Err(why.refusal()))
    };
    let repair =
        workspace
            .journal
            .repair(workspace.now(), &workspace.ledger.writer, &rejected, admit)?;
    workspace.read(Consistency::Shared)?;
    Ok(repair)
}

/// Exchanges records with `remote`: by default the config's, or else `origin`. A ref that is missing is
/// restored by a clone that has synced with it, and otherwise begun only with `create`.
pub fn sync(workspace: &Workspace, remote: Option<String>, create: bool) -> Result<Traffic> {
    // A sync may create the ref, so the config must be reliable about the ref's name.
    let mut sync = workspace
        .config(Purpose::Effect)?
        .sync
        .clone()
        .unwrap_or_else(|| Syncing::through("origin"));
    if remote.is_none()
        && workspace.policy().rules().sync.is_none()
        && workspace.repo.default_remote().is_none()
    {
        return Err(Error::new("this repository has no remote to sync with")
            .hint("add one with `git remote add origin URL`"));
    }
    sync.remote = remote.unwrap_or(sync.remote);
    let mut link = workspace::link(
        &workspace.repo,
        &workspace.journal,
        &sync,
        MANUAL_SYNC_TIMEOUT,
        Default::default(),
    );
    link.may_create |= create || workspace.ledger.can_restore(&link);
    let traffic = workspace.ledger.sync_with(&link)?;
    // Reading the journal registers any seal that has just arrived.
    workspace.read(Consistency::Local).map(|_| traffic)
}
