//! Pure decisions that the features share. Nothing here does I/O.

pub mod calendar;
mod coverage;
mod damage;
#[cfg(test)]
pub mod examples;
pub mod refusals;
mod stops;
pub mod subjects;
pub mod timetables;

pub use calendar::Calendar;
pub use coverage::{Need, next_deadline};
pub use damage::LostRecords;
