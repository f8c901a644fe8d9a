//! What every operation starts from: one repository, with its config, clock and ledger.

use std::any::Any;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{Condition, Config, FILE_NAME, FoundConfig, Prefer, Syncing};
use crate::error::{Context, Error, Result};
use crate::git::{RemoteRef, Repo};
use crate::journal::Journal;
use crate::journal::line::Signer;
use crate::ledger::{Consistency, Fallback, Ledger, Link, Snapshot, Transaction};
use crate::model::{ChannelName, Origin, Receipt, RunId};
use crate::process::output::logs::Logs;
use crate::time::{Clock, HostClock, Instant, Span};

const SYNC_TIMEOUT: Span = Span::seconds(30);

/// Hears what an operation has to say while it works.
pub trait Listener: Send + Sync {
    /// Something went wrong, and the operation goes on.
    fn warn(&self, warning: &Error);

    /// Something happened that a person who is watching would want to know.
    fn note(&self, news: &str);
    /// Work has begun that may take a while. It lasts until the result is dropped.
    fn busy(&self, _doing: &'static str) -> Box<dyn Any> {
        Box::new(())
    }
}

/// Which config a workspace goes by.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A file to use in place of `kittyclaw.toml`.
    pub config_file: Option<PathBuf>,
    pub prefer: Prefer,
    /// The SSH key to sign with, where a command may loosen a guard.
    pub key: Option<PathBuf>,
}

/// One repository, opened for one command. Several can be used from several threads.
pub struct Workspace {
    pub(super) repo: Repo,
    pub(super) journal: Arc<Journal>,
    pub(super) clock: Arc<HostClock>,
    pub(super) ledger: Ledger,
    pub(super) found: FoundConfig,
    /// The journal in which this clone has met a seal.
    pub(super) sealed_journal: Option<PathBuf>,
    /// The settings that the ledger syncs by. Under a seal they are those last known to be sealed.
    pub(super) route: Option<Syncing>,
    pub options: Options,
    listener: Arc<dyn Listener>,
    has_warned_of_config: Cell<bool>,
}

impl Workspace {
    /// Opens the repository that holds `dir`. A config that cannot be read is no error yet, since
    /// facts are recorded without one.
    pub fn open(dir: &Path, options: Options, listener: Arc<dyn Listener>) -> Result<Self> {
        Self::with_clock(dir, options, listener, Arc::new(HostClock::from_env()?))
    }

    /// Opens the same folder again, on the same clock.
    pub(super) fn reopen(&self) -> Result<Self> {
        Self::with_clock(
            self.repo.opened_at(),
            self.options.clone(),
            self.listener.clone(),
            self.clock.clone(),
        )
    }

    /// Whether the config file says something else than when the workspace was opened.
    pub(super) fn has_config_changed(&self) -> bool {
        let file = self.options.config_file.as_deref();
        FoundConfig::find(&self.repo, file, self.options.prefer).text != self.found.text
    }

    fn with_clock(
        dir: &Path,
        options: Options,
        listener: Arc<dyn Listener>,
        clock: Arc<HostClock>,
    ) -> Result<Self> {
        let repo = Repo::open(dir)?;
        let (named, sealed_journal) = (Journal::of(&repo), super::seal::sealed_journal(&repo));
        let journal = Arc::new(
            sealed_journal
                .iter()
                .fold(named.clone(), |journal, path| journal.at(path)),
        );
        if journal.path() != named.path() && crate::sys::env("KITTYCLAW_JOURNAL").is_some() {
            listener.warn(&Error::new(
                "the guards are sealed, so KITTYCLAW_JOURNAL is ignored",
            ));
        }
        let find = |prefer| FoundConfig::find(&repo, options.config_file.as_deref(), prefer);
        let found = find(options.prefer);
        // The journal is one for all worktrees, so an old branch in one of them cannot unshare it.
        let of_main =
            || (options.prefer == Prefer::Current).then(|| find(Prefer::Main).config.sync)?;
        let as_sealed = sealed_journal
            .as_ref()
            .and_then(|_| FoundConfig::sealed_copy(&repo)?.sync);
        let route = as_sealed.or(found.config.sync.clone()).or_else(of_main);
        let link = route
            .as_ref()
            .map(|sync| link(&repo, &journal, sync, SYNC_TIMEOUT));
        let (hearer, watcher) = (listener.clone(), listener.clone());
        let ledger = Ledger::new(
            journal.clone(),
            clock.clone(),
            link,
            super::author::find(&repo),
            move |warning| hearer.warn(warning),
        )
        .showing(Arc::new(move |doing| watcher.busy(doing)));
        Ok(Self {
            repo,
            journal,
            clock,
            ledger,
            found,
            sealed_journal,
            route,
            options,
            listener,
            has_warned_of_config: Cell::new(false),
        })
    }

    /// The time by this workspace's clock.
    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    /// The name that the config gives the repository, if it gives one.
    pub fn given_name(&self) -> Option<&str> {
        self.found.config.name.as_deref()
    }

    /// The repository's name: the config's, or else that of its main worktree's folder.
    pub fn name(&self) -> String {
        self.given_name()
            .map_or_else(|| folder_name(&self.home()), String::from)
    }

    /// The config, for a verdict or an effect. It is an error if the file cannot be read.
    pub(super) fn config(&self) -> Result<&Config> {
        match &self.found.condition {
            Condition::Broken(error) => Err(error.clone()),
            _ => self.config_for_facts(),
        }
    }

    /// The config, or its stand-in with a warning: what has happened is recorded in any case.
    pub(super) fn config_for_facts(&self) -> Result<&Config> {
        if let Condition::Misnamed(error) = &self.found.condition {
            return Err(error.clone());
        }
        if let Some(warning) = self
            .config_warning()
            .filter(|_| !self.has_warned_of_config.replace(true))
        {
            self.listener.warn(&warning);
        }
        Ok(&self.found.config)
    }

    fn config_warning(&self) -> Option<Error> {
        match &self.found.condition {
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

    /// Why a verdict here cannot be plain ok, whatever it finds.
    pub(super) fn doubts(&self) -> Vec<String> {
        let config = self.config_warning().map(|warning| warning.message);
        config.into_iter().chain(self.ledger.doubts()).collect()
    }

    /// Runs one transaction. A command that writes also keeps the config as the last good one.
    pub(super) fn transact<T>(
        &self,
        consistency: Consistency,
        mut decide: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.found.remember(&self.repo);
        self.ledger.transact(consistency, |transaction| {
            self.note_seal(transaction.known_state());
            let outcome = decide(transaction)?;
            self.require_sealed_route(consistency, transaction)?;
            Ok(outcome)
        })
    }

    /// Records a fact that may loosen a guard, and signs it if the caller has given a key.
    pub(super) fn transact_with_key<T>(
        &self,
        decide: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let Some(signer) = self.signer() else {
            return self.transact(Consistency::Shared, decide);
        };
        self.found.remember(&self.repo);
        self.ledger.transact_signed(signer, decide)
    }

    pub(super) fn signer(&self) -> Option<Signer> {
        let key = self.options.key.clone()?;
        Some(Arc::new(move |message| {
            crate::sys::ssh::sign(&key, message)
        }))
    }

    /// The journal, after the sync that `consistency` calls for.
    pub(super) fn read(&self, consistency: Consistency) -> Result<Snapshot> {
        self.ledger
            .read(consistency)
            .inspect(|snapshot| self.note_seal(snapshot.known_state()))
    }

    /// For an effect that a person asks for, which may go on without the remote unless the config
    /// forbids that.
    pub(super) fn by_hand(&self) -> Consistency {
        let is_required = self
            .found
            .config
            .sync
            .as_ref()
            .is_some_and(|sync| sync.required);
        Consistency::Exclusive(if is_required {
            Fallback::Stop
        } else {
            Fallback::ByHand
        })
    }

    /// Refuses to run a command that only the last good config names. The checkout may be an old
    /// branch, which that command was never meant to deploy or post from.
    pub(super) fn require_config_file(&self) -> Result<()> {
        match self.found.condition {
            Condition::Vanished => Err(Error::new(format!(
                "{FILE_NAME} has vanished, so its command is not run"
            ))
            .hint("check out a branch that has it")),
            _ => Ok(()),
        }
    }

    pub(super) fn warn(&self, warning: impl Into<Error>) {
        self.listener.warn(&warning.into());
    }

    pub(super) fn note(&self, news: &str) {
        self.listener.note(news);
    }

    /// Says that work has begun that may take a while. It lasts until the result is dropped.
    pub(super) fn busy(&self, doing: &'static str) -> Box<dyn Any> {
        self.listener.busy(doing)
    }

    /// The output that is kept of this journal's attempts.
    pub(super) fn logs(&self) -> Logs {
        Logs {
            root: self.journal.beside("logs"),
            sharing: self.journal.sharing,
        }
    }

    /// Where a command that the config names is run.
    pub(super) fn config_root(&self) -> &Path {
        self.found
            .config
            .root
            .as_deref()
            .unwrap_or(self.repo.common_dir())
    }

    /// The main worktree, or the repository itself if it is bare.
    pub(super) fn home(&self) -> PathBuf {
        self.repo
            .main_worktree()
            .unwrap_or_else(|| self.repo.common_dir().into())
    }

    /// This worktree and its HEAD. A HEAD that cannot be read is no reason to lose a receipt.
    pub(super) fn origin(&self) -> Origin {
        let (commit, branch) = self.repo.head_and_branch().unwrap_or_default();
        Origin {
            commit: commit.map(|id| id.to_string()),
            branch,
            worktree: self
                .repo
                .worktree()
                .map(|path| path.to_string_lossy().into_owned()),
            ..Origin::default()
        }
    }

    /// A receipt with a fresh run id that says where it was written.
    pub(super) fn blank_receipt(&self, channel: ChannelName) -> Result<Receipt> {
        Ok(Receipt {
            channel,
            run: RunId::fresh()?,
            origin: self.origin(),
            ..Receipt::default()
        })
    }
}

/// What a repository at this path is called, without the ending that a bare one has.
pub(super) fn folder_name(path: &Path) -> String {
    let path = if path.ends_with(".git") || path.ends_with(".bare") {
        crate::sys::path::parent(path)
    } else {
        path
    };
    let name = path
        .file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy();
    name.strip_suffix(".git").unwrap_or(&name).into()
}

/// The remote that `sync` names. `timeout` applies unless the config sets one.
pub(super) fn link(repo: &Repo, journal: &Journal, sync: &Syncing, timeout: Span) -> Link {
    Link {
        remote: Box::new(RemoteRef::new(
            repo,
            &sync.remote,
            &sync.reference,
            journal.path(),
        )),
        timeout: sync.timeout.unwrap_or(timeout).into(),
        may_create: sync.may_create,
    }
}

/// The path of this program.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe().context(|| "cannot find this program's own path")
}
