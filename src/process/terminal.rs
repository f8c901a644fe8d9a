//! Sharing the terminal with a child that runs in a process group of its own.
//!
//! The group is what lets a timeout reach every descendant, but a background group may not read
//! the terminal. So a sentinel process leads the group and does nothing. When the kernel stops it,
//! someone in the group wants the terminal, and gets it. From then on Ctrl-C goes to that group
//! alone, and the sentinel's death reports it even if the child catches the signal.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::sys::process;

/// The hidden subcommand that waits for the end of its input.
pub const SENTINEL: &str = "sentinel";

/// This process's terminal, on loan to a child's process group.
pub struct Terminal {
    tty: File,
    sentinel: Child,
}

impl Terminal {
    /// `None` without a controlling terminal, as under cron.
    pub fn attach() -> Option<Self> {
        let tty = File::open("/dev/tty").ok()?;
        let mut command = Command::new(std::env::current_exe().ok()?);
        command
            .arg0("kittyclaw")
            .arg(SENTINEL)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Some(Self {
            tty,
            sentinel: command.process_group(0).spawn().ok()?,
        })
    }

    /// The process group that the child is to join.
    pub fn group(&self) -> Pid {
        process::pid(&self.sentinel)
    }

    /// Does what job control asks for, and returns the signal if the user interrupted the group.
    pub fn poll(&self) -> Option<Signal> {
        match waitpid(
            self.group(),
            Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED),
        )
        .ok()?
        {
            WaitStatus::Stopped(_, signal) => {
                let wants_terminal = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);
                if !(wants_terminal && self.pass(getpgrp(), self.group())) {
                    // Ctrl-Z, or this job is itself in the background: stop with it, until `fg`.
                    self.pass(self.group(), getpgrp());
                    let _ = killpg(getpgrp(), Signal::SIGTSTP);
                }
                let _ = killpg(self.group(), Signal::SIGCONT);
                None
            }
            status => interruption(status),
        }
    }

    /// Takes the terminal back, and returns an interruption that came at the last moment.
    pub fn release(mut self) -> Option<Signal> {
        self.pass(self.group(), getpgrp());
        drop(self.sentinel.stdin.take());
        let _ = killpg(self.group(), Signal::SIGCONT);
        interruption(waitpid(self.group(), None).ok()?)
    }

    /// Moves the foreground from one group to the other, if the first has it.
    fn pass(&self, from: Pid, to: Pid) -> bool {
        // Doing this from the background raises SIGTTOU, unless that is blocked.
        let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
            return false;
        };
        let passed = tcgetpgrp(&self.tty) == Ok(from) && tcsetpgrp(&self.tty, to).is_ok();
        let _ = mask.thread_set_mask();
        passed
    }
}

/// Not SIGTERM, which a script that ends with `kill 0` sends to its own group.
fn interruption(status: WaitStatus) -> Option<Signal> {
    match status {
        WaitStatus::Signaled(
            _,
            signal @ (Signal::SIGINT | Signal::SIGQUIT | Signal::SIGHUP),
            _,
        ) => Some(signal),
        _ => None,
    }
}
