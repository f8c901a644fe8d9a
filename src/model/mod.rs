//! The journal's records, and the names in them.

mod guard;
mod id;
mod names;
mod post;
mod receipt;
mod record;
mod subject;
mod timetable;
mod version;
mod wire;

pub use guard::*;
pub use id::RecordId;
pub use names::{ChannelName, ClaimId, NoticeId, NotifierName, QueueName, RunId, WorkSubject};
pub use post::{Matching, Offer, OfferHold, PostKey, SendChange, SendEvent};
pub use receipt::*;
pub use record::*;
pub use subject::{Reason, Subject};
pub use timetable::{ChannelTimetable, Timetable, TimetablesSeen};
pub use version::same_version;
