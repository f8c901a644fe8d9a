//! Verdicts, incidents and notices.

mod batches;
mod causes;
pub mod checks;
mod github;
mod months;
mod notices;
mod outages;
mod pagerduty;
pub mod paging;
mod redelivery;
mod rules;
mod surroundings;
pub mod timetables;
mod waiting;
