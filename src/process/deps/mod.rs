//! Whether the installed dependencies are the ones that the project asks for.

pub mod npm;
mod omitted;
mod platform;
pub mod stamp;
