//! When each row goes out: the selection rule, its projection, and the lag that follows.

pub mod freeze;
pub mod horizon;
pub(in crate::queue) mod job;
pub(in crate::queue) mod lag;
pub(in crate::queue) mod order;
pub(in crate::queue) mod projection;
mod simulation;
