//! A cache of the fold, so that a command's cost does not grow with history.
//!
//! It is believed only if it is whole, this release wrote it in the file's present lineage, and the
//! records that it rests on are still intact. Otherwise it is ignored; losing it loses nothing.
//!
//! A void, or a record that sorts early, may change what the checkpoint has folded. So a few older
//! ones are kept, each further back, and the fold resumes from the newest that the change spares.

use super::replay::{self, Fold, Renames, Replay};
use crate::error::Result;
use crate::ledger::journal::{self, Cache, LineageId, Medium, Place, Storage};
use crate::time::Instant;

/// The checkpoint schema version. Change the number with any change to what a fold holds or means.
const SCHEMA: &str = concat!("27 ", env!("CARGO_PKG_VERSION"));

/// The checkpoint stays this many bytes behind the end, so that the records a sync brings in
/// usually sort after it and cost no rebuild. It moves when it is twice as far behind.
const LAG: u64 = if cfg!(test) { 1 << 10 } else { 2 << 10 };

/// The number of bytes before the checkpoint that are checksummed on each load, so that recent damage is detected even
/// if it left the file's timestamps unchanged.
const RECHECKED: u64 = if cfg!(test) { 1 << 10 } else { 32 << 10 };

/// The spacings of the older checkpoints, in bytes. The last two multiples of each spacing have a checkpoint.
const STRIDES: [u64; 4] = [STRIDE, 4 * STRIDE, 16 * STRIDE, 64 * STRIDE];
const STRIDE: u64 = if cfg!(test) { 2 << 10 } else { 128 << 10 };
/// The minimum replay length, in bytes, at which a reader moves the checkpoint.
const LONG_REPLAY: u64 = 2 * STRIDE;

/// The checkpoints of one file.
pub struct Checkpoints<'a> {
    pub storage: &'a dyn Storage,
    pub file: &'a dyn Medium,
    pub lineage: LineageId,
    /// The number of bytes of the file to fold.
    pub len: u64,
    pub now: Instant,
    pub renames: &'a Renames,
}

/// The checkpoints that a file of this length should have, newest first, and where each should be.
fn stops(len: u64) -> Vec<(Cache, u64)> {
    let newest = len.saturating_sub(LAG);
    let mut stops = vec![(Cache::checkpoint(), newest)];
    for (level, stride) in STRIDES.into_iter().enumerate() {
        let multiples = (1..=newest / stride).rev().take(2);
        stops.extend(
            multiples.map(|number| (Cache::older_checkpoint(level, number % 2), number * stride)),
        );
    }
    stops.sort_by_key(|(_, offset)| std::cmp::Reverse(*offset));
    stops
}

impl Checkpoints<'_> {
    /// Folds the file from the newest usable checkpoint, and saves newer checkpoints if they are due.
    pub fn resume(&self, is_writer: bool) -> Result<Replay> {
        let stops = stops(self.len);
        let mut saved = stops.iter().map(|(cache, _)| self.load(cache));
        // If the newest checkpoint is invalid, start from nothing: the cause may also lie before the older checkpoints,
        // which would not detect it.
        let mut base = saved
            .next()
            .flatten()
            .unwrap_or_else(|| Fold::empty(self.renames));
        let mut older = saved.flatten();
        let newest_end = base.end();
        let (mut replay, stops) = loop {
            let ahead: Vec<_> = stops
                .iter()
                .rev()
                .filter(|(_, offset)| *offset >= base.end())
                .collect();
            let offsets: Vec<_> = ahead.iter().map(|(_, offset)| *offset).collect();
            if let Some(replay) = replay::replay(self.file, self.len, &base, &offsets, self.now)? {
                break (replay, ahead);
            }
            base = older
                .find(|fold| fold.end() < base.end())
                .unwrap_or_else(|| Fold::empty(self.renames));
        };
        let read = self.len - base.end();
        let is_due = is_writer && (base.end() < newest_end || read >= 2 * LAG);

        if is_due || read >= LONG_REPLAY {
            for ((cache, _), fold) in stops.into_iter().zip(replay.settled.drain(..)) {
                let saved = (&fold, self.recent(fold.end()));
                cache.save(self.storage, &self.purpose(), &saved);
            }
        }
        Ok(replay)
    }

    /// The fold that `cache` holds, if it is still right for this file at this time.
    pub fn load(&self, cache: &Cache) -> Option<Fold> {
        let (fold, recent): (Fold, u32) = cache.load(self.storage, &self.purpose())?;
        let id_at = |place: Place| place.id_in(self.file);
        let last = fold.last?;
        let mut latest_successes: Vec<_> = fold
            .state
            .latest_successes()
            .map(|success| (success.place, success.id))
            .collect();
        latest_successes.dedup();
        let holds = fold.end() <= self.len
            && fold.state.renames == *self.renames
            && fold.state.holds_at(self.now)
            && self.recent(fold.end()) == Some(recent)
            && id_at(last.place) == Some(last.id)
            // Every success that could make a verdict green is read and hashed again.
            && latest_successes.into_iter().all(|(place, id)| id_at(place) == Some(id));
        holds.then_some(fold)
    }

    /// The checksum of the last lines before `end`.
    fn recent(&self, end: u64) -> Option<u32> {
        let (crc, _) = journal::checksum(self.file, 0, end.saturating_sub(RECHECKED)..end).ok()?;
        Some(crc)
    }

    fn purpose(&self) -> String {
        format!("{SCHEMA} {:?}", self.lineage)
    }
}
