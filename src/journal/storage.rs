//! What the ledger needs of the place where a journal is kept. A simulation supplies its own.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sys::digest::sha256_hex;

/// A lock, which is held until this is dropped.
pub type Guard = Box<dyn Any>;

/// What the file system says of a file. Any change to the file changes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub len: u64,
    pub inode: u64,
    /// Each in seconds and nanoseconds. A copy can keep the first time, but not the second.
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

/// An open journal file.
pub trait Medium: Send + Sync {
    /// How the file stands now.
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

/// A journal, with the locks and caches beside it.
pub trait Storage: Send + Sync {
    /// How messages name the journal.
    fn name(&self) -> String;

    /// The file and its length, for reading; `None` if nothing has been written yet.
    fn open(&self) -> Result<Option<(Arc<dyn Medium>, u64)>>;

    /// The file and its length, for appending. It is created if need be.
    fn create(&self) -> Result<(Arc<dyn Medium>, u64)>;

    /// Takes the lock that every writer holds while it decides and appends.
    fn lock(&self) -> Result<Guard>;

    /// As [`Self::lock`]; `None` if that fails, or if `wait` was not enough.
    fn lock_within(&self, wait: Duration) -> Option<Guard>;

    /// Takes the lock that lets one process talk to the remote; `None` if `wait` was not enough.
    fn lock_sync(&self, wait: Duration) -> Result<Option<Guard>>;

    /// Durably keeps bytes that are about to leave the journal.
    fn quarantine(&self, lines: &[u8]) -> Result<()>;

    /// Reads the cache of this name.
    fn load(&self, name: &str) -> Option<Vec<u8>>;

    /// Opens a cache that is too large to read whole.
    fn open_cache(&self, name: &str) -> Option<Arc<dyn Medium>>;

    /// Replaces a cache. Nothing depends on one, so it is not synced and a failure is not reported.
    fn save(&self, name: &str, bytes: &[u8]);

    /// As [`Self::save`], but in place, which is far quicker. The cache must check itself, and
    /// always have the same length.
    fn overwrite(&self, name: &str, bytes: &[u8]) {
        self.save(name, bytes);
    }

    /// Removes a cache.
    fn discard(&self, name: &str);
}

/// A cache that holds JSON, unless it is missing or unreadable.
pub fn load_json<T: DeserializeOwned>(storage: &dyn Storage, name: &str) -> Option<T> {
    serde_json::from_slice(&storage.load(name)?).ok()
}

/// Saves a cache as JSON.
pub fn save_json(storage: &dyn Storage, name: &str, value: &impl Serialize) {
    storage.save(name, &serde_json::to_vec(value).unwrap_or_default());
}

/// What [`save_for`] saved, if it is whole and was saved for the same `purpose`.
pub fn load_for<T: DeserializeOwned>(
    storage: &dyn Storage,
    name: &str,
    purpose: &str,
) -> Option<T> {
    let bytes = storage.load(name)?;
    let (first_line, body) = bytes.split_at(memchr::memchr(b'\n', &bytes)? + 1);
    (first_line == stamp(purpose, body).as_bytes()).then(|| serde_json::from_slice(body).ok())?
}

/// Saves a cache that checks itself. `purpose` spells out everything that its content depends on.
pub fn save_for(storage: &dyn Storage, name: &str, purpose: &str, value: &impl Serialize) {
    let body = serde_json::to_vec(value).unwrap_or_default();
    storage.save(name, &stamped(purpose, &body));
}

/// The bytes that [`load_for`] reads.
pub(super) fn stamped(purpose: &str, json: &[u8]) -> Vec<u8> {
    [stamp(purpose, json).as_bytes(), json].concat()
}

fn stamp(purpose: &str, body: &[u8]) -> String {
    format!(
        "{} {:08x}\n",
        sha256_hex(purpose.as_bytes()),
        crc32fast::hash(body)
    )
}
