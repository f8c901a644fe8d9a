//! The post queue.

mod finding;
mod formats;
mod gate;
pub mod history;
mod hooks;
mod jobs;
pub mod keeping;
mod lag;
mod learning;
mod networks;
mod parked;
mod planner;
mod posting;
mod pushing;
mod selection;
mod sending;
mod sharing;
mod statuses;
mod tables;
mod weather;
