//! Views for people and for Prometheus. They decide nothing: the verdicts are the watchdog's.

pub mod fleet;
pub mod html;
pub mod metrics;
pub mod status;
pub mod timeline;
