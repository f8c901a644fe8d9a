//! The watchdog: judging, keeping incidents in step with the verdicts, and sending notices.

mod backlog;
pub(crate) mod briefing;
pub mod check;
pub(crate) mod deliver;
pub mod history;
pub mod incident;
mod newer;
mod observing;
pub mod pause;
mod probing;
pub mod queue_lag;
mod recent_checks;
pub mod rules;
pub mod text;
mod watchlist;

pub(crate) use recent_checks::RecentChecks;
pub(crate) use watchlist::Watchlist;
