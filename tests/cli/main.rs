//! The real binary against real git, in a sealed environment that is not in UTC.

#![allow(clippy::unwrap_used, reason = "helpers are test code too")]

mod support;

mod deploy;
mod ledger;
mod overview;
mod product;
mod project;
mod queue;
mod watchdog;
mod workspace;
