//! The post queue.

mod formats;
mod gate;
pub mod history;
mod hooks;
pub mod keeping;
mod lag;
mod learning;
mod planner;
mod posting;
mod pushing;
mod selection;
mod sending;
