//! Supervised commands, and the output that is kept of them.

pub mod child;
pub mod output;
mod terminal;

pub use terminal::SENTINEL;
