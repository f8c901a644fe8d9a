//! Opening a workspace: finding the repository, its journal, its policy and its remote.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

use super::{Listener, Options, SYNC_TIMEOUT, Workspace, link};
use crate::config::{Config, Secret};
use crate::error::{Error, Result};
use crate::git::{ObjectId, Repo};
use crate::ledger::journal::Journal;
use crate::ledger::journal::line::{Signer, Writer};
use crate::ledger::policy::{self, ConfigSource, Policy};
use crate::ledger::{Consistency, Ledger};
use crate::sys::secrets::Masker;
use crate::sys::ssh;
use crate::time::HostClock;

impl Workspace {
    /// Opens the repository that holds `dir`. A config that cannot be read is no error yet, since
    /// facts are recorded without one.
    pub fn open(dir: &Path, options: Options, listener: Arc<dyn Listener>) -> Result<Self> {
        let source = ConfigSource {
            file: options.config_file.clone(),
            prefer: options.prefer,
            pulled: None,
        };
        Self::with_clock(
            dir,
            options,
            source,
            listener,
            Arc::new(HostClock::from_env()?),
        )
    }

    /// Opens the same folder again, on the same clock.
    pub(crate) fn reopen(&self) -> Result<Self> {
        self.reopen_with(self.source.clone())
    }

    /// Opens the same folder again, with the config of the commit that it is about to be pulled to.
    pub(crate) fn reopen_at(&self, tip: ObjectId) -> Result<Self> {
        self.reopen_with(ConfigSource {
            pulled: Some(tip),
            ..self.source.clone()
        })
    }

    fn reopen_with(&self, source: ConfigSource) -> Result<Self> {
        Self::with_clock(
            self.repo.opened_at(),
            self.options.clone(),
            source,
            self.listener.clone(),
            self.clock.clone(),
        )
    }

    fn with_clock(
        dir: &Path,
        options: Options,
        source: ConfigSource,
        listener: Arc<dyn Listener>,
        clock: Arc<HostClock>,
    ) -> Result<Self> {
        let repo = Repo::open(dir)?;
        let has_seal = |journal: &Journal| {
            let ledger = Ledger::new(
                Arc::new(journal.clone()),
                clock.clone(),
                None,
                Writer::default(),
                |_| {},
            );
            ledger
                .read(Consistency::Local)
                .is_ok_and(|snapshot| snapshot.known_state().seals.current.is_some())
        };
        let journal = Arc::new(policy::journal_in_force(&repo, has_seal));
        if crate::sys::env("KITTYCLAW_JOURNAL").is_some()
            && journal.path() != Journal::of(&repo).path()
        {
            listener.warn(&Error::new(
                "the guards are sealed, so KITTYCLAW_JOURNAL is ignored",
            ));
        }
        let policy = Policy::open(&repo, journal.clone(), &source);
        let listing = Arc::default();
        let link = policy
            .route
            .as_ref()
            .map(|sync| link(&repo, &journal, sync, SYNC_TIMEOUT, Arc::clone(&listing)));
        let signer = options
            .key
            .clone()
            .map(|key| Arc::new(move |message: &[u8]| ssh::sign(&key, message)) as Signer);
        let writer = Writer {
            author: crate::workspace::author::find(&repo),
            signer,
        };
        let hearer = listener.clone();
        let watcher = listener.clone();
        let ledger = Ledger::new(
            journal.clone(),
            clock.clone(),
            link,
            writer,
            move |warning| hearer.warn(warning),
        )
        .showing(Arc::new(move |doing| watcher.busy(doing)));
        let workspace = Self {
            options,
            source,
            listing,
            ..Self::of_parts(repo, journal, clock, ledger, policy, listener)
        };
        Masker::learn(secrets_of(workspace.policy().rules()));
        Ok(workspace)
    }

    /// A workspace with the default options, whose ledger and policy may be a simulation's.
    pub(crate) fn of_parts(
        repo: Repo,
        journal: Arc<Journal>,
        clock: Arc<HostClock>,
        ledger: Ledger,
        policy: Policy,
        listener: Arc<dyn Listener>,
    ) -> Self {
        ledger.renames.replace(policy.renames());
        Self {
            listing: Arc::default(),
            config_committed_at: Default::default(),
            repo,
            journal,
            clock,
            ledger,
            policy,
            effective: RefCell::default(),
            options: Options::default(),
            listener,
            has_warned_of_config: Cell::new(false),
            history: RefCell::default(),
            changes: Default::default(),
            source: ConfigSource::default(),
        }
    }
}

/// The values of the variables that `config` names, and its notifiers' URLs.
fn secrets_of(config: &Config) -> Vec<String> {
    let mut secrets = Vec::new();
    for value in config
        .secret_variables()
        .into_iter()
        .filter_map(crate::sys::env_text)
    {
        // A header's value may be a scheme and a token, and a program may print the token alone.
        secrets.extend(value.split_once(' ').map(|(_, token)| token.to_owned()));
        secrets.push(value);
    }
    for notifier in config.notifiers.values() {
        // A URL that is only a host holds no secret, and may be the start of a probe's URL.
        if let Some(Secret::Url(url)) = notifier.url()
            && (url.path() != "/" || url.query().is_some())
        {
            secrets.push(url.as_str().trim_end_matches('/').into());
        }
    }
    secrets
}
