//! Verdicts, incidents and notices.

pub mod checks;
mod notices;
mod paging;
pub mod timetables;
