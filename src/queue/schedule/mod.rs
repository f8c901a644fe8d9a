//! When each row goes out: the selection rule, its projection, and the lag that follows.

pub mod horizon;
pub(super) mod lag;
pub(super) mod order;
pub(super) mod projection;
