//! Running a deploy under the retry cap.

mod attempt;
pub mod retry;

pub use attempt::{Begun, Finished, Job, Sequel};
