//! Matches each post to the row that it came from, and takes sent rows out of the queue.

pub mod attempts;
pub mod loaded;
pub mod networks;
pub mod posting;
pub mod retire;
pub(in crate::queue) mod sent;
