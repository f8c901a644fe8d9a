//! What every operation starts from: one repository, with its policy, clock and ledger.

mod author;
pub(crate) mod commits;
pub(crate) mod edits;
pub(crate) mod enclosing;
pub mod freeze;
pub mod journal;
mod open;
mod origin;
pub mod rules;
pub mod seal;
mod steps;
pub mod text;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::edits::Changes;
pub use self::steps::Written;
pub(crate) use self::steps::{
    FOR_A_VERDICT, is_forgetful, lost_records, note_sighting, note_timetables,
};
use crate::config::{Config, Syncing};
use crate::error::{Context, Error, Result};
use crate::git::{Listing, RemoteRef, Repo};
use crate::ledger::journal::{Cache, Journal};
use crate::ledger::policy::{ConfigSource, Effective, Policy, Prefer, Purpose, Seals};
use crate::ledger::{Consistency, Fallback, Ledger, Link, Snapshot, Transaction};
use crate::time::{HostClock, Instant, Span};
use crate::workspace::commits::{Commits, History, Wanted};

const SYNC_TIMEOUT: Span = Span::seconds(30);

/// A receiver for an operation's warnings, notes and progress.
pub trait Listener: Send + Sync {
    /// Reports an error that does not stop the operation.
    fn warn(&self, warning: &Error);

    /// Reports an event that a person who is watching would want to know about.
    fn note(&self, news: &str);
    /// Reports the start of slow work, which lasts until the returned guard is dropped.
    fn busy(&self, _doing: &'static str) -> Box<dyn Any> {
        Box::new(())
    }
}

/// The options for opening a workspace: which config to use, and the signing key.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A file to use in place of `kittyclaw.toml`.
    pub config_file: Option<PathBuf>,
    pub prefer: Prefer,
    /// The SSH key that signs each record.
    pub key: Option<PathBuf>,
}

/// One repository, opened for one command. Several can be used from several threads.
pub struct Workspace {
    pub(crate) config_committed_at: std::cell::OnceCell<Option<Instant>>,
    pub(crate) repo: Repo,
    pub(crate) journal: Arc<Journal>,
    pub(crate) clock: Arc<HostClock>,
    pub(crate) ledger: Ledger,
    policy: Policy,
    /// The rules in force when the journal was last read.
    effective: RefCell<Option<Arc<Effective>>>,
    pub options: Options,
    source: ConfigSource,
    listener: Arc<dyn Listener>,
    has_warned_of_config: Cell<bool>,
    history: RefCell<History>,
    /// The worktree's changes, for the views, which need not see a later one.
    changes: OnceCell<Arc<Changes>>,
    /// The remote's branch listing, which a sync fills in on request.
    pub(crate) listing: Arc<Mutex<Listing>>,
}

impl Workspace {
    /// Whether the config file has changed since the workspace was opened.
    pub(crate) fn has_config_changed(&self) -> bool {
        self.policy.has_changed(&self.source)
    }

    /// The time by this workspace's clock.
    pub fn now(&self) -> Instant {
        self.ledger.now()
    }

    /// The name that the config gives the repository, if it gives one.
    pub fn given_name(&self) -> Option<String> {
        self.policy().rules().name.clone()
    }

    /// The repository's name: the config's, or else that of its main worktree's folder.
    pub fn name(&self) -> String {
        self.given_name()
            .unwrap_or_else(|| folder_name(&self.home()))
    }

    /// The rules in force, as far as this command has read the journal.
    pub(crate) fn policy(&self) -> Arc<Effective> {
        if self.effective.borrow().is_none() && self.policy.has_met_seal {
            // The error is ignored: an unreadable journal is treated below as a journal that has lost its seal.
            let _ = self.read(Consistency::Local);
        }
        let known = self.effective.borrow().clone();
        known.unwrap_or_else(|| self.resolve(&Seals::default()))
    }

    fn resolve(&self, seals: &Seals) -> Arc<Effective> {
        let effective = Arc::new(self.policy.resolve(seals, self.journal.path()));
        self.effective.replace(Some(effective.clone()));
        effective
    }

    /// The config that the policy gives for `purpose`. Warns once if that config is a fallback for the file.
    pub(crate) fn config(&self, purpose: Purpose) -> Result<Arc<Config>> {
        let policy = self.policy();
        let config = policy.config(purpose)?.clone();
        if let Some(warning) = policy.warning()
            && !self.has_warned_of_config.replace(true)
        {
            self.listener.warn(&warning);
        }
        Ok(config)
    }

    /// The journal after a sync, and the rules to judge it by.
    pub(crate) fn read_for_verdict(&self) -> Result<(Arc<Config>, Snapshot)> {
        self.config(Purpose::Verdict)?;
        let snapshot = self.read(crate::workspace::FOR_A_VERDICT)?;
        Ok((self.config(Purpose::Verdict)?, snapshot))
    }

    /// As [`Self::read_for_verdict`], for a view that compares with the branch that `max_behind` watches.
    pub(crate) fn read_for_comparison(&self) -> Result<(Arc<Config>, Snapshot)> {
        if self
            .policy()
            .rules()
            .channels
            .values()
            .any(|channel| channel.max_behind.is_some())
        {
            self.want_branches();
        }
        self.read_for_verdict()
    }

    /// Has the next sync list the remote's branches too, if the code is on that remote. That saves a connection.
    pub(crate) fn want_branches(&self) {
        let is_same_remote = self
            .code_remote()
            .zip(self.policy.route.as_ref())
            .is_some_and(|((code, _), sync)| code == sync.remote);
        if is_same_remote && let Ok(mut listing) = self.listing.lock() {
            *listing = Listing::Wanted;
        }
    }

    /// The journal after a sync, which lists the remote's branches too.
    pub(crate) fn read_with_branches(&self) -> Result<Snapshot> {
        self.want_branches();
        self.read(FOR_A_VERDICT)
    }

    /// Judges by the remote's newer config from now on.
    pub(crate) fn judge_by(&self, config: Config) -> Result<()> {
        self.policy.judge_by(config);
        self.ledger.renames.replace(self.policy.renames());
        self.read(Consistency::Local).map(drop)
    }

    /// The commit time of the config used for judging; `None` if it has uncommitted changes or was given with
    /// `--config`.
    pub(crate) fn config_committed_at(&self) -> Option<Instant> {
        *self.config_committed_at.get_or_init(|| {
            if self.options.config_file.is_some() {
                return None;
            }
            let root = self.config_root();
            let commit = self.source.pulled.or_else(|| self.repo.parked_from(&root));
            crate::git::committed_at(&root, crate::config::FILE_NAME, commit)
        })
    }

    /// The config and sync warnings that keep any verdict in this workspace from being plain ok.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let config = self.policy().warning().map(|warning| warning.message);
        config.into_iter().chain(self.ledger.doubts()).collect()
    }

    /// Runs one transaction under the rules that are in force at that point of the journal. Its records are signed if
    /// the caller has given a key.
    pub(crate) fn transact<T>(
        &self,
        consistency: Consistency,
        mut decide: impl FnMut(&mut Transaction, &Effective) -> Result<T>,
    ) -> Result<T> {
        self.config(Purpose::Fact)?;
        self.policy.remember();
        self.ledger.transact(consistency, |transaction| {
            let policy = self.resolve(&transaction.known_state().seals);
            let outcome = decide(transaction, &policy)?;
            require_route(&policy, consistency, transaction)?;
            Ok(outcome)
        })
    }

    /// As [`Self::transact`], for a decision that asks about commits. A fetch would hold up every other writer, so a
    /// decision that needs one is dropped, and made again afterwards.
    pub(crate) fn transact_on_commits<T>(
        &self,
        consistency: Consistency,
        mut decide: impl FnMut(&mut Transaction, &Effective, Commits<'_>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let decision = self.transact(consistency, |transaction, policy| {
                let wanted = RefCell::<Wanted>::default();
                let outcome = decide(transaction, policy, self.commits().noting(&wanted));
                let wanted = wanted.into_inner();
                if wanted.is_empty() {
                    return outcome.map(Decision::Made);
                }
                transaction.abandon();
                Ok(Decision::FetchFirst(wanted))
            })?;
            match decision {
                Decision::Made(outcome) => return Ok(outcome),
                Decision::FetchFirst(wanted) => self.commits().get(wanted),
            }
            self.ledger.skip_next_pull();
        }
    }

    /// As [`Self::transact`] on this clone's copy, but nothing is written.
    pub(crate) fn rehearse<T>(
        &self,
        decide: impl FnOnce(&mut Transaction, &Effective) -> Result<T>,
    ) -> Result<T> {
        self.ledger.rehearse(|transaction| {
            let policy = self.resolve(&transaction.known_state().seals);
            decide(transaction, &policy)
        })
    }

    /// The journal, after the sync that `consistency` calls for.
    pub(crate) fn read(&self, consistency: Consistency) -> Result<Snapshot> {
        let snapshot = self.ledger.read(consistency)?;
        self.resolve(&snapshot.known_state().seals);
        Ok(snapshot)
    }

    /// The remote to fetch commits from, and its inactivity timeout; `None` unless `sync`, `max_behind` or `observe` is
    /// configured, or once a sync has failed.
    pub(crate) fn code_remote(&self) -> Option<(String, std::time::Duration)> {
        let sync = self.policy.route.as_ref();
        let is_wanted = sync.is_some()
            || self
                .policy()
                .rules()
                .channels
                .values()
                .any(|channel| channel.max_behind.is_some() || channel.observe.is_some());
        let address = self
            .repo
            .default_remote()
            .or(sync.map(|sync| sync.remote.clone()));
        let timeout = sync.and_then(|sync| sync.timeout).unwrap_or(SYNC_TIMEOUT);
        let is_usable = is_wanted && self.ledger.doubts().is_empty();
        is_usable.then_some((address?, timeout.into()))
    }

    /// The consistency level for an effect that a person asks for. The effect proceeds without the remote only if the
    /// config allows that.
    pub(crate) fn consistency_by_hand(&self) -> Consistency {
        let is_required = self.policy.route.as_ref().is_none_or(Syncing::is_required);
        Consistency::Exclusive(if is_required {
            Fallback::Stop
        } else {
            Fallback::ByHand
        })
    }

    pub(crate) fn warn(&self, warning: impl Into<Error>) {
        self.listener.warn(&warning.into());
    }

    pub(crate) fn note(&self, news: &str) {
        self.listener.note(news);
    }

    /// Reports the start of slow work, which lasts until the returned guard is dropped.
    pub(crate) fn busy(&self, doing: &'static str) -> Box<dyn Any> {
        self.listener.busy(doing)
    }

    /// The working directory for commands that the config names.
    pub(crate) fn config_root(&self) -> PathBuf {
        let beside_file = || {
            Some(
                crate::sys::path::parent(&crate::sys::path::canonical(
                    self.options.config_file.as_ref()?,
                ))
                .to_owned(),
            )
        };
        self.policy()
            .rules()
            .root
            .clone()
            .or_else(beside_file)
            .unwrap_or_else(|| self.repo.common_dir().into())
    }

    /// The main worktree, or the repository itself if it is bare.
    pub(crate) fn home(&self) -> PathBuf {
        self.repo
            .main_worktree()
            .unwrap_or_else(|| self.repo.common_dir().into())
    }
}

/// How a decision that asks about commits has ended.
enum Decision<T> {
    Made(T),
    FetchFirst(Wanted),
}

/// Refuses a claim that would go through a ref which the seal no longer uses, where no other clone would see it. A
/// watchdog whose config differs from the sealed config may still report that on the old ref.
fn require_route(
    policy: &Effective,
    consistency: Consistency,
    transaction: &Transaction,
) -> Result<()> {
    let (Consistency::Exclusive(fallback), true) = (consistency, policy.is_off_route) else {
        return Ok(());
    };
    let hint = match policy.breach {
        None => "run this again, and it goes by the new setting",
        Some(_) if fallback == Fallback::Verdict || transaction.size() == 0 => return Ok(()),
        Some(_) => "check out the config that was sealed",
    };
    Err(Error::new("a new seal has changed `sync`").hint(hint))
}

/// The name of the repository at `path`, without a bare repository's suffix.
pub(crate) fn folder_name(path: &Path) -> String {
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
pub(crate) fn link(
    repo: &Repo,
    journal: &Journal,
    sync: &Syncing,
    timeout: Span,
    listing: Arc<Mutex<Listing>>,
) -> Link {
    let mut remote = RemoteRef::new(repo, &sync.remote, &sync.reference, |key| {
        journal.beside(&Cache::objects(key))
    });
    remote.listing = listing;
    Link {
        remote: Box::new(remote),
        timeout: sync.timeout.unwrap_or(timeout).into(),
        may_create: sync.may_create(),
    }
}

/// The path of this program.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe().context(|| "cannot find this program's own path")
}
