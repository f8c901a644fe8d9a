//! Noticing that the journal is no longer the file that its caches were made from.
//!
//! A cache names places in the file, so it is right only while the file has done nothing but grow.
//! Such a stretch of the file's life is a lineage. Each append notes the file's size, times and
//! checksum. A command that finds other times knows that someone else has been at the file, and unless
//! they only appended, it begins a new lineage, in which no older cache is believed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::storage::{load_for, stamped};
use super::{Medium, Stat, Storage};
use crate::error::{Context, Result};
use crate::sys::digest;

const NAME: &str = "lineage";
/// The note is padded to this length, so that it can be written over the last one.
const SIZE: usize = 384;
const BLOCK: usize = 16 << 10;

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
    /// The lineage that the file is in now. Only a file that someone else has changed is read.
    pub fn of(storage: &dyn Storage, file: &dyn Medium) -> Result<Self> {
        // The note is read first, so that a racing writer makes the file look longer and never shorter.
        let noted: Option<Self> = load_for(storage, NAME, NAME);
        let stat = stat(storage, file)?;
        match noted {
            Some(noted) if noted.stat == stat => Ok(noted),
            // A file that has not grown may have been restored together with the note, and caches
            // from after that backup would pass for its own.
            Some(noted) if noted.stat.len < stat.len && noted.is_in(file) => {
                noted.follow(storage, file)
            }
            _ => Self::begin(storage, file),
        }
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
        storage.discard(NAME);
    }

    /// Whether the file still begins with these lines. This is far quicker than hashing each record.
    pub fn is_in(self, file: &dyn Medium) -> bool {
        checksum(file, 0, 0..self.end).is_ok_and(|found| found == (self.crc, self.end))
    }

    /// Notes the file's times and nothing else, as if a failing disk had made the last change.
    #[cfg(test)]
    pub fn overlook_change(storage: &dyn Storage) {
        let noted: Self = load_for(storage, NAME, NAME).unwrap();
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
        storage.overwrite(NAME, &stamped(NAME, format!("{json:SIZE$}").as_bytes()));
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
