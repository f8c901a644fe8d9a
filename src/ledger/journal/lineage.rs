//! Detecting that the journal is no longer the file that its caches were built from.
//!
//! A cache holds offsets into the file, so it is valid only while the file has only been appended to. Such a period is
//! called a lineage. Each append saves the file's size, timestamps and checksum in the lineage file. If a command finds
//! different timestamps, something else has modified the journal, or a writer was killed. The command then begins a new
//! lineage, which invalidates every older cache.
//!
//! There is no exception for a journal that merely looks appended to. The journal may have been restored from a backup
//! together with the lineage file, and caches made after that backup would then wrongly appear valid.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::stamped;
use super::{Cache, Medium, Stat, Storage};
use crate::error::{Context, Result};
use crate::sys::digest;

const PURPOSE: &str = "lineage";
/// The length that the saved lineage is padded to, so that it can be overwritten in place.
const SIZE: usize = 384;
const BLOCK: usize = 16 << 10;
/// How long a reader waits for a writer to finish updating the lineage file.
const WRITER_WAIT: Duration = Duration::from_secs(2);

/// The id that a cache stores to record which lineage it was built in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineageId(u64);

/// The journal as a command last saw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub id: LineageId,
    stat: Stat,
    /// The offset at which the complete lines end. Any later bytes may be an unfinished line, which a writer truncates.
    end: u64,
    /// The checksum of the complete lines.
    crc: u32,
}

impl Lineage {
    /// The file's current lineage, for a caller that does not hold the journal's lock.
    pub fn of(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        if let Some(noted) = Self::if_unchanged(storage, file)? {
            return Ok(noted);
        }
        // A writer may have appended and not yet updated the lineage file. Continuing without the lock is safe, and at
        // worst costs a replay.
        let _lock = storage.lock_within(WRITER_WAIT);
        Self::under_lock(storage, file)
    }

    /// As [`Self::of`], for a caller that holds the lock.
    pub fn under_lock(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        Self::if_unchanged(storage, file)?.map_or_else(|| Self::begin(storage, file), Ok)
    }

    fn if_unchanged(storage: &dyn Storage, file: &dyn Medium) -> Result<Option<Self>> {
        let stat = stat(storage, file)?;
        Ok(Cache::lineage()
            .load(storage, PURPOSE)
            .filter(|noted: &Self| noted.stat == stat))
    }

    /// Begins a new lineage from the file's current state. Commands that do so concurrently compute the same id.
    pub fn begin(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        let mut lineage = Self::default().extended(storage, file)?;
        let hash = digest::sha256(&[format!("{lineage:?}").as_bytes()]);
        lineage.id = LineageId(u64::from_le_bytes(hash.as_chunks().0[0]));
        Ok(lineage.noted(storage))
    }

    /// Extends the lineage over the newly appended bytes, and saves it.
    pub(super) fn follow(self, storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        Ok(self.extended(storage, file)?.noted(storage))
    }

    /// Ends the lineage, so that the next command reads the whole journal. Call this on finding damage, which a failing
    /// disk can cause without changing the file's timestamps.
    pub fn end(storage: &dyn Storage) {
        storage.discard(&Cache::lineage());
    }

    /// Whether the file still begins with the lines that this lineage covers. Comparing the checksum is much faster
    /// than hashing each record.
    pub fn is_in(self, file: &dyn Medium) -> bool {
        checksum(file, 0, 0..self.end).is_ok_and(|found| found == (self.crc, self.end))
    }

    /// Updates only the saved file metadata, to simulate a change that a failing disk made unnoticed.
    #[cfg(test)]
    pub fn overlook_change(storage: &dyn Storage) {
        let noted: Self = Cache::lineage().load(storage, PURPOSE).unwrap();
        let stat = storage.open().unwrap().unwrap().0.stat().unwrap();
        Self { stat, ..noted }.noted(storage);
    }

    fn extended(self, storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        let stat = stat(storage, file)?;
        let (crc, end) = checksum(file, self.crc, self.end..stat.len)
            .context(|| format!("cannot read {}", storage.name()))?;
        Ok(Self {
            stat,
            end,
            crc,
            ..self
        })
    }

    fn noted(self, storage: &dyn Storage) -> Self {
        let json = serde_json::to_string(&self).unwrap_or_default();
        storage.overwrite(
            &Cache::lineage(),
            &stamped(PURPOSE, format!("{json:SIZE$}").as_bytes()),
        );
        self
    }
}

fn stat(storage: &dyn Storage, file: &dyn Medium) -> Result<Stat> {
    file.stat()
        .context(|| format!("cannot read {}", storage.name()))
}

/// Extends the checksum `crc` over `range`, up to its last newline. Returns the new checksum and the offset after that
/// newline.
pub fn checksum(file: &dyn Medium, crc: u32, range: Range<u64>) -> std::io::Result<(u32, u64)> {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    let mut found = (crc, range.start);
    for offset in range.clone().step_by(BLOCK) {
        let block = file.read_at(offset, BLOCK.min((range.end - offset) as usize))?;
        let whole = memchr::memrchr(b'\n', &block).map_or(0, |newline| newline + 1);
        hasher.update(&block[..whole]);
        if whole > 0 {
            found = (hasher.clone().finalize(), offset + whole as u64);
        }
        hasher.update(&block[whole..]);
    }
    Ok(found)
}
