//! The post queue: a tracked file of posts that a job sends, one per slot.

pub mod adopt;
pub mod check;
pub mod done;
pub mod file;
pub mod format;
pub mod gate;
pub mod hook;
pub mod hooks;
pub mod measure;
pub mod next;
pub mod past;
pub(crate) mod posts;
pub mod push;
pub mod release;
pub mod rewrite;
pub mod rules;
mod selector;
pub mod send;
pub mod text;

pub use file::document::Document;
pub use file::row::{Content, Label, Post, Skip};
pub use file::store::Store;
pub use measure::lag;
pub(crate) use posts::open;
pub use rules::schedule::job::JobState;
pub use rules::schedule::lag::{Figures, Lag, LagCause, Trouble};
pub use rules::schedule::projection::{Entry, Projection, QueueState, only_polls};
pub use rules::sending::loaded::LoadedQueue;
pub use rules::sending::networks::{NetworkLag, following_time, note_waits};
pub use rules::sending::sent::{SendState, Sent, recorded_text};
pub use selector::{QueueSelector, SelectedQueue};

pub use crate::sys::rows::Unreadable;
