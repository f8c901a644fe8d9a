//! Pure decisions about a channel: is a slot covered, and may an attempt start.

mod coverage;
mod gate;
mod slots;

pub use coverage::{Need, next_deadline};
pub use gate::{Admission, Request, RetryState, admit, available_at, is_capped, retry_state};
pub use slots::{Outcome, Slot, Successes, history};
