//! The views that span the features.

mod agreement;
mod fleet;
mod timeline;
mod views;
