//! The journal's lines and bytes: one append-only, hash-chained file for all of a repository's
//! worktrees. What the records mean is for the layers above.

mod append;
mod envelope;
mod file;
pub mod line;
mod lineage;
mod repair;
pub mod scan;
mod storage;
mod verify;

pub use append::Appender;
pub use file::Journal;
pub use lineage::{Lineage, LineageId, checksum};
pub use scan::Place;
pub use storage::{Guard, Medium, Stat, Storage, load_for, load_json, save_for, save_json};
pub use verify::Verification;

use crate::model::RecordId;

/// The name of the cache that lists the records that are damaged on the remote.
pub const REMOTE_LOSSES: &str = "remote-damage";

/// The records that the last sync found damaged on the remote, with no good copy here.
pub fn remote_losses(storage: &dyn Storage) -> Vec<RecordId> {
    load_json(storage, REMOTE_LOSSES).unwrap_or_default()
}
