//! What the ledger needs of a remote. A simulation supplies its own.

use std::time::Duration;

use crate::error::Result;
use crate::git::raw::{HashKind, ObjectKind};
use crate::git::{ObjectId, ObjectReader, PushFailure, Reach, RemoteRef};

/// A line of commits, kept elsewhere, that grows only by compare-and-swap; and a cache of its objects.
pub trait Remote: Send {
    /// How messages name the remote.
    fn name(&self) -> String;

    /// How messages name the ref on it.
    fn reference(&self) -> String;

    /// Tells this remote and ref from others, in the name of a cache.
    fn key(&self) -> String;

    /// How its objects are named.
    fn hash_kind(&self) -> HashKind;

    /// Brings commits into the cache, and returns the newest; `None` if the ref does not exist. `limit`
    /// is how long it may go without progress.
    fn fetch(&self, reach: Reach, limit: Duration) -> Result<Option<ObjectId>>;

    /// Offers `commit` as the new tip, provided that the ref is still at `tip`.
    fn push(
        &self,
        commit: ObjectId,
        tip: Option<ObjectId>,
        limit: Duration,
    ) -> Result<(), PushFailure>;

    /// An object, if the cache has it.
    fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>>;

    /// Adds an object to the cache.
    fn write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId>;

    /// Lets the cache shrink, if it wants to. It keeps the commits from the one that `oldest` gives, or all.
    fn pack(&self, oldest: &dyn Fn() -> Result<Option<ObjectId>>);

    /// Empties the cache.
    fn forget(&self);
}

/// A remote, and the terms on which a ledger uses it.
pub struct Link {
    pub remote: Box<dyn Remote>,
    /// The longest that an exchange may go without progress, and that a command waits in vain altogether.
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

    fn hash_kind(&self) -> HashKind {
        self.hash_kind()
    }

    fn fetch(&self, reach: Reach, limit: Duration) -> Result<Option<ObjectId>> {
        self.fetch(reach, limit)
    }

    fn push(
        &self,
        commit: ObjectId,
        tip: Option<ObjectId>,
        limit: Duration,
    ) -> Result<(), PushFailure> {
        self.push(commit, tip, limit)
    }

    fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>> {
        self.read(id)
    }

    fn write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId> {
        self.write(kind, bytes)
    }

    fn pack(&self, oldest: &dyn Fn() -> Result<Option<ObjectId>>) {
        self.pack(oldest);
    }

    fn forget(&self) {
        self.forget();
    }
}
