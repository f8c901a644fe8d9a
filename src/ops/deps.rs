//! Comparing installed dependencies with their lockfile.

use std::path::Path;

use crate::error::Result;
use crate::process::deps::npm::{self, Comparison};

/// Checks the packages in `dir` as a plain `npm ci` would have installed them.
pub fn check(dir: &Path) -> Result<Comparison> {
    npm::check(dir, &[])
}
