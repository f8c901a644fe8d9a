//! What people read about the journal, freezes and the seal.

pub mod guards;
pub mod journal;
pub mod keys;
