//! Pure decisions about verdicts, incidents and notices. Nothing here does I/O.

pub mod advice;
pub mod channel_verdict;
pub mod default_rule;
pub mod incidents;
pub mod notices;
pub mod observation;
pub mod offset;
pub mod outages;
mod queue_verdict;
mod slots;
pub mod unheard;
mod verdict;
pub mod watching;

pub use slots::{PastSuccesses, Slot, SlotOutcome, history};
pub use verdict::{Finding, Health, Recovery, Verdict};
