//! Receipts, runs and releases.

mod deps;
mod evidence;
mod import;
mod jobs;
mod live;
mod output;
mod probes;
mod receipts;
pub mod releases;
pub mod retries;
mod rollback;
pub mod running;
mod targets;
