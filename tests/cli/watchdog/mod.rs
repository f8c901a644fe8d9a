//! Verdicts, incidents and notices.

pub mod checks;
mod github;
mod notices;
mod pagerduty;
mod paging;
pub mod timetables;
