//! How far this clone and the remote are known to hold the same records.

use serde::{Deserialize, Serialize};

use super::Link;
use crate::journal::{self, Lineage, Place, Storage};
use crate::model::RecordId;

/// The remote commit and the local record up to which both sides hold the same records.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub commit: Option<String>,
    /// The last local record that the remote is known to hold, with all before it.
    pub record: Option<(RecordId, Place)>,
}

/// A cursor, with what it rests on. Earlier releases saved the cursor alone.
#[derive(PartialEq, Serialize, Deserialize)]
struct Saved {
    #[serde(flatten)]
    cursor: Cursor,
    #[serde(default)]
    lineage: Lineage,
    /// How many damaged records it has passed on the remote. Their list must still have as many.
    #[serde(default)]
    losses: usize,
}

fn name(link: &Link) -> String {
    format!("sync-{}", link.remote.key())
}

impl Cursor {
    /// The saved cursor, unless this clone has lost anything that it knew then, as by a restore from a backup.
    pub fn load(storage: &dyn Storage, link: &Link) -> Option<Self> {
        let saved: Saved = journal::load_json(storage, &name(link))?;
        let (file, _) = storage.open().ok()??;
        let is_there = |(id, place): (_, Place)| place.id_in(&*file) == Some(id);
        let holds = saved.cursor.record.is_none_or(is_there)
            && saved.losses == journal::remote_losses(storage).len()
            // Comparing everything with the remote costs far more than a checksum does.
            && (saved.lineage.id == Lineage::of(storage, &*file).ok()?.id
                || saved.lineage.is_in(&*file));
        holds.then_some(saved.cursor)
    }

    /// Saves it, unless that would change nothing. A failure costs only a longer exchange.
    pub fn save(&self, storage: &dyn Storage, link: &Link) {
        let file = storage.open().ok().flatten();
        let Some(lineage) = file.and_then(|(file, _)| Lineage::of(storage, &*file).ok()) else {
            return;
        };
        let saved = Saved {
            cursor: self.clone(),
            lineage,
            losses: journal::remote_losses(storage).len(),
        };
        if journal::load_json(storage, &name(link)).as_ref() != Some(&saved) {
            journal::save_json(storage, &name(link), &saved);
        }
    }

    /// Whether this clone has ever held all that the remote held.
    pub fn was_ever_saved(storage: &dyn Storage, link: &Link) -> bool {
        storage.load(&name(link)).is_some() && storage.open().is_ok_and(|file| file.is_some())
    }
}
