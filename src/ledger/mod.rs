//! The one way to write: [`Ledger::transact`] syncs, locks, folds, decides, appends and publishes.
//!
//! Nothing else appends to the journal or talks to the remote. No rule is known here: a decision is
//! a function that the caller passes in.

mod checkpoint;
pub mod journal;
pub mod policy;
pub mod state;

mod index;

mod masking;
mod replay;
mod results;
mod search;
mod snapshot;
mod sync;
#[cfg(test)]
mod tests;
mod transact;
mod transaction;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

pub use masking::mask_briefing;
pub use replay::Damage;
pub use results::ResultList;
pub use search::Filter;
pub use snapshot::{Snapshot, Stored};
pub use sync::{Link, Remote, Traffic};
pub use transaction::Transaction;

use crate::error::Error;
use crate::ledger::journal::line::Writer;
use crate::ledger::journal::{Note, Storage};
use crate::sys::secrets::Masker;
use crate::time::{Clock, Instant};

/// How far a transaction must agree with other clones. Without `sync`, all three are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    /// The remote is not contacted. New records are pushed by a later sync.
    Local,
    /// The level for recording a fact. If the remote is unreachable, the fact is kept locally with a warning.
    Shared,
    /// The level for a claim, which holds only once the remote has accepted it on top of the state that it was decided
    /// on.
    Exclusive(Fallback),
}

/// What becomes of a claim when the remote cannot accept it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    /// The transaction fails, and nothing is written.
    Stop,
    /// The fallback for a claim that a person asked for: decide on this clone's copy, with a warning. The clone must
    /// have synced and lost nothing since, and the remote must be unreachable, not lost or busy.
    ByHand,
    /// The fallback for a verdict: decide on this clone's copy if the clone has synced before.
    Verdict,
    /// The claim is always decided on this clone's copy.
    Always,
}

/// A callback that reports the start of slow work. The work lasts until the returned guard is dropped.
pub type Busy = Arc<dyn Fn(&'static str) -> Box<dyn Any> + Send + Sync>;

/// One command's access to the journal and to the remote that shares it.
pub struct Ledger {
    storage: Arc<dyn Storage>,
    clock: Arc<dyn Clock>,
    link: Option<Link>,
    /// The author named in new records, and the key that signs them.
    pub writer: Writer,
    warn: Box<dyn Fn(&Error) + Send>,
    busy: Busy,
    /// The time spent on exchanges that failed. Once it reaches the timeout, no more are tried.
    wasted: Cell<Duration>,
    last_failure: RefCell<Option<sync::SyncFailure>>,
    has_pulled: Cell<bool>,
    /// Whether the next exchange may do without a pull.
    skips_pull: Cell<bool>,
    /// Accepted lines that this clone's journal may lack.
    expected: RefCell<Vec<u8>>,
    doubts: RefCell<Vec<String>>,
    /// The former names of channels, which every fold applies.
    pub renames: RefCell<replay::Renames>,
}

/// The time of this clone's last successful sync, and the error of its latest sync if that failed.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct LastSync {
    pub worked_at: Option<Instant>,
    /// The error message of the latest sync, if it failed.
    pub failure: Option<String>,
}

impl Ledger {
    /// A ledger on `storage`. `warn` is called for errors that do not stop a transaction.
    pub fn new(
        storage: Arc<dyn Storage>,
        clock: Arc<dyn Clock>,
        link: Option<Link>,
        writer: Writer,
        warn: impl Fn(&Error) + Send + 'static,
    ) -> Self {
        Self {
            storage,
            clock,
            link,
            writer,
            warn: Box::new(warn),
            busy: Arc::new(|_| Box::new(())),
            wasted: Cell::default(),
            last_failure: RefCell::default(),
            has_pulled: Cell::default(),
            skips_pull: Cell::default(),
            expected: RefCell::default(),
            doubts: RefCell::default(),
            renames: RefCell::default(),
        }
    }

    /// Sets the callback that the ledger calls when it starts slow work.
    pub fn showing(self, busy: Busy) -> Self {
        Self { busy, ..self }
    }

    /// The current time by the ledger's clock.
    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    /// Whether this clone has seen the ref of `link`, and still holds every record that it held then.
    pub fn can_restore(&self, link: &Link) -> bool {
        sync::Cursor::load(&*self.storage, link)
            .is_some_and(|cursor| cursor.has_met_ref || cursor.commit.is_some())
    }

    /// Queues accepted lines for the next transaction, which first appends any that the journal lacks, so that its own
    /// records sort after them.
    pub fn expect(&self, lines: &[u8]) {
        self.expected.borrow_mut().extend(lines);
    }

    /// Spares the next exchange its pull, for a caller whose last exchange has only just ended. A claim stays exclusive,
    /// since its push fails if the remote has moved.
    pub fn skip_next_pull(&self) {
        self.skips_pull.set(self.last_failure.borrow().is_none());
    }

    /// Whether there is a remote.
    pub fn is_shared(&self) -> bool {
        self.link.is_some()
    }

    /// Whether this clone has ever been in sync with the remote, which makes its copy worth judging. Always true
    /// without a remote.
    pub fn has_synced(&self) -> bool {
        self.link
            .as_ref()
            .is_none_or(|link| sync::Cursor::was_ever_saved(&*self.storage, link))
    }

    /// The saved status of this clone's most recent syncs.
    pub fn last_sync(&self) -> LastSync {
        Note::last_sync().read(&*self.storage).unwrap_or_default()
    }

    /// Whether the last exchange with the remote failed.
    pub fn is_cut_off(&self) -> bool {
        self.last_failure.borrow().is_some()
    }

    /// The warnings so far. Each means that this clone may lack records, or the remote may.
    pub fn doubts(&self) -> Vec<String> {
        self.doubts.borrow().clone()
    }

    /// Records and reports a warning, unless the same warning has been given already.
    pub fn doubt(&self, error: &Error) {
        // A doubt goes on into reports and a check's result.
        let message = Masker::current().message(&error.message);
        let mut doubts = self.doubts.borrow_mut();
        if !doubts.iter().any(|said| said.ends_with(&message)) {
            doubts.push(message);
            (self.warn)(error);
        }
    }
}
