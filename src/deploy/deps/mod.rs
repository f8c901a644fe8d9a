//! Whether the installed dependencies are the ones that the project asks for.

pub mod npm;
mod omitted;
mod platform;
pub mod stamp;

use std::path::Path;

use self::npm::Comparison;
use crate::error::Result;

/// Checks the packages in `dir` as a plain `npm ci` would have installed them.
pub fn check(dir: &Path) -> Result<Comparison> {
    npm::check(dir, &[])
}
