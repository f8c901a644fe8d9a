//! Opening a workspace: finding the repository, its journal, its policy and its remote.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

use super::{Listener, Options, SYNC_TIMEOUT, Workspace, link};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::ledger::journal::Journal;
use crate::ledger::journal::line::{Signer, Writer};
use crate::ledger::policy::{self, Policy};
use crate::ledger::{Consistency, Ledger};
use crate::sys::ssh;
use crate::time::HostClock;

impl Workspace {
    /// Opens the repository that holds `dir`. A config that cannot be read is no error yet, since
    /// facts are recorded without one.
    pub fn open(dir: &Path, options: Options, listener: Arc<dyn Listener>) -> Result<Self> {
        Self::with_clock(dir, options, listener, Arc::new(HostClock::from_env()?))
    }

    /// Opens the same folder again, on the same clock.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Self::with_clock(
            self.repo.opened_at(),
            self.options.clone(),
            self.listener.clone(),
            self.clock.clone(),
        )
    }

    fn with_clock(
        dir: &Path,
        options: Options,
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
        let policy = Policy::open(
            &repo,
            journal.clone(),
            options.config_file.as_deref(),
            options.prefer,
        );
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
        let (hearer, watcher) = (listener.clone(), listener.clone());
        let ledger = Ledger::new(
            journal.clone(),
            clock.clone(),
            link,
            writer,
            move |warning| hearer.warn(warning),
        )
        .showing(Arc::new(move |doing| watcher.busy(doing)));
        Ok(Self {
            options,
            listing,
            ..Self::of_parts(repo, journal, clock, ledger, policy, listener)
        })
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
            fetches: RefCell::default(),
        }
    }
}
