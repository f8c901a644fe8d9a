//! Views for people and for Prometheus. They decide nothing: the verdicts are the watchdog's.

mod advice;
pub mod html;
pub mod metrics;
mod overview;
pub mod status;
pub mod terminal;

pub use overview::{Overview, slots_of};
