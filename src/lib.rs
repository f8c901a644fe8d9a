//! Deploy receipts, a watchdog and a post-queue gate for a git repository.
//!
//! This library exists for the binary, its tests and its benchmarks. It is not a stable API.
//!
//! The modules are listed from the top layer to the bottom one, and each imports only from those
//! listed after it. `docs/architecture.md` follows a receipt and a queue row through them.

pub mod cli;

#[cfg(test)]
mod simulation;

pub mod overview;

pub mod watchdog;

pub mod deploy;

pub mod queue;

pub mod notify;

pub mod process;

pub mod workspace;

pub mod ledger;

pub mod config;

pub mod model;

pub mod git;

pub mod time;

pub mod sys;

pub mod error;
