//! A queue in git history: its versions, its lag over time, and whether the selection rule explains its sends.

pub mod history;
pub(super) mod memory;
pub mod replay;
pub mod versions;
