//! Noticing that the journal is no longer the file that its caches were made from.
//!
//! A cache names places in the file, so it is right only while the file has done nothing but grow.
//! Such a stretch of the file's life is a lineage. Each append notes the file's size, times and
//! checksum. A command that finds other times knows that someone else has been at the file, or that a
//! writer was killed. It begins a new lineage, in which no older cache is believed.
//!
//! A file that merely looks appended to gets no exception. It may have been restored together with
//! the note, and then the caches from after that backup would pass for its own.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::stamped;
use super::{Cache, Medium, Stat, Storage};
use crate::error::{Context, Result};
use crate::sys::digest;

const PURPOSE: &str = "lineage";
/// The note is padded to this length, so that it can be written over the last one.
const SIZE: usize = 384;
const BLOCK: usize = 16 << 10;
/// How long a reader waits for a writer to finish its note.
const WRITER_WAIT: Duration = Duration::from_secs(2);

/// What a cache keeps, to say which lineage it was made in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineageId(u64);

/// The journal as a command last saw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub id: LineageId,
    stat: Stat,
    /// Where the whole lines end. What follows may be unfinished, and then a writer cuts it off.
    end: u64,
    /// The checksum of the whole lines.
    crc: u32,
}

impl Lineage {
    /// The lineage that the file is in now, for a caller that does not hold the journal's lock.
    pub fn of(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        if let Some(noted) = Self::if_unchanged(storage, file)? {
            return Ok(noted);
        }
        // A writer may be between its append and its note. Going on without the lock can only cost a replay.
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

    /// Begins a lineage with the file as it is. Commands that race to do so agree on its id.
    pub fn begin(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        let mut lineage = Self::default().extended(storage, file)?;
        let hash = digest::sha256(&[format!("{lineage:?}").as_bytes()]);
        lineage.id = LineageId(u64::from_le_bytes(hash.as_chunks().0[0]));
        Ok(lineage.noted(storage))
    }

    /// Takes note of what has been appended.
    pub(super) fn follow(self, storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        Ok(self.extended(storage, file)?.noted(storage))
    }

    /// Has the next command read everything. It is for damage, which a failing disk can do without
    /// changing the file's times.
    pub fn end(storage: &dyn Storage) {
        storage.discard(&Cache::lineage());
    }

    /// Whether the file still begins with these lines. This is far quicker than hashing each record.
    pub fn is_in(self, file: &dyn Medium) -> bool {
        checksum(file, 0, 0..self.end).is_ok_and(|found| found == (self.crc, self.end))
    }

    /// Notes the file's times and nothing else, as if a failing disk had made the last change.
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

/// Extends the checksum `crc` over `range`, as far as its last newline, and says where that is.
pub fn checksum(file: &dyn Medium, crc: u32, range: Range<u64>) -> std::io::Result<(u32, u64)> {
    let (mut hasher, mut found) = (crc32fast::Hasher::new_with_initial(crc), (crc, range.start));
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
