//! The post queue: a tracked file of posts that a job sends, one per slot.

pub mod checks;
pub mod file;
pub mod format;
pub mod past;
pub mod plan;
pub mod schedule;
pub mod sending;

pub use file::document::{Document, Unreadable};
pub use file::row::{Content, Label, Post, Skip};
pub use file::store::Store;
pub use schedule::lag::{Figures, Lag, Trouble};
pub use schedule::projection::{Entry, Projection, Situation, only_polls};
pub use sending::sent::{
    SendState, Sent, following_time, note_waits, on_all_targets, on_target, recorded_text,
};
