//! A cache of the fold, so that a command's cost does not grow with history.
//!
//! It is believed only if it is whole, this release wrote it, and the records that it rests on are
//! still in the journal. Otherwise it is ignored; losing it loses nothing.
//!
//! A void, or a record that sorts early, may change what the checkpoint has folded. So a few older
//! ones are kept, each further back, and the fold resumes from the newest that the change spares.
//!
//! The older ones and the index stand or fall with the newest. Once it is missing or wrong, the file
//! may have been replaced, and the same records may have come back in other places.

use serde::{Deserialize, Serialize};

use super::index;
use super::replay::{self, Fold, Replay};
use crate::error::Result;
use crate::journal::{CHECKPOINT, Medium, Place, Storage};
use crate::model::RecordId;
use crate::sys::digest::sha256;
use crate::time::Instant;

/// Change the number with any change to what a fold holds or means.
const SCHEMA: &[u8] = concat!("5 ", env!("CARGO_PKG_VERSION")).as_bytes();

/// The folder of the older checkpoints.
const OLDER: &str = "checkpoints";

/// The checkpoint stays this many bytes behind the end, so that the records a sync brings in
/// usually sort after it and cost no rebuild. It moves when it is twice as far behind.
const LAG: u64 = if cfg!(test) { 1 << 10 } else { 2 << 10 };

/// So many bytes before the checkpoint are compared again each time, so that recent damage is always met.
const RECHECKED: u64 = if cfg!(test) { 1 << 10 } else { 32 << 10 };

/// The last two multiples of each of these offsets have an older checkpoint.
const STRIDES: [u64; 4] = [STRIDE, 4 * STRIDE, 16 * STRIDE, 64 * STRIDE];
const STRIDE: u64 = if cfg!(test) { 2 << 10 } else { 128 << 10 };
/// How long a replay must be for a reader to move the checkpoint.
const LONG_REPLAY: u64 = 2 * STRIDE;

/// The first bytes of the file, as they were when they were folded.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Prefix {
    pub(super) len: u64,
    crc: u32,
}

impl Prefix {
    /// Whether the file still begins with these bytes. This is far quicker than hashing each record.
    pub fn is_in(self, file: &dyn Medium) -> bool {
        Self::default()
            .extended(file, self.len)
            .is_some_and(|now| now.crc == self.crc)
    }

    /// The checksum of the last bytes before `end`.
    fn of_recent(file: &dyn Medium, end: u64) -> Option<u32> {
        Some(
            Self {
                len: end.saturating_sub(RECHECKED),
                crc: 0,
            }
            .extended(file, end)?
            .crc,
        )
    }

    fn extended(self, file: &dyn Medium, len: u64) -> Option<Self> {
        const BLOCK: usize = 16 << 10;
        let mut crc = crc32fast::Hasher::new_with_initial(self.crc);
        for offset in (self.len..len).step_by(BLOCK) {
            crc.update(
                &file
                    .read_at(offset, BLOCK.min((len - offset) as usize))
                    .ok()?,
            );
        }
        Some(Self {
            len,
            crc: crc.finalize(),
        })
    }
}

/// The names of the checkpoints that a file of this length should have, newest first, and where each should be.
fn stops(len: u64) -> Vec<(String, u64)> {
    let newest = len.saturating_sub(LAG);
    let mut stops = vec![(CHECKPOINT.into(), newest)];
    for (level, stride) in STRIDES.into_iter().enumerate() {
        let multiples = (1..=newest / stride).rev().take(2);
        stops.extend(
            multiples.map(|number| (format!("{OLDER}/{level}-{}", number % 2), number * stride)),
        );
    }
    stops.sort_by_key(|(_, offset)| std::cmp::Reverse(*offset));
    stops
}

/// Folds the file's first `len` bytes from the newest checkpoint that will do, and saves newer ones
/// if that is due. It also returns the part of the file that was not read.
pub fn resume(
    storage: &dyn Storage,
    file: &dyn Medium,
    len: u64,
    now: Instant,
    is_writer: bool,
) -> Result<(Replay, Prefix)> {
    let stops = stops(len);
    let mut saved = stops
        .iter()
        .map(|(name, _)| load(storage, name, file, len, now));
    let (mut base, mut prefix) = saved.next().flatten().unwrap_or_else(|| {
        forget(storage);
        Default::default()
    });
    let (mut older, newest_end) = (saved.flatten(), base.end());
    let (mut replay, stops) = loop {
        let ahead: Vec<_> = stops
            .iter()
            .rev()
            .filter(|(_, offset)| *offset >= base.end())
            .collect();
        let offsets: Vec<_> = ahead.iter().map(|(_, offset)| *offset).collect();
        if let Some(replay) = replay::replay(file, len, &base, &offsets, now)? {
            break (replay, ahead);
        }
        (base, prefix) = older
            .find(|(fold, _)| fold.end() < base.end())
            .unwrap_or_default();
    };
    let read = len - base.end();
    let is_due = is_writer && (base.end() < newest_end || read >= 2 * LAG);

    if is_due || read >= LONG_REPLAY {
        let mut known = Some(prefix);
        for ((name, _), fold) in stops.into_iter().zip(replay.settled.drain(..)) {
            known = known.and_then(|known| known.extended(file, fold.end()));
            known.inspect(|known| save(storage, name, file, &fold, *known));
        }
    }
    Ok((replay, prefix))
}

/// Removes every cache that names places in the file. The next fold reads everything.
pub fn forget(storage: &dyn Storage) {
    for name in [CHECKPOINT, OLDER, index::FOLDER] {
        storage.discard(name);
    }
}

/// The saved fold of this name, if it still holds for this file at this time.
pub fn load(
    storage: &dyn Storage,
    name: &str,
    file: &dyn Medium,
    len: u64,
    now: Instant,
) -> Option<(Fold, Prefix)> {
    let bytes = storage.load(name)?;
    let (sum, body) = bytes.split_at_checked(64)?;
    if RecordId::from_hex(sum)?.0 != sha256(&[SCHEMA, body]) {
        return None;
    }
    let (fold, prefix, recent): (Fold, Prefix, Option<u32>) = serde_json::from_slice(body).ok()?;
    let id_at = |place: Place| place.id_in(file);
    let last = fold.last?;
    let mut witnesses: Vec<_> = fold
        .state
        .witnesses()
        .map(|success| (success.place, success.id))
        .collect();
    witnesses.dedup();
    let holds = fold.end() <= len
        && fold.state.holds_at(now)
        && recent.is_some()
        && recent == Prefix::of_recent(file, fold.end())
        && id_at(last.place) == Some(last.id)
        // Every success that could make a verdict green is read and hashed again.
        && witnesses.into_iter().all(|(place, id)| id_at(place) == Some(id))
        // Someone may have mended the damage from a backup.
        && (fold.damage.is_none() || prefix.is_in(file));
    holds.then_some((fold, prefix))
}

fn save(storage: &dyn Storage, name: &str, file: &dyn Medium, fold: &Fold, prefix: Prefix) {
    let body = [
        b"\n",
        &serde_json::to_vec(&(fold, prefix, Prefix::of_recent(file, fold.end())))
            .unwrap_or_default()[..],
    ]
    .concat();
    let sum = hex::encode(sha256(&[SCHEMA, &body]));
    storage.save(name, &[sum.as_bytes(), &body].concat());
}
