//! The real binary against real git, in a sealed environment that is not in UTC.

#![allow(clippy::unwrap_used, reason = "helpers are test code too")]

mod support;

mod architecture;
mod claims;
mod clones;
mod defaults;
mod deps;
mod docs;
mod doubt;
mod evidence;
mod examples;
mod fleet;
mod formats;
mod gate;
mod guards;
mod history;
mod hooks;
mod import;
mod jobs;
mod journal;
mod lag;
mod learning;
mod library;
mod live;
mod notices;
mod output;
mod outside;
mod paging;
mod planner;
mod posting;
mod probes;
mod receipts;
mod releases;
mod repositories;
mod restoring;
mod retries;
mod rollback;
mod running;
mod scale;
mod seal;
mod sealed;
mod secrets;
mod selection;
mod sending;
mod side_files;
mod stress;
mod sync;
mod targets;
mod timeline;
mod timetables;
mod usage;
mod views;
mod volumes;
mod watchdog;
