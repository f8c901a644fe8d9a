//! Sealing the guards, and holding a config to its seal.
//!
//! A clone that has met a seal keeps two files in its git directory: the path of the sealed journal, so
//! that `KITTYCLAW_JOURNAL` leads nowhere else, and the last config that matched.

use std::borrow::Cow;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::Serialize;

use super::Workspace;
use crate::config::{Condition, Config, FILE_NAME, FoundConfig};
use crate::error::{Error, Refusal, Result};
use crate::git::Repo;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Body, SealChange, SealedRules};
use crate::state::State;
use crate::sys::text::join;
use crate::sys::{digest, disk, ssh};

/// How the seal stands after a change.
#[derive(Serialize)]
pub struct SealOutcome {
    pub sealed: bool,
    /// The fingerprints of the trusted keys.
    pub trusted: Vec<String>,
    pub warnings: Vec<String>,
}

/// The config that verdicts and notices go by.
pub(super) struct Governing<'a> {
    pub config: Cow<'a, Config>,
    /// How the file falls short of the seal, if it does.
    pub breach: Option<String>,
}

/// Seals the config as it is now, and trusts the keys in the files `trust` too.
pub fn seal(workspace: &Workspace, trust: &[PathBuf]) -> Result<SealOutcome> {
    let config = workspace.config()?;
    workspace.require_config_file()?;
    let trust = trust
        .iter()
        .map(|path| ssh::public_keys(path))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let rules = config.sealed(&format!(
        "{:016x}{:016x}",
        digest::random()?,
        digest::random()?
    ));
    // Only the remote can say that this seal is the first. A later one may be moving away from a dead remote.
    let is_first = workspace.sealed_journal.is_none();
    let snapshot = workspace.read(if is_first {
        Consistency::Exclusive(Fallback::Stop)
    } else {
        Consistency::Shared
    })?;
    if workspace.options.key.is_none() && snapshot.state()?.seals.current.is_none() {
        return Err(Error::new("a seal is signed").hint("name your SSH key with --key"));
    }
    if config.channels.is_empty() && config.queues.is_empty() {
        return Err(Error::new(format!(
            "{FILE_NAME} has no channel, so a seal would refuse every run"
        ))
        .hint("give it one, with its `command`"));
    }
    workspace.transact_with_key(|transaction| {
        let horizon = transaction.state()?.seals.horizon;
        transaction.add(Body::Seal(SealChange::Sealed {
            rules: rules.clone(),
            trust: trust.clone(),
            horizon,
        }))
    })?;
    let mut warnings = weak_points(config);
    // A clone that has only the new config looks for the seal only in the new place.
    let has_moved = workspace.is_off_route(&rules);
    if has_moved && let Err(error) = super::journal::sync(workspace, None) {
        warnings.push(format!(
            "{error}; run `kittyclaw journal sync` once it can be reached"
        ));
    }
    warnings
        .iter()
        .for_each(|warning| workspace.warn(warning.clone()));
    outcome(workspace, warnings)
}

/// Ends the seal, if there is one.
pub fn unseal(workspace: &Workspace) -> Result<SealOutcome> {
    workspace.transact_with_key(|transaction| {
        let is_sealed = transaction.state()?.seals.current.is_some();
        is_sealed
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

/// What a seal on this config would leave unbounded.
pub(super) fn weak_points(config: &Config) -> Vec<String> {
    let of_channel = |(name, channel): (&_, &crate::config::Channel)| {
        let budget = channel.retry.max_per_day.is_none().then(|| {
            format!(
                "{name} has no `retry.max_per_day`, so new subjects and commits can try without end"
            )
        });
        let command = channel.command.is_empty().then(|| format!("{name} has no `command`, so `run` is refused there, and anyone can write its successes"));
        command.or(budget)
    };
    config.channels.iter().filter_map(of_channel).collect()
}

fn marker(repo: &Repo) -> PathBuf {
    repo.data_dir().join("sealed-journal")
}

/// The journal in which this clone has met a seal that is still in force.
pub(super) fn sealed_journal(repo: &Repo) -> Option<PathBuf> {
    Some(
        repo.common_dir()
            .join(std::ffi::OsString::from_vec(fs::read(marker(repo)).ok()?)),
    )
}

impl Workspace {
    /// Brings this clone's two files into line with the journal. Whoever cannot write them cannot deploy
    /// from here either, so a failure is not reported.
    pub(super) fn note_seal(&self, state: &State) {
        let (repo, path) = (&self.repo, self.journal.path());
        match &state.seals.current {
            Some(seal) => {
                if !marker(repo).exists() {
                    let _ = disk::keep(
                        &marker(repo),
                        path.strip_prefix(repo.common_dir())
                            .unwrap_or(path)
                            .as_os_str()
                            .as_bytes(),
                        repo.sharing(),
                    );
                }
                self.found.remember_as_sealed(repo, || {
                    self.found.config.sealed(&seal.rules.salt) == seal.rules
                });
            }
            None if state.seals.has_been_sealed => {
                let _ = fs::remove_file(marker(repo));
                FoundConfig::forget_sealed(repo);
            }
            None => {}
        }
    }

    /// How the config falls short of the seal, if there is one and it does.
    pub(super) fn breach(&self, state: &State) -> Option<String> {
        let Some(seal) = &state.seals.current else {
            let is_lost = self.sealed_journal.is_some() && !state.seals.has_been_sealed;
            return is_lost
                .then(|| "this clone has met a seal, and its journal has lost it".into());
        };
        let parts = seal
            .rules
            .differences(&self.found.config.sealed(&seal.rules.salt));
        match self.found.condition {
            Condition::Good if parts.is_empty() => None,
            Condition::Good => Some(format!(
                "the config differs from the sealed one in {}",
                join(parts, ", ")
            )),
            _ => Some(format!(
                "the sealed {FILE_NAME} is missing, or cannot be read"
            )),
        }
    }

    /// Refuses an effect while the config falls short of the seal.
    pub(super) fn require_sealed_config(&self, state: &State) -> Result<()> {
        self.breach(state)
            .map_or(Ok(()), |breach| Err(crate::rules::unsealed(breach)))
    }

    /// Whether `rules` share the journal in another way than this workspace does.
    fn is_off_route(&self, rules: &SealedRules) -> bool {
        rules.sync.is_some()
            && rules.sync != self.route.as_ref().map(|route| route.sealed(&rules.salt))
    }

    /// Stops a claim that would go through a ref which the seal has left, where no other clone would
    /// meet it. A watchdog whose config differs from the sealed one may still say so there.
    pub(super) fn require_sealed_route(
        &self,
        consistency: Consistency,
        transaction: &Transaction,
    ) -> Result<()> {
        let state = transaction.known_state();
        let (Consistency::Exclusive(fallback), Some(seal)) = (consistency, &state.seals.current)
        else {
            return Ok(());
        };
        if !self.is_off_route(&seal.rules) {
            return Ok(());
        }
        let hint = match self.breach(state) {
            None => "run this again, and it goes by the new setting",
            Some(_) if fallback == Fallback::Verdict || transaction.size() == 0 => return Ok(()),
            Some(_) => "check out the config that was sealed",
        };
        Err(Error::new("a new seal has changed `sync`").hint(hint))
    }

    /// The config itself, unless it falls short of the seal. Then it is one that matches, or what can be
    /// rebuilt from the seal.
    pub(super) fn governing(&self, state: &State) -> Governing<'_> {
        let (own, breach) = (&self.found.config, self.breach(state));
        if breach.is_none() {
            return Governing {
                config: Cow::Borrowed(own),
                breach,
            };
        }
        let rules = state.seals.current.as_ref().map(|seal| &seal.rules);
        let kept = FoundConfig::sealed_copy(&self.repo)
            .into_iter()
            .chain(FoundConfig::committed(&self.repo));
        let config = match (
            kept.into_iter()
                .find(|config| rules.is_none_or(|rules| config.sealed(&rules.salt) == *rules)),
            rules,
        ) {
            (Some(config), _) => Config {
                root: own.root.clone(),
                ..config
            },
            (None, Some(rules)) => own.held_to(rules),
            (None, None) => own.clone(),
        };
        Governing {
            config: Cow::Owned(config),
            breach,
        }
    }
}

/// The refusal of something that would loosen a guard, and that is no record of its own.
pub(super) fn needs_key(what: &str) -> Error {
    Error::refused(
        Refusal::Sealed,
        format!("the guards are sealed, and {what} would loosen one"),
    )
}
