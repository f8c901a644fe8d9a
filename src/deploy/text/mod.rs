//! What people read about deploys.

pub mod changes;
pub mod deps;
pub mod import;
pub mod live;
pub mod log;
pub mod lookup;
pub mod receipt;
pub mod retry;
pub mod rollback;
pub mod run;
pub mod stats;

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

/// The shell line that records how a deploy ended, whether it succeeded, failed or was killed.
pub const RECORDED_DEPLOY: &str = "./deploy.sh; kittyclaw receipt write --exit-code $?";
