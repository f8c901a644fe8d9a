//! The one way to write: [`Ledger::transact`] syncs, locks, folds, decides, appends and publishes.
//!
//! Nothing else appends to the journal or talks to the remote. No rule is known here: a decision is
//! a function that the caller passes in.

mod checkpoint;

mod index;

mod replay;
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

pub use replay::Damage;
pub use search::Filter;
pub use snapshot::{Snapshot, Stored};
pub use sync::{Link, Remote, Traffic};
pub use transaction::Transaction;

use crate::error::Error;
use crate::journal::line::Writer;
use crate::journal::{Note, Storage};

use crate::time::{Clock, Instant};

/// How far a transaction must agree with other clones. Without `sync`, all three are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    /// The remote is not asked. What is written goes out with a later sync.
    Local,
    /// For a fact. If the remote cannot be reached, it is kept here with a warning.
    Shared,
    /// For a claim. It holds only once the remote has accepted it on top of the state that it was
    /// decided on.
    Exclusive(Fallback),
}

/// What becomes of a claim when the remote cannot accept it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    /// The transaction fails, and nothing is written.
    Stop,
    /// A person has asked for it, so it is decided on this clone's copy, with a warning. That needs
    /// a clone that has synced and lost nothing since, and a remote that is out of reach, not lost or busy.
    ByHand,
    /// It is a verdict, so it is decided on this clone's copy if the clone has synced before.
    Verdict,
    /// It is decided on this clone's copy in any case.
    Always,
}

/// Hears that work of some kind has begun. It lasts until the result is dropped.
pub type Busy = Arc<dyn Fn(&'static str) -> Box<dyn Any> + Send + Sync>;

/// One command's access to the journal and to the remote that shares it.
pub struct Ledger {
    storage: Arc<dyn Storage>,
    clock: Arc<dyn Clock>,
    link: Option<Link>,
    /// Who its records say that they are from, and the key that signs them.
    pub writer: Writer,
    warn: Box<dyn Fn(&Error) + Send>,
    busy: Busy,
    /// The time spent on exchanges that failed. Once it reaches the timeout, no more are tried.
    wasted: Cell<Duration>,
    last_setback: RefCell<Option<sync::Setback>>,
    has_pulled: Cell<bool>,
    /// Lines that have been accepted, and that this clone's journal may lack.
    expected: RefCell<Vec<u8>>,
    doubts: RefCell<Vec<String>>,
    /// The former names of channels, which every fold goes by.
    pub renames: RefCell<replay::Renames>,
}

/// How this clone's syncs have gone.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct LastSync {
    pub worked_at: Option<Instant>,
    /// Why the latest one failed, if it did.
    pub failure: Option<String>,
}

impl Ledger {
    /// A ledger on `storage`. `warn` hears of what goes wrong without stopping a transaction.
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
            last_setback: RefCell::default(),
            has_pulled: Cell::default(),
            expected: RefCell::default(),
            doubts: RefCell::default(),
            renames: RefCell::default(),
        }
    }

    /// The same ledger, which tells `busy` of work that may take a while.
    pub fn showing(self, busy: Busy) -> Self {
        Self { busy, ..self }
    }

    /// The time by its clock.
    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    /// Whether this clone has met the ref of `link`, and still holds all that it held then.
    pub fn can_restore(&self, link: &Link) -> bool {
        sync::Cursor::load(&*self.storage, link)
            .is_some_and(|cursor| cursor.has_met_ref || cursor.commit.is_some())
    }

    /// Has the next transaction first put these accepted lines into the journal, if it lacks them, so that
    /// its own records sort after them.
    pub fn expect(&self, lines: &[u8]) {
        self.expected.borrow_mut().extend(lines);
    }

    /// Whether there is a remote.
    pub fn is_shared(&self) -> bool {
        self.link.is_some()
    }

    /// Whether this clone's copy is worth judging: it has been in step with the remote at some time.
    pub fn has_synced(&self) -> bool {
        self.link
            .as_ref()
            .is_none_or(|link| sync::Cursor::was_ever_saved(&*self.storage, link))
    }

    /// How this clone's syncs have gone.
    pub fn last_sync(&self) -> LastSync {
        Note::last_sync().read(&*self.storage).unwrap_or_default()
    }

    /// The warnings so far. Each means that this clone may lack records, or the remote may.
    pub fn doubts(&self) -> Vec<String> {
        self.doubts.borrow().clone()
    }

    /// Warns, unless the same thing has been said already.
    pub fn doubt(&self, error: &Error) {
        let mut doubts = self.doubts.borrow_mut();
        if !doubts.iter().any(|said| said.ends_with(&error.message)) {
            doubts.push(error.message.clone());
            (self.warn)(error);
        }
    }
}
