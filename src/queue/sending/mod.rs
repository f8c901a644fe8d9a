//! Which row a post came from, and taking that row out of the queue.

pub mod posting;
pub mod retire;
pub(super) mod sent;
