//! The journal's records, and the names in them.

mod names;
mod post;
pub mod record;
mod version;

pub use names::{ChannelName, ClaimId, NoticeId, NotifierName, QueueName, RunId, WorkSubject};
pub use post::{Matching, PostKey};
pub use version::same_version;
