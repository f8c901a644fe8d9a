//! Sharing the terminal with a child that runs in its own process group.
//!
//! The separate group lets a timeout kill every descendant, but a background group may not read the terminal. So an
//! idle sentinel process leads the group. When the kernel stops the sentinel, some process in the group wants the
//! terminal, and the group is moved to the foreground. From then on Ctrl-C goes only to that group, and the sentinel's
//! death reports the interrupt even if the child catches the signal.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::sys::process;

/// The name of the hidden subcommand that runs the sentinel, which only waits for the end of its input.
pub const SENTINEL: &str = "sentinel";

/// This process's terminal, on loan to a child's process group.
pub struct Terminal {
    tty: File,
    sentinel: Child,
}

impl Terminal {
    /// Opens the terminal and starts the sentinel. `None` if there is no controlling terminal, as under cron.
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

    /// Handles a pending job-control event, and returns the signal if the user interrupted the group.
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
                    // The user pressed Ctrl-Z, or this job is itself in the background. Stop this job too, until `fg`.
                    self.pass(self.group(), getpgrp());
                    let _ = killpg(getpgrp(), Signal::SIGTSTP);
                }
                let _ = killpg(self.group(), Signal::SIGCONT);
                None
            }
            status => interruption(status),
        }
    }

    /// Takes the terminal back. Returns the signal if the user interrupted the group since the last poll.
    pub fn release(mut self) -> Option<Signal> {
        self.pass(self.group(), getpgrp());
        drop(self.sentinel.stdin.take());
        let _ = killpg(self.group(), Signal::SIGCONT);
        interruption(waitpid(self.group(), None).ok()?)
    }

    /// Makes `to` the foreground group if `from` is the foreground group now. Returns whether it did.
    fn pass(&self, from: Pid, to: Pid) -> bool {
        // Changing the foreground group from the background raises SIGTTOU, unless that signal is blocked.
        let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
            return false;
        };
        let passed = tcgetpgrp(&self.tty) == Ok(from) && tcsetpgrp(&self.tty, to).is_ok();
        let _ = mask.thread_set_mask();
        passed
    }
}

/// The signal that killed the sentinel, if it was a user's interrupt. SIGTERM does not count, since a script that ends
/// with `kill 0` sends it to its own group.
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
