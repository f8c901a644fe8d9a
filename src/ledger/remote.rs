//! What the ledger needs of a remote. A simulation supplies its own.

use std::time::Duration;

use crate::error::Result;
use crate::git::{ObjectId, RemoteCommit, RemoteRef};
use crate::time::Instant;

/// A line of commits, kept elsewhere, that grows only by compare-and-swap.
pub trait Remote: Send {
    /// How messages name the remote.
    fn name(&self) -> String;

    /// How messages name the ref on it.
    fn reference(&self) -> String;

    /// Tells this remote and ref from others, in the name of a cache.
    fn key(&self) -> String;

    /// The newest commit; `None` if the ref does not exist.
    fn tip(&self, limit: Duration) -> Result<Option<ObjectId>>;

    /// Makes `tip` and its ancestors readable here.
    fn fetch(&self, tip: ObjectId, limit: Duration) -> Result<()>;

    /// The fetched commits from `tip` back to `known`, or to the first if that is not among them.
    fn commits(&self, tip: ObjectId, known: Option<ObjectId>) -> Result<Vec<RemoteCommit>>;
    /// Makes a commit here that no other clone could have made.
    fn commit(&self, parent: Option<ObjectId>, records: &[u8], now: Instant) -> Result<ObjectId>;

    /// Offers a commit as the new tip. After an error the remote may still have taken it.
    fn push(&self, commit: ObjectId, limit: Duration) -> Result<()>;
}

/// A remote, and the terms on which a ledger uses it.
pub struct Link {
    pub remote: Box<dyn Remote>,
    /// The longest that one exchange may take, and that a command waits in vain altogether.
    pub timeout: Duration,
    /// Whether a ref that does not exist is an empty journal, and not a lost one.
    pub may_create: bool,
}

impl Remote for RemoteRef {
    fn name(&self) -> String {
        self.name()
    }

    fn reference(&self) -> String {
        self.reference().into()
    }

    fn key(&self) -> String {
        self.key()
    }

    fn tip(&self, limit: Duration) -> Result<Option<ObjectId>> {
        self.tip(limit)
    }

    fn fetch(&self, tip: ObjectId, limit: Duration) -> Result<()> {
        self.fetch(tip, limit)
    }

    fn commits(&self, tip: ObjectId, known: Option<ObjectId>) -> Result<Vec<RemoteCommit>> {
        self.commits(tip, known)
    }

    fn commit(&self, parent: Option<ObjectId>, records: &[u8], now: Instant) -> Result<ObjectId> {
        self.commit(parent, records, now)
    }

    fn push(&self, commit: ObjectId, limit: Duration) -> Result<()> {
        self.push(commit, limit)
    }
}
