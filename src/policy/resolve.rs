//! From the config file, the clone's kept copies and the seal, to the rules that are in force.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use super::{Condition, FoundConfig, Prefer, Seals, coverage};
use crate::config::{Config, FILE_NAME, Syncing};
use crate::error::{Error, Refusal, Result};
use crate::git::Repo;
use crate::journal::{Journal, Note, Storage};
use crate::model::{ChannelName, QueueName, SealedRules};
use crate::sys::text::join;
use crate::time::Span;

/// What a config is wanted for. Each has its own answer to doubt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To record what has happened. A config that cannot be read has a stand-in.
    Fact,
    /// To judge or to show. A config that cannot be read is an error.
    Verdict,
    /// To deploy, post or seal. This is always the clone's own file, since nothing else is ever executed.
    /// The transaction that claims the effect must then find no breach.
    Effect,
}

/// What one clone knows of its rules before it has read the journal.
pub struct Policy {
    found: FoundConfig,
    own: Arc<Config>,
    /// The remote's config, if it is newer than this clone's, with this clone's notifiers.
    newer: OnceCell<Arc<Config>>,
    repo: Repo,
    notes: Arc<dyn Storage>,
    /// Whether the clone had met a seal when the command began.
    pub has_met_seal: bool,
    /// The settings to sync by. Under a seal they are those last known to be sealed.
    pub route: Option<Syncing>,
}

/// The rules that are in force at one point of the journal.
pub struct Effective {
    own: Arc<Config>,
    condition: Condition,
    /// What to judge by, and whom to tell.
    rules: Arc<Config>,
    /// The queues in `rules` whose settings the seal does not stand behind.
    unsealed_queues: BTreeSet<QueueName>,
    /// How the config falls short of the seal, if it does.
    pub breach: Option<String>,
    pub is_sealed: bool,
    /// Whether the seal shares the journal in another way than this command does.
    pub is_off_route: bool,
}

/// The journal that counts. `KITTYCLAW_JOURNAL` cannot lead away from one that `has_seal`.
pub fn journal_in_force(repo: &Repo, has_seal: impl FnOnce(&Journal) -> bool) -> Journal {
    let named = Journal::of(repo);
    if let Some(path) = named.load(&Note::sealed_journal()) {
        return Journal::at(repo, &repo.common_dir().join(OsString::from_vec(path)));
    }
    let usual = crate::sys::env("KITTYCLAW_JOURNAL").map(|_| Journal::usual(repo));
    usual.filter(has_seal).unwrap_or(named)
}

/// The refusal of an effect that the seal does not cover.
pub fn unsealed(breach: String) -> Error {
    Error::refused(Refusal::Unsealed, breach).hint(
        "go back to what was sealed; only someone who holds a trusted key can seal something else",
    )
}

impl Policy {
    /// Finds the config of `repo`, or the one in `file`.
    pub fn open(repo: &Repo, notes: Arc<dyn Storage>, file: Option<&Path>, prefer: Prefer) -> Self {
        let find = |prefer| FoundConfig::find(repo, &*notes, file, prefer);
        let policy = Self::with_config(repo, notes.clone(), find(prefer));
        // The journal is one for all worktrees, so an old branch in one of them cannot unshare it.
        let of_main = || (prefer == Prefer::Current).then(|| find(Prefer::Main).config.sync)?;
        Self {
            route: policy.route.or_else(of_main),
            ..policy
        }
    }

    /// The policy of a clone whose config has been found.
    pub fn with_config(repo: &Repo, notes: Arc<dyn Storage>, mut found: FoundConfig) -> Self {
        let own = Arc::new(std::mem::take(&mut found.config));
        let has_met_seal = notes.load(&Note::sealed_journal()).is_some();
        let as_sealed = || FoundConfig::kept(&*notes, &Note::sealed_config())?.sync;
        let route = has_met_seal.then(as_sealed).flatten().or(own.sync.clone());
        Self {
            found,
            own,
            newer: OnceCell::new(),
            repo: repo.clone(),
            notes,
            has_met_seal,
            route,
        }
    }

    /// Whether the config file says something else than when the policy was opened.
    pub fn has_changed(&self, file: Option<&Path>, prefer: Prefer) -> bool {
        FoundConfig::find(&self.repo, &*self.notes, file, prefer).text != self.found.text
    }

    /// Judges by `config` from now on, which is the remote's and is newer. Whom to tell, and how to sync,
    /// stay as the clone's own file has them.
    pub fn judge_by(&self, config: Config) {
        let _ = self.newer.set(Arc::new(Config {
            channels: config.channels,
            queues: config.queues,
            ..Config::clone(&self.own)
        }));
    }

    fn judged(&self) -> &Arc<Config> {
        self.newer.get().unwrap_or(&self.own)
    }

    /// The former names of channels. To change them under a seal is a breach, which stops every effect.
    pub fn renames(&self) -> BTreeMap<ChannelName, ChannelName> {
        self.judged().renames()
    }

    /// Keeps the config as the last good one.
    pub fn remember(&self) {
        self.found.remember(&*self.notes);
    }

    /// The rules in force under `seals`, which are those of the file `journal`. This also brings the
    /// clone's notes about the seal up to date.
    pub fn resolve(&self, seals: &Seals, journal: &Path) -> Effective {
        let seal = seals.current.as_ref().map(|seal| &seal.rules);
        let breach = self.breach(seals);
        self.take_note(
            seals,
            journal,
            breach.is_none() && self.newer.get().is_none(),
        );
        let (rules, unsealed_queues) = match breach {
            None => (self.judged().clone(), BTreeSet::new()),
            Some(_) => self.as_sealed(seal),
        };
        let is_off_route = |seal: &SealedRules| {
            seal.sync.is_some()
                && seal.sync
                    != self
                        .route
                        .as_ref()
                        .map(|route| coverage::of_route(route, seal))
        };
        Effective {
            own: self.own.clone(),
            condition: self.found.condition.clone(),
            rules,
            unsealed_queues,
            breach,
            is_sealed: seal.is_some(),
            is_off_route: seal.is_some_and(is_off_route),
        }
    }

    fn breach(&self, seals: &Seals) -> Option<String> {
        let Some(seal) = &seals.current else {
            let is_lost = self.has_met_seal && !seals.has_been_sealed;
            return is_lost
                .then(|| "this clone has met a seal, and its journal has lost it".into());
        };
        let parts = seal
            .rules
            .differences(&coverage::like(self.judged(), &seal.rules));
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

    fn take_note(&self, seals: &Seals, journal: &Path, is_intact: bool) {
        let notes = &*self.notes;
        if seals.current.is_some() {
            if notes.load(&Note::sealed_journal()).is_none() {
                let path = journal
                    .strip_prefix(self.repo.common_dir())
                    .unwrap_or(journal);
                notes.save(&Note::sealed_journal(), path.as_os_str().as_bytes());
            }
            if is_intact {
                self.found.copy_to(Note::sealed_config(), notes);
            }
        } else if seals.has_been_sealed {
            notes.discard(&Note::sealed_journal());
            notes.discard(&Note::sealed_config());
        }
    }

    /// The rules for a clone whose file has left the seal: a copy that matches, or else what can be
    /// rebuilt from the seal. The file's other queues are added, so that their posts can be recorded.
    fn as_sealed(&self, seal: Option<&SealedRules>) -> (Arc<Config>, BTreeSet<QueueName>) {
        let matches =
            |config: &Config| seal.is_none_or(|seal| coverage::like(config, seal) == *seal);
        let mut rules = FoundConfig::kept(&*self.notes, &Note::sealed_config())
            .filter(matches)
            .or_else(|| FoundConfig::committed(&self.repo).filter(matches))
            .or_else(|| seal.map(|seal| coverage::rebuild(&self.own, seal)))
            .unwrap_or_else(|| Config::clone(&self.own));
        rules.root.clone_from(&self.own.root);
        let mut others = self.own.queues.clone();
        others.retain(|name, _| !rules.queues.contains_key(name));
        let names = others.keys().cloned().collect();
        rules.queues.extend(others);
        (Arc::new(rules), names)
    }
}

impl Effective {
    /// The config to go by for `purpose`.
    pub fn config(&self, purpose: Purpose) -> Result<&Arc<Config>> {
        match (&self.condition, purpose) {
            (Condition::Misnamed(error), _)
            | (Condition::Broken(error), Purpose::Verdict | Purpose::Effect) => Err(error.clone()),
            (_, Purpose::Fact | Purpose::Verdict) => Ok(&self.rules),
            (_, Purpose::Effect) => Ok(&self.own),
        }
    }

    /// What to judge by and whom to tell, for a command that has already asked for a [`Self::config`].
    pub fn rules(&self) -> &Arc<Config> {
        &self.rules
    }

    /// How things stand with the config file.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// What a person should know about the config that is standing in for the file, if one is.
    pub fn warning(&self) -> Option<Error> {
        match &self.condition {
            Condition::Good | Condition::Misnamed(_) => None,
            Condition::Vanished => Some(
                Error::new(format!(
                    "{FILE_NAME} has vanished, so the last good one is in use"
                ))
                .hint("bring it back; or, for the defaults, make it an empty file"),
            ),
            Condition::Broken(error) => Some(error.clone().hint(
                "this command goes on without it, but nothing is watched until it is mended",
            )),
        }
    }

    /// Whether the settings of a queue can be trusted with a verdict.
    pub fn can_judge(&self, queue: &QueueName) -> bool {
        !self.unsealed_queues.contains(queue)
    }

    /// Refuses to run a command that only the last good config names. The checkout may be an old
    /// branch, which that command was never meant to deploy or post from.
    pub fn require_file(&self) -> Result<()> {
        match self.condition {
            Condition::Vanished => Err(Error::new(format!(
                "{FILE_NAME} has vanished, so its command is not run"
            ))
            .hint("check out a branch that has it")),
            _ => Ok(()),
        }
    }

    /// How any run of `channel` would fall short of the seal, if it would.
    pub fn breach_on(&self, channel: &ChannelName) -> Option<String> {
        let is_unknown = self.is_sealed && !self.rules.channels.contains_key(channel);
        self.breach
            .clone()
            .or_else(|| is_unknown.then(|| format!("the seal has no channel {channel:?}")))
    }

    /// As [`Self::breach_on`], for a run with this `timeout`. `command` is `None` for one that would not
    /// run from the root of the worktree.
    pub fn breach_by(
        &self,
        channel: &ChannelName,
        command: Option<&[OsString]>,
        timeout: Span,
    ) -> Option<String> {
        self.breach_on(channel).or_else(|| {
            let sealed = self
                .rules
                .channels
                .get(channel)
                .filter(|_| self.is_sealed)?;
            if !command.is_some_and(|words| {
                words
                    .iter()
                    .eq(sealed.command.iter().map(std::ffi::OsStr::new))
            }) {
                return Some(format!(
                    "the seal allows only {channel}'s own command, from the root of the worktree"
                ));
            }
            (timeout > sealed.timeout)
                .then(|| format!("the seal gives {channel} a timeout of {}", sealed.timeout))
        })
    }

    /// Refuses a flag that would loosen a guard, and that leaves no record to sign.
    pub fn forbid_under_seal(&self, flag: &str) -> Result<()> {
        match self.is_sealed {
            true => Err(Error::refused(
                Refusal::Sealed,
                format!("the guards are sealed, and {flag} would loosen one"),
            )),
            false => Ok(()),
        }
    }
}
