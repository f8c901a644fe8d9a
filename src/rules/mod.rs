//! Pure decisions about channels, receipts, incidents and notices. Nothing here does I/O.

mod admission;
pub mod advice;
pub mod channel_verdict;
mod coverage;
pub mod incidents;
mod slots;
pub mod verdict;

pub use admission::{Admission, Request, RetryState, admit, available_at, is_capped, retry_state};
pub use coverage::{Need, next_deadline};
pub use slots::{Outcome, Slot, Successes, history};
pub use verdict::{Health, Reason, Verdict};
