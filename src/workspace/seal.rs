//! Sealing the guards, and ending a seal.

use std::path::PathBuf;

use serde::Serialize;

use super::Workspace;
use crate::config::FILE_NAME;
use crate::error::{Error, Result};
use crate::ledger::policy::{self, Purpose};
use crate::ledger::{Consistency, Fallback};
use crate::model::{Body, SealChange, SealedRules};
use crate::sys::{digest, ssh};

/// The state of the seal after a change.
#[derive(Serialize)]
pub struct SealOutcome {
    pub sealed: bool,
    /// The fingerprints of the trusted keys.
    pub trusted: Vec<String>,
    pub warnings: Vec<String>,
}

/// Seals the config as it is now, and trusts the keys in the files `trust` too.
pub fn seal(workspace: &Workspace, trust: &[PathBuf]) -> Result<SealOutcome> {
    let config = workspace.config(Purpose::Effect)?;
    workspace.policy().require_file()?;
    let trust = trust
        .iter()
        .map(|path| ssh::public_keys(path))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let salt = format!("{:016x}{:016x}", digest::random()?, digest::random()?);
    // Only the remote can confirm that a seal is the first. A later seal may be moving away from a dead remote, so it
    // does not require the sync.
    let is_first = !workspace.policy().is_sealed;
    workspace.read(if is_first {
        Consistency::Exclusive(Fallback::Stop)
    } else {
        Consistency::Shared
    })?;
    if workspace.options.key.is_none() && !workspace.policy().is_sealed {
        return Err(Error::new("no key was given to sign the seal with")
            .hint("name your SSH key with --key"));
    }
    if config.channels.is_empty() && config.queues.is_empty() {
        return Err(Error::new(format!(
            "{FILE_NAME} has no channel, so a seal would refuse every run"
        ))
        .hint("give it one, with its `command`"));
    }
    record(workspace, &policy::sealed_rules(&config, salt), &trust)?;
    let mut warnings = policy::weak_points(&config);
    // A clone that has only the new config looks for the seal only in the new place.
    workspace.read(Consistency::Local)?;
    if workspace.policy().is_off_route
        && let Err(error) = super::journal::sync(workspace, None, true)
    {
        warnings.push(format!(
            "{error}; run `kittyclaw journal sync --create` once it can be reached"
        ));
    }
    warnings
        .iter()
        .for_each(|warning| workspace.warn(warning.clone()));
    outcome(workspace, warnings)
}

/// Writes the record of a seal.
pub(crate) fn record(workspace: &Workspace, rules: &SealedRules, trust: &[String]) -> Result<()> {
    // A first seal is a claim. If it could sort before a start that another clone has just won with an unsigned
    // override, that start would count for nothing, and a second deploy could begin beside it.
    let consistency = if workspace.policy().is_sealed {
        Consistency::Shared
    } else {
        Consistency::Exclusive(Fallback::Stop)
    };
    workspace.transact(consistency, |transaction, _| {
        let horizon = transaction.state()?.seals.horizon;
        transaction
            .add(Body::Seal(SealChange::Sealed {
                rules: rules.clone(),
                trust: trust.to_vec(),
                horizon,
            }))
            .map(drop)
    })
}

/// Ends the seal, if there is one.
pub fn unseal(workspace: &Workspace) -> Result<SealOutcome> {
    workspace.transact(Consistency::Shared, |transaction, policy| {
        transaction.require_known_format()?;
        policy
            .is_sealed
            .then(|| transaction.add(Body::Seal(SealChange::Unsealed)))
            .transpose()
    })?;
    outcome(workspace, Vec::new())
}

fn outcome(workspace: &Workspace, warnings: Vec<String>) -> Result<SealOutcome> {
    let snapshot = workspace.read(Consistency::Local)?;
    let seal = snapshot.state()?.seals.current.as_ref();
    let trusted = seal
        .iter()
        .flat_map(|seal| &seal.trusted)
        .map(|key| ssh::fingerprint(key))
        .collect();
    Ok(SealOutcome {
        sealed: seal.is_some(),
        trusted,
        warnings: [warnings, workspace.ledger.doubts()].concat(),
    })
}
