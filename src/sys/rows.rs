//! What the readers of files of rows share: their limits, and how they say that a file cannot be read.

use serde_json::value::RawValue;

use super::{json, limit};
use crate::error::Error;

/// Why a whole file cannot be read.
#[derive(Debug, Clone)]
pub struct Unreadable {
    pub line: usize,
    pub cause: String,
}

impl From<Error> for Unreadable {
    fn from(error: Error) -> Self {
        Self {
            line: 1,
            cause: error.message,
        }
    }
}

pub const CONFLICT: &str = "a merge conflict marker";

pub fn is_conflict_marker(line: &str) -> bool {
    ["<<<<<<<", "=======", ">>>>>>>", "|||||||"]
        .iter()
        .any(|marker| line.starts_with(marker))
}

/// Refuses a file that exceeds the size limit once converted, as when YAML aliases are expanded.
pub fn check_size(bytes: usize, line: usize) -> Result<(), Unreadable> {
    limit::CONVERTED
        .check(bytes as u64)
        .map_err(|error| Unreadable {
            line,
            cause: format!("written out in full, it is {error}"),
        })
}

/// Refuses a file that has too many rows.
pub fn check_count(rows: usize) -> Result<(), Unreadable> {
    if rows > limit::QUEUE_ROWS {
        return Err(Unreadable {
            line: 1,
            cause: format!("it has more than the limit of {} rows", limit::QUEUE_ROWS),
        });
    }
    Ok(())
}

/// Checks that `text` is a single JSON value, and returns that value's text.
pub fn whole_json(text: &str) -> Result<&str, Unreadable> {
    let explain = |error: serde_json::Error| match text.lines().position(is_conflict_marker) {
        Some(index) => Unreadable {
            line: index + 1,
            cause: CONFLICT.into(),
        },
        None => Unreadable {
            line: error.line(),
            cause: json::explain(&error),
        },
    };
    serde_json::from_str::<&RawValue>(text)
        .map(RawValue::get)
        .map_err(explain)
}
