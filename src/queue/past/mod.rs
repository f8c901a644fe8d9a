//! A queue in git history: its versions, its lag over time, and whether the selection rule explains its sends.

pub(super) mod cache;
pub mod history;
pub mod replay;
pub mod versions;
