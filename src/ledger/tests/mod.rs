//! The ledger under conditions that cannot be arranged from outside the process.

mod caching;
mod drafts;
mod faults;

use std::sync::Arc;

use tempfile::TempDir;

use super::Ledger;
use crate::ledger::journal::Journal;
use crate::sys::sharing::Sharing;
use crate::time::{HostClock, Instant};

fn start() -> Instant {
    Instant::from_unix(1_788_000_000)
}

fn scratch() -> (TempDir, Journal) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("kittyclaw/journal.jsonl");
    (
        dir,
        Journal {
            folder: std::path::PathBuf::new(),
            path,
            sharing: Sharing::default(),
        },
    )
}

/// A ledger on `journal` whose clock shows `now`.
fn at(journal: &Journal, now: Instant) -> Ledger {
    Ledger::new(
        Arc::new(journal.clone()),
        Arc::new(HostClock::new(Some(now))),
        None,
        Default::default(),
        |_| {},
    )
}
