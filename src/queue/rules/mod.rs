//! Pure decisions about a queue. Nothing here does I/O.

pub mod admission;
pub mod checks;
pub mod plan;
pub mod schedule;
pub mod sending;
