//! Deploys: their receipts, running and retrying them, and which commit is live.

pub mod conclusion;
pub mod deps;
pub(crate) mod graph;
pub mod import;
pub mod live;
pub mod log;
pub mod probe;
pub mod receipt;
pub mod retry;
pub mod rules;
pub mod run;
pub mod text;
