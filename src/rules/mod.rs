//! Pure decisions about channels, receipts, incidents and notices. Nothing here does I/O.

mod admission;
pub mod advice;
mod calendar;
pub mod channel_verdict;
mod coverage;
mod damage;
pub mod deploys;
pub mod evidence;
#[cfg(test)]
mod examples;
pub mod incidents;
pub mod notices;
pub mod recording;
pub mod releases;
mod retries;
pub mod sending;
mod slots;
pub mod timetables;
mod verdict;
pub mod watching;

pub use admission::{Admission, Candidate, Checkout, Started, Upstream, admit};
pub use calendar::Calendar;
pub use coverage::{Need, next_deadline};
pub use damage::LostRecords;
pub use retries::{Here, NextStep, RetryState, Standing, last_failure, next_step, standings};
pub use slots::{PastSuccesses, Slot, SlotOutcome, history};
pub use verdict::{Finding, Health, Recovery, Verdict};
