//! Repositories, freezes and the seal.

mod guards;
mod repositories;
pub mod seal;
pub mod sealed;
