//! Receipts, runs and releases.

mod backlog;
mod deps;
mod evidence;
mod histories;
mod holds;
mod import;
mod jobs;
mod live;
mod months;
mod observing;
mod output;
mod parking;
mod probes;
mod promotion;
mod receipts;
pub mod releases;
pub mod retries;
mod rollback;
pub mod running;
mod signals;
mod submodules;
mod targets;
