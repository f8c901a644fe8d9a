//! What spans the features: `status`, `doctor`, `timeline`, the report, metrics, fleets and `init`.

pub mod doctor;
pub mod fleet;
pub mod init;
pub mod report;
pub mod status;
pub mod text;
pub mod timeline;
