//! The storage interface that the ledger needs for a journal. A simulation supplies its own implementation.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cache, SideFile};
use crate::error::Result;

/// A lock that is held until the guard is dropped.
pub type Guard = Box<dyn Any>;

/// A file's metadata. Any change to the file changes at least one field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub len: u64,
    pub inode: u64,
    /// The mtime, in seconds and nanoseconds like `changed`, the ctime. A copy can preserve the mtime, but not the
    /// ctime.
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

/// An open journal file.
pub trait Medium: Send + Sync {
    /// The file's current metadata.
    fn stat(&self) -> io::Result<Stat>;

    /// Reads `len` bytes. Fewer come back only at the end of the file.
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>>;

    /// Adds bytes at the end. They may not be on disk yet.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;

    /// Cuts the file to `len` bytes.
    fn truncate(&self, len: u64) -> io::Result<()>;

    /// Returns once the file would survive a power cut.
    fn sync(&self) -> io::Result<()>;
}

/// A journal, with the files beside it.
pub trait Storage: Send + Sync {
    /// The journal's name in messages.
    fn name(&self) -> String;

    /// The file and its length, for reading; `None` if nothing has been written yet.
    fn open(&self) -> Result<Option<(Arc<dyn Medium>, u64)>>;

    /// The file and its length, for appending. It is created if need be.
    fn create(&self) -> Result<(Arc<dyn Medium>, u64)>;

    /// Takes the lock that every writer holds while it decides and appends.
    fn lock(&self) -> Result<Guard>;

    /// As [`Self::lock`]; `None` if locking fails, or times out after `wait`.
    fn lock_within(&self, wait: Duration) -> Option<Guard>;

    /// Takes the lock that lets one process talk to the remote; `None` if locking times out after `wait`.
    fn lock_sync(&self, wait: Duration) -> Result<Option<Guard>>;

    /// Durably saves bytes that are about to be removed from the journal.
    fn quarantine(&self, lines: &[u8]) -> Result<()>;

    /// Reads a cache or a note.
    fn load(&self, file: &SideFile) -> Option<Vec<u8>>;

    /// Opens a cache that is too large to read whole.
    fn open_cache(&self, cache: &Cache) -> Option<Arc<dyn Medium>>;

    /// Replaces a cache or a note. Either may be lost, so a failure is not reported.
    fn save(&self, file: &SideFile, bytes: &[u8]);

    /// As [`Self::save`], but in place, which is far quicker. The cache must always have the same length.
    fn overwrite(&self, cache: &Cache, bytes: &[u8]) {
        self.save(cache, bytes);
    }

    /// Removes a cache or a note.
    fn discard(&self, file: &SideFile);
}
