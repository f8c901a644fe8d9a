//! Running a deploy under the retry cap.

mod attempt;
mod child;
mod conclusion;
pub mod deps;
pub mod probe;
pub mod retry;
mod terminal;

pub use attempt::{Begun, Finished, Job, Sequel};
pub use terminal::SENTINEL;
