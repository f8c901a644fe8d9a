//! A cache of the fold, so that a command's cost does not grow with history.
//!
//! It is believed only if it is whole, this release wrote it, and the records that it rests on are
//! still in the journal. Otherwise it is ignored; losing it loses nothing.

use std::fs::{self, File};

use super::Journal;
use super::replay::Fold;
use super::scan::Place;
use crate::model::record::Id;
use crate::sys::digest::sha256;
use crate::time::Instant;

/// Change the number with any change to what a fold holds or means.
const SCHEMA: &[u8] = concat!("1 ", env!("CARGO_PKG_VERSION")).as_bytes();

/// The checkpoint stays this many bytes behind the end, so that the records a sync brings in
/// usually sort after it and cost no rebuild. It moves when it is twice as far behind.
pub const LAG: u64 = if cfg!(test) { 1 << 10 } else { 16 << 10 };

impl Journal {
    pub(super) fn load_checkpoint(&self, file: &File, len: u64, now: Instant) -> Option<Fold> {
        let bytes = fs::read(self.beside("checkpoint")).ok()?;
        let (sum, body) = bytes.split_at_checked(64)?;
        if Id::from_hex(sum)?.0 != sha256(&[SCHEMA, body]) {
            return None;
        }
        let fold: Fold = serde_json::from_slice(body).ok()?;
        let id_at = |place: Place| place.id_in(file);
        let last = fold.last?;
        let holds = fold.end() <= len
            && fold.state.holds_at(now)
            && id_at(last.place) == Some(last.id)
            // Every success that could make a verdict green is read and hashed again.
            && fold.state.witnesses().all(|success| id_at(success.place) == Some(success.id))
            // Someone may have mended the damage from a backup.
            && fold.damage.is_none_or(|damage| id_at(damage.first).is_none());
        holds.then_some(fold)
    }

    pub(super) fn save_checkpoint(&self, fold: &Fold) {
        let body = [b"\n", &serde_json::to_vec(fold).unwrap_or_default()[..]].concat();
        let sum = hex::encode(sha256(&[SCHEMA, &body]));
        self.save_cache(
            &self.beside("checkpoint"),
            &[sum.as_bytes(), &body].concat(),
        );
    }

    /// Makes the next command read the whole journal.
    pub fn discard_checkpoint(&self) {
        let _ = fs::remove_file(self.beside("checkpoint"));
    }
}
