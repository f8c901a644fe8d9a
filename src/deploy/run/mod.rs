//! Running a deploy under the retry cap: admitted, recorded as started, performed, recorded as ended.

mod branches;
mod call;
mod checkout;
mod finish;
pub(crate) mod forecast;
mod job;
mod perform;
mod pulling;
mod retrying;
pub mod rollback;
mod runner;
mod source;
pub(crate) mod start;

use std::ffi::OsString;

pub use call::{ChannelOutcome, Progress, roll_back, run};
pub(crate) use finish::record_result;
pub use finish::{Finished, FollowUp};
pub(crate) use job::Job;
use runner::Runner;
pub use source::Source;

pub use self::checkout::parking_note;
use super::receipt::WorkRequest;
use crate::ledger::state::LivePosition;
use crate::model::{Override, RecordId, Rollback};
use crate::time::Span;
use crate::workspace::Workspace;

/// A deploy to run.
#[derive(Debug, Clone, Default)]
pub struct RunRequest {
    pub work: WorkRequest,
    /// Whether to do nothing if the current slot, or `max_age`, has its success.
    pub if_due: bool,
    /// Whether to do nothing if the channel's paths are the same as in the live commit.
    pub if_changed: bool,
    pub source: Source,
    pub rollback: Option<Rollback>,
    /// For a rollback that chose its own commit: how far its targets had come by then.
    pub planned_at: Option<Vec<Option<LivePosition>>>,
    /// The refusals to override.
    pub overrides: Vec<Override>,
    /// The reason, for the receipt.
    pub message: Option<String>,
    /// Whether a failure arms a retry.
    pub retry: bool,
    /// Whether the command's output is shown only if the attempt fails.
    pub output_on_failure: bool,
    /// Whether the command's standard output goes to standard error, because the caller's own is for JSON.
    pub divert_output: bool,
    /// Whether to go on even if the remote cannot be reached and the clone knows nothing of it.
    pub offline: bool,
    /// How long to wait for another run of the channel to end.
    pub wait: Option<Span>,
    /// Whether a temporary refusal, which waiting would end, gives exit code 0.
    pub waiting_ok: bool,
    pub timeout: Option<Span>,
    /// For a detached retry, the record that armed it.
    pub armed_by: Option<RecordId>,
    /// The command to run; empty for the channel's own command.
    pub command: Vec<OsString>,
}

/// What became of a run that was not refused.
pub enum RunOutcome {
    /// The work was already done. The string is the explanation.
    NothingToDo(String),
    /// A signal came before the command began, so the attempt was taken back.
    Withdrawn {
        why: String,
        exit: u8,
    },
    Ran(Box<Finished>),
}

/// Sends the announcements that a successful deploy has queued. Sending is the watchdog's job, so the caller passes it
/// in.
pub type Announce = fn(&Workspace);
