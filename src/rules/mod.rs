//! Pure decisions about channels, receipts, incidents and notices. Nothing here does I/O.

mod admission;
pub mod advice;
mod calendar;
pub mod channel_verdict;
mod coverage;
mod damage;
pub mod deploys;
pub mod evidence;
pub mod incidents;
pub mod notices;
pub mod recording;
mod retries;
mod slots;
mod verdict;

pub use admission::{Admission, Applicant, Checkout, admit, unsealed};
pub use calendar::Calendar;
pub use coverage::{Need, next_deadline};
pub use damage::LostRecords;
pub use retries::{Here, RetryState, Standing, available_at, is_capped, standings};
pub use slots::{PastSuccesses, Slot, SlotOutcome, history};
pub use verdict::{Finding, Health, Verdict};
