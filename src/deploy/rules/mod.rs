//! Pure decisions about deploys and their receipts. Nothing here does I/O.

pub mod admission;
pub mod deploys;
pub mod evidence;
mod failures;
mod limits;
pub mod recording;
pub mod releases;
pub mod retry_status;
mod running;

pub use admission::{Admission, Candidate, Checkout, LeftBranch, Started, admit};
pub use failures::{failing, last_failure};
pub use limits::{CapCause, Limits, NextStep};
pub use retry_status::{RetryState, RetryStatus};
pub use running::{Liveness, LocalRuns};
