//! The rules that a queue must keep.

pub mod judgement;
pub(in crate::queue) mod length;
pub mod rules;
pub(in crate::queue) mod similar;
pub mod violation;
