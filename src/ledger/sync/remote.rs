//! What the ledger needs of a remote. A simulation supplies its own.

use std::time::Duration;

use crate::error::Result;
use crate::git::raw::{HashKind, ObjectKind};
use crate::git::{ObjectId, ObjectReader, PushFailure, Reach, RemoteRef};

/// A remote chain of commits that grows only by compare-and-swap, and a local cache of its objects.
pub trait Remote: Send {
    /// The remote's name, for messages.
    fn name(&self) -> String;

    /// The ref's name, for messages.
    fn reference(&self) -> String;

    /// A key that identifies this remote and ref, for use in cache names.
    fn key(&self) -> String;

    /// The user's name and address for a commit, since a host may have rules about who commits.
    fn identity(&self) -> Option<&str> {
        None
    }
    /// The hash algorithm of the remote's object ids.
    fn hash_kind(&self) -> HashKind;

    /// Fetches commits into the cache, and returns the newest; `None` if the ref does not exist. `limit` is the timeout
    /// for a fetch that makes no progress.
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

    /// Lets the implementation compact the cache. The commits from the one that `oldest` returns are kept, or all
    /// commits if it returns `None`.
    fn pack(&self, oldest: &dyn Fn() -> Result<Option<ObjectId>>);

    /// Empties the cache.
    fn forget(&self);
}

/// A remote, and the terms on which a ledger uses it.
pub struct Link {
    pub remote: Box<dyn Remote>,
    /// The timeout for an exchange that makes no progress, and for a command's total time in failed exchanges.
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

    fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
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
