//! The operations.

pub mod overview;
mod pulse;
mod watchlist;

pub use crate::rules::{Health, Reason, Verdict, incidents};
pub use pulse::Pulse;
pub use watchlist::{
    JOURNAL, Watchlist, channel_names, channel_subject, queue_subject, subjects_named,
};
