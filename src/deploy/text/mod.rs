//! What people read about deploys.

pub mod live;

use crate::model::Status;
use crate::sys::terminal::Tone;

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::Started => Self::Plain,
            Status::Success => Self::Good,
            Status::Cancelled => Self::Warn,
            Status::Failure => Self::Bad,
        }
    }
}
