//! The source's shape, and the manual's truth.

mod architecture;
pub mod docs;
mod examples;
