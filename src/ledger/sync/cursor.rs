//! How far this clone and the remote are known to hold the same records.

use serde::{Deserialize, Serialize};

use super::Link;
use crate::ledger::journal::{self, Lineage, Note, Place, Storage};
use crate::model::RecordId;

/// The remote commit and the local record up to which both sides hold the same records.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(in crate::ledger) struct Cursor {
    pub commit: Option<String>,
    /// The last local record that the remote is known to hold, with all before it.
    pub record: Option<(RecordId, Place)>,
    /// The journal's lineage when the cursor was saved. Earlier releases did not store it.
    pub lineage: Option<Lineage>,
    /// The number of damaged remote records that the cursor has passed. The saved list of them must still be this long.
    #[serde(default)]
    pub losses: usize,
    /// Whether the ref has ever been seen to exist.
    #[serde(default)]
    pub has_met_ref: bool,
    /// Whether `commit` was the remote's tip at the last exchange.
    #[serde(default)]
    pub is_level: bool,
}

fn note(link: &Link) -> Note {
    Note::cursor(&link.remote.key())
}

impl Cursor {
    /// The saved cursor, unless this clone may have lost something since, as by a restore from a
    /// backup. The caller must not hold the journal's lock.
    pub fn load(storage: &dyn Storage, link: &Link) -> Option<Self> {
        let cursor: Self = note(link).read(storage)?;
        let (file, _) = storage.open().ok()??;
        let now = Lineage::of(storage, &*file).ok()?;
        let is_there = |(id, place): (_, Place)| place.id_in(&*file) == Some(id);
        // Comparing everything with the remote costs far more than a checksum does.
        let has_only_grown = |then: Lineage| then.id == now.id || then.is_in(&*file);
        let holds = cursor.record.is_none_or(is_there)
            && cursor.losses == journal::remote_losses(storage).len()
            && cursor.lineage.is_none_or(has_only_grown);
        holds.then_some(cursor)
    }

    /// Saves the cursor, unless it is unchanged.
    pub fn save(&self, storage: &dyn Storage, link: &Link) {
        if note(link).read(storage).as_ref() != Some(self) {
            note(link).write(storage, self);
        }
    }

    /// The number of damaged remote records at the last sync: the cursor's count or the saved list's, whichever is
    /// greater.
    pub fn losses(storage: &dyn Storage, link: Option<&Link>) -> usize {
        let counted = link
            .and_then(|link| note(link).read(storage))
            .map_or(0, |cursor: Self| cursor.losses);
        counted.max(journal::remote_losses(storage).len())
    }

    /// Whether this clone has ever held all that the remote held.
    pub fn was_ever_saved(storage: &dyn Storage, link: &Link) -> bool {
        storage.load(&note(link)).is_some() && storage.open().is_ok_and(|file| file.is_some())
    }
}
