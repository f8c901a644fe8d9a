//! A cache of the fold, so that a command's cost does not grow with history.
//!
//! It is believed only if it is whole, this release wrote it, and the records that it rests on are
//! still in the journal. Otherwise it is ignored; losing it loses nothing.

use serde::{Deserialize, Serialize};

use super::replay::Fold;
use crate::journal::{CHECKPOINT, Medium, Place, Storage};
use crate::model::RecordId;
use crate::sys::digest::sha256;
use crate::time::Instant;

/// Change the number with any change to what a fold holds or means.
const SCHEMA: &[u8] = concat!("3 ", env!("CARGO_PKG_VERSION")).as_bytes();

/// The checkpoint stays this many bytes behind the end, so that the records a sync brings in
/// usually sort after it and cost no rebuild. It moves when it is twice as far behind.
pub const LAG: u64 = if cfg!(test) { 1 << 10 } else { 16 << 10 };

/// The first bytes of the file, as they were when they were folded.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Prefix {
    len: u64,
    crc: u32,
}

impl Prefix {
    /// Whether the file still begins with these bytes. This is far quicker than hashing each record.
    pub fn is_in(self, file: &dyn Medium) -> bool {
        Self::default()
            .extended(file, self.len)
            .is_some_and(|now| now.crc == self.crc)
    }

    fn extended(self, file: &dyn Medium, len: u64) -> Option<Self> {
        const BLOCK: usize = 256 << 10;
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

/// The saved fold, if it still holds for this file at this time.
pub fn load(
    storage: &dyn Storage,
    file: &dyn Medium,
    len: u64,
    now: Instant,
) -> Option<(Fold, Prefix)> {
    let bytes = storage.load(CHECKPOINT)?;
    let (sum, body) = bytes.split_at_checked(64)?;
    if RecordId::from_hex(sum)?.0 != sha256(&[SCHEMA, body]) {
        return None;
    }
    let (fold, prefix): (Fold, Prefix) = serde_json::from_slice(body).ok()?;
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
        && id_at(last.place) == Some(last.id)
        // Every success that could make a verdict green is read and hashed again.
        && witnesses.into_iter().all(|(place, id)| id_at(place) == Some(id))
        // Someone may have mended the damage from a backup.
        && fold.damage.is_none_or(|damage| id_at(damage.first).is_none());
    holds.then_some((fold, prefix))
}

/// Saves a fold that went on from the part of the file that `base` describes.
pub fn save(storage: &dyn Storage, file: &dyn Medium, fold: Fold, base: Prefix) {
    let Some(prefix) = base.extended(file, fold.end()) else {
        return;
    };
    let body = [
        b"\n",
        &serde_json::to_vec(&(fold, prefix)).unwrap_or_default()[..],
    ]
    .concat();
    let sum = hex::encode(sha256(&[SCHEMA, &body]));
    storage.save(CHECKPOINT, &[sum.as_bytes(), &body].concat());
}
