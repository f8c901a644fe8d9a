//! The watchdog: judging, keeping incidents in step with the verdicts, and sending notices.

mod backlog;
pub(super) mod briefing;
pub mod check;
pub(super) mod deliver;
pub mod history;
mod newer;
pub mod pause;
mod probing;
mod recent_checks;
mod watchlist;

pub(super) use recent_checks::RecentChecks;
pub(super) use watchlist::Watchlist;
