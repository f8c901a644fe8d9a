//! The post queue: a tracked file of posts that a job sends, one per slot.

mod document;
mod edit;
pub mod format;
pub mod gate;
pub mod history;
pub mod horizon;
mod lag;
mod length;
mod memory;
pub mod merge;
mod order;
pub mod plan;
pub mod posting;
mod projection;
pub mod replay;
pub mod retire;
mod row;
pub mod rules;
mod sent;
mod similar;
mod store;
pub mod versions;
pub mod violation;
pub mod words;

pub use document::{Document, Unreadable};
pub use lag::{Figures, Lag, Trouble};
pub use projection::{Entry, Projection, Situation, only_polls};
pub use row::{Content, Label, Post, Skip};
pub use sent::{Fate, Sent, following_time, note_waits, on_all_targets, on_target, recorded_text};
pub use store::Store;
