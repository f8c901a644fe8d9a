//! The journal's records, and the names in them.

pub mod record;
mod version;

pub use version::same_version;
