//! Verdicts on channels and queues, and the incidents that follow from them.

mod channel;
pub mod incidents;
mod pulse;
mod verdict;
mod watchlist;

pub use pulse::Pulse;
pub use verdict::{Health, Reason, Verdict};
pub use watchlist::{Watchlist, channel_names, channel_subject, queue_subject, subjects_named};
