//! What people read about a queue, and the rows that `--json` shares with those tables.

pub mod advice;
pub mod check;
pub mod history;
pub mod hook;
pub mod horizon;
pub mod projection;
pub mod replay;
pub mod rewrite;
pub mod sending;
