//! Finding, verifying, repairing and sharing the journal.

use std::path::{Path, PathBuf};

use super::{Workspace, workspace};
use crate::config::Syncing;
use crate::error::Result;
use crate::journal::line::Signer;
use crate::journal::{Lineage, Verification};
use crate::ledger::{Consistency, Traffic};
use crate::model::Repair;
use crate::state::Rejection;
use crate::sys::ssh;
use crate::time::Span;
use std::sync::Arc;

/// A first sync by hand may carry a whole history.
const PATIENCE: Span = Span::minutes(10);

/// The journal's absolute path.
pub fn path(workspace: &Workspace) -> &Path {
    workspace.journal.path()
}

/// The path of the file that bad lines are moved to.
pub fn quarantine_path(workspace: &Workspace) -> PathBuf {
    workspace.journal.beside("quarantine")
}

/// Reads every record. `progress` hears how many bytes have been read, and of how many.
pub fn verify(workspace: &Workspace, progress: impl Fn(u64, u64)) -> Result<Verification> {
    let snapshot = workspace.read(Consistency::Local)?;
    let rejected = &snapshot.known_state().seals.rejected;
    let found = workspace
        .journal
        .verify(|id| rejected.get(&id)?.describe(), progress)?;
    if !found.ok {
        // The next fold then reads everything, so the watchdog meets the damage too.
        Lineage::end(&*workspace.journal);
    }
    Ok(found)
}

/// Sets bad lines aside, then gets from the remote what it can. `None` if nothing was wrong.
pub fn repair(workspace: &Workspace) -> Result<Option<Repair>> {
    workspace.config_for_facts()?;
    let snapshot = workspace.read(Consistency::Shared)?;
    let seals = &snapshot.known_state().seals;
    let rejected: Vec<_> = seals
        .rejected
        .iter()
        .filter(|(_, why)| why.describe().is_some())
        .map(|(id, _)| *id)
        .collect();
    // A repair rewrites the file, so its key is checked here and not by the fold.
    let signer = match (seals.current.clone(), workspace.signer()) {
        (Some(_), None) => return Err(Rejection::Unsigned.refusal()),
        (Some(seal), Some(sign)) => Some(Arc::new(move |message: &[u8]| {
            let is_trusted = |signature: &String| {
                ssh::signer_of(signature, message).is_some_and(|key| seal.trusted.contains(&key))
            };
            Some(sign(message)?)
                .filter(is_trusted)
                .ok_or_else(|| Rejection::Untrusted.refusal())
        }) as Signer),
        (None, _) => None,
    };
    let repair =
        workspace
            .journal
            .repair(workspace.now(), &workspace.ledger.pen(signer), &rejected)?;
    workspace.read(Consistency::Shared)?;
    Ok(repair)
}

/// Exchanges records with `remote`: by default the config's, or else `origin`.
pub fn sync(workspace: &Workspace, remote: Option<String>) -> Result<Traffic> {
    // This creates the ref, so it must be sure of the ref's name.
    let mut sync = workspace
        .config()?
        .sync
        .clone()
        .unwrap_or_else(|| Syncing::through("origin"));
    sync.remote = remote.unwrap_or(sync.remote);
    sync.may_create = true;
    let traffic = workspace.ledger.sync_with(&workspace::link(
        &workspace.repo,
        &workspace.journal,
        &sync,
        PATIENCE,
    ))?;
    // This takes note of a seal that has just arrived.
    workspace.read(Consistency::Local).map(|_| traffic)
}
