//! Which rules are in force: those of the config file, of a saved copy, or of the seal.
//!
//! No other module chooses among configs, or knows what a seal covers and what it forbids.

mod coverage;
mod loosening;
mod resolve;
mod seals;
mod source;

pub use coverage::{sealed_rules, timetable, weak_points};
pub use loosening::{Attempts, needs_key};
pub use resolve::{Effective, Policy, Purpose, journal_in_force, unsealed};
pub use seals::{Rejection, Seal, Seals};
pub use source::{Condition, ConfigSource, FoundConfig, Prefer};
