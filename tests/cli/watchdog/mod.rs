//! Verdicts, incidents and notices.

mod batches;
pub mod checks;
mod github;
mod notices;
mod pagerduty;
mod paging;
pub mod timetables;
