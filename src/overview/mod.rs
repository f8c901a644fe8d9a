//! What spans the features: `status`, `doctor`, `timeline`, the report, metrics, fleets and `init`.

pub mod doctor;
pub mod fleet;
pub mod init;
mod queue_view;
pub mod report;
pub mod status;
pub mod text;
pub mod timeline;
