//! The journal's storage: one append-only, hash-chained file for all of a repository's worktrees. The meaning of the
//! records is left to higher layers.

mod append;
mod envelope;
mod file;
mod files;
pub mod line;
mod lineage;
mod repair;
pub mod scan;
mod storage;
mod verify;

pub use append::Appender;
pub use file::Journal;
pub use files::{Cache, LockFile, Note, SideFile};
pub use lineage::{Lineage, LineageId, checksum};
pub use scan::Place;
pub use storage::{Guard, Medium, Stat, Storage};
pub use verify::Verification;

use crate::model::RecordId;

/// The records that the last sync found damaged on the remote, with no good copy here.
pub fn remote_losses(storage: &dyn Storage) -> Vec<RecordId> {
    Note::remote_damage().read(storage).unwrap_or_default()
}
