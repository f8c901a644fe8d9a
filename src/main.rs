//! Deploy receipts, a watchdog and a post-queue gate for a git repository.
//!
//! Each module imports only from those listed after it: `cli`, `setup`, `report`, `notify`,
//! `watchdog`, `run`, `channel`, `receipt`, `queue`, `journal`, `config`, `git`, `time`, `sys`, `error`.

mod channel;
mod cli;
mod config;
mod error;
mod git;
mod journal;
mod notify;
mod queue;
mod receipt;
mod report;
mod run;
mod setup;
mod sys;
mod time;
mod watchdog;

fn main() -> std::process::ExitCode {
    cli::main()
}
