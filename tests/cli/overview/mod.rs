//! The views that span the features.

mod fleet;
mod timeline;
mod views;
