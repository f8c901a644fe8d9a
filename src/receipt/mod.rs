//! Receipts: what was done, recorded once, and accepted once.

pub mod evidence;
pub mod import;
mod lookup;
pub mod post;
mod write;

pub use lookup::{Filter, Listed, list, show, void};
pub use write::{Enclosing, Written, blank, refuse_future, write};
