//! The rules that a queue must keep, and the commit gate that enforces them.

pub mod gate;
pub mod judgement;
pub(super) mod length;
pub mod rules;
pub(super) mod similar;
pub mod violation;
