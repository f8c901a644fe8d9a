//! Pure decisions about deploys and their receipts. Nothing here does I/O.

mod admission;
pub mod deploys;
pub mod evidence;
pub mod recording;
pub mod releases;
pub mod retries;

pub use admission::{Admission, Candidate, Checkout, Started, Upstream, admit};
pub use retries::{Here, NextStep, RetryState, Standing, last_failure, next_step, standings};
