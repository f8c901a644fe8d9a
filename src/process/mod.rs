//! Effects on the world outside: supervised commands, probes and installed dependencies.

pub mod child;
pub mod conclusion;
pub mod deps;
pub mod output;
pub mod probe;
mod terminal;

pub use terminal::SENTINEL;
