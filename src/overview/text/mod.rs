//! Views for people and for Prometheus. They decide nothing: the verdicts are the watchdog's.

pub mod doctor;
pub mod fleet;
pub mod fleet_check;
pub mod html;
pub mod init;
pub mod metrics;
mod queues;
pub mod status;
pub mod timeline;
