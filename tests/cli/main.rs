//! The real binary against real git, in a sealed environment that is not in UTC.

#![allow(clippy::unwrap_used, reason = "helpers are test code too")]

mod support;

mod gate;
mod history;
mod hooks;
mod journal;
mod lag;
mod receipts;
mod repositories;
mod usage;
mod watchdog;
