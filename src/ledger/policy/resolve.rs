//! Working out the rules in force from the config file, the clone's saved copies and the seal.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use super::{Condition, ConfigSource, FoundConfig, Prefer, Seals, coverage};
use crate::config::{Config, FILE_NAME, Syncing};
use crate::error::{Error, Refusal, Result};
use crate::git::Repo;
use crate::ledger::journal::{Journal, Note, Storage};
use crate::model::{ChannelName, QueueName, SealedRules};
use crate::sys::text::join;
use crate::time::Span;

/// What a config is needed for. The purpose decides how an unreadable or unsealed config is handled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To record what has happened. If the config cannot be read, a fallback is used.
    Fact,
    /// To judge or to show. A config that cannot be read is an error.
    Verdict,
    /// To deploy, post or seal. The clone's own config is always used, since commands from any other config are never
    /// executed. The transaction that claims the effect must then find no breach of the seal.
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
    /// Whether the clone had already seen a seal when the command began.
    pub has_met_seal: bool,
    /// The sync settings to use. Under a seal, they come from the last config known to match the seal.
    pub route: Option<Syncing>,
}

/// The rules that are in force at one point of the journal.
pub struct Effective {
    own: Arc<Config>,
    condition: Condition,
    /// The config that verdicts and notices are based on.
    rules: Arc<Config>,
    /// The queues in `rules` whose settings the seal does not cover.
    unsealed_queues: BTreeSet<QueueName>,
    /// A description of how the config violates the seal, if it does.
    pub breach: Option<String>,
    pub is_sealed: bool,
    /// Whether the sealed sync settings differ from those that this command uses.
    pub is_off_route: bool,
}

/// The journal to use. `KITTYCLAW_JOURNAL` is ignored if the clone has seen a seal in another journal, or if `has_seal`
/// is true of the default journal.
pub fn journal_in_force(repo: &Repo, has_seal: impl FnOnce(&Journal) -> bool) -> Journal {
    let named = Journal::of(repo);
    if let Some(path) = named.load(&Note::sealed_journal()) {
        return Journal::at(repo, &repo.common_dir().join(OsString::from_vec(path)));
    }
    if crate::sys::env("KITTYCLAW_JOURNAL").is_none() {
        return named;
    }
    let usual = Journal::usual(repo);
    if has_seal(&usual) { usual } else { named }
}

/// The refusal of an effect that the seal does not cover.
pub fn unsealed(breach: String) -> Error {
    Error::refused(Refusal::Unsealed, breach).hint(
        "go back to what was sealed; only someone who holds a trusted key can seal something else",
    )
}

impl Policy {
    /// Finds the config of `repo`.
    pub fn open(repo: &Repo, notes: Arc<dyn Storage>, source: &ConfigSource) -> Self {
        let mut policy = Self::with_config(
            repo,
            notes.clone(),
            FoundConfig::find(repo, &*notes, source),
        );
        // All worktrees share one journal, so an old branch in one worktree must not turn off syncing.
        if policy.route.is_none() && source.prefer == Prefer::Current {
            let of_main = ConfigSource {
                prefer: Prefer::Main,
                ..source.clone()
            };
            policy.route = FoundConfig::find(repo, &*notes, &of_main).config.sync;
        }
        policy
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

    /// Whether the config file's text has changed since the policy was opened.
    pub fn has_changed(&self, source: &ConfigSource) -> bool {
        FoundConfig::find(&self.repo, &*self.notes, source).text != self.found.text
    }

    /// Bases later verdicts on `config`, which is the remote's newer config. The notifiers and sync settings still come
    /// from the clone's own file.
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

    /// The former names of channels. Changing them under a seal is a breach, which stops every effect.
    pub fn renames(&self) -> BTreeMap<ChannelName, ChannelName> {
        self.judged().renames()
    }

    /// Saves a copy of the config as the last good config.
    pub fn remember(&self) {
        self.found.remember(&*self.notes);
    }

    /// The rules in force under `seals`, which were read from the file `journal`. Also updates the clone's notes about
    /// the seal.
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
            .differences(&coverage::comparable(self.judged(), &seal.rules));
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

    /// The rules for a clone whose config file does not match the seal: a copy that does match, or else rules rebuilt
    /// from the seal. The file's other queues are added, so that their posts can be recorded, and their names are
    /// returned too.
    fn as_sealed(&self, seal: Option<&SealedRules>) -> (Arc<Config>, BTreeSet<QueueName>) {
        let matches =
            |config: &Config| seal.is_none_or(|seal| coverage::comparable(config, seal) == *seal);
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
    /// The config to use for `purpose`.
    pub fn config(&self, purpose: Purpose) -> Result<&Arc<Config>> {
        match (&self.condition, purpose) {
            (Condition::Misnamed(error), _)
            | (Condition::Broken(error), Purpose::Verdict | Purpose::Effect) => Err(error.clone()),
            (_, Purpose::Fact | Purpose::Verdict) => Ok(&self.rules),
            (_, Purpose::Effect) => Ok(&self.own),
        }
    }

    /// The config for verdicts and notices, for a command that has already called [`Self::config`].
    pub fn rules(&self) -> &Arc<Config> {
        &self.rules
    }

    /// Whether the config file was read, is missing or is broken.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// A warning that a fallback config is in use instead of the file, if that is so.
    pub fn warning(&self) -> Option<Error> {
        match &self.condition {
            Condition::Good | Condition::Misnamed(_) => None,
            Condition::Vanished => Some(
                Error::new(format!(
                    "{FILE_NAME} has vanished, so the last good one is in use"
                ))
                .hint("bring it back; or, for the defaults, make it an empty file"),
            ),
            Condition::Broken(error) => Some(
                error
                    .clone()
                    .hint("receipts are still written, but nothing is watched until it is mended"),
            ),
        }
    }

    /// Whether the settings of a queue can be trusted with a verdict.
    pub fn can_judge(&self, queue: &QueueName) -> bool {
        !self.unsealed_queues.contains(queue)
    }

    /// Fails if the config file has vanished, so that a command from the last good config is never run. The checkout
    /// may be an old branch, which that command was never meant to deploy or post from.
    pub fn require_file(&self) -> Result<()> {
        match self.condition {
            Condition::Vanished => Err(Error::new(format!(
                "{FILE_NAME} has vanished, so its command is not run"
            ))
            .hint("check out a branch that has it")),
            _ => Ok(()),
        }
    }

    /// How any run of `channel` would violate the seal, if it would.
    pub fn breach_on(&self, channel: &ChannelName) -> Option<String> {
        let is_unknown = self.is_sealed && !self.rules.channels.contains_key(channel);
        self.breach
            .clone()
            .or_else(|| is_unknown.then(|| format!("the seal has no channel {channel:?}")))
    }

    /// As [`Self::breach_on`], but also checks a run's `command` and `timeout`. `command` is `None` if the command
    /// would not run from the root of the worktree.
    pub fn breach_by(
        &self,
        channel: &ChannelName,
        command: Option<&[OsString]>,
        timeout: Span,
    ) -> Option<String> {
        self.breach_on(channel).or_else(|| {
            if !self.is_sealed {
                return None;
            }
            let sealed = self.rules.channels.get(channel)?;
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

    /// Refuses `flag` if the guards are sealed. This is for flags that loosen a guard but leave no record to sign.
    pub fn forbid_under_seal(&self, flag: &str) -> Result<()> {
        if self.is_sealed {
            Err(Error::refused(
                Refusal::Sealed,
                format!("the guards are sealed, and {flag} would loosen one"),
            ))
        } else {
            Ok(())
        }
    }
}
