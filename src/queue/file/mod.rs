//! A queue's file: reading its rows, and changing or merging them in place.

pub(super) mod document;
pub(super) mod edit;
pub mod merge;
pub(super) mod row;
pub(super) mod sent_list;
pub(super) mod store;
