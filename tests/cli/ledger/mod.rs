//! The journal, its caches and its sync.

mod claims;
mod clones;
mod journal;
mod pinned;
mod restoring;
mod scale;
mod side_files;
mod stress;
pub mod sync;
mod volumes;
