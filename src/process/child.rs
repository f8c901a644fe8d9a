//! Supervising one command: its process group, its time limit, and the signals meant for it.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{self, SigHandler, Signal, killpg};
use nix::unistd::Pid;
use signal_hook::iterator::Signals;

use super::terminal::Terminal;
use crate::error::{Context, Result};
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};
use crate::sys::script;

const TICK: Duration = Duration::from_millis(10);
/// How long a command has to exit between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// Runs commands and catches signals. While a `Supervisor` exists, SIGINT, SIGTERM and SIGHUP do not end this process.
pub struct Supervisor(Signals);

impl Supervisor {
    /// Starts to catch the signals.
    #[expect(unsafe_code)]
    pub fn new() -> Result<Self> {
        // SAFETY: ignoring a signal installs no code to run.
        let hangup = unsafe { signal::signal(Signal::SIGHUP, SigHandler::SigIgn) };
        // Under `nohup`, SIGHUP was already ignored, and stays ignored.
        let hangup = (!matches!(hangup, Ok(SigHandler::SigIgn))).then_some(Signal::SIGHUP);
        let caught = [Signal::SIGINT, Signal::SIGTERM]
            .into_iter()
            .chain(hangup)
            .map(|signal| signal as i32);
        Signals::new(caught)
            .map(Self)
            .context(|| "cannot catch signals")
    }

    fn signal(&mut self) -> Option<Signal> {
        self.0
            .pending()
            .find_map(|number| Signal::try_from(number).ok())
    }

    /// A cancelled ending, if a signal arrived while no child was running.
    pub fn cancellation(&mut self) -> Option<Ending> {
        self.signal()
            .map(|signal| Ending::Cancelled { signal, code: None })
    }

    /// Runs `command` until it exits, is cancelled or reaches `deadline`. The child inherits `locks`, so that they
    /// stay held even if this process is killed.
    pub fn run(&mut self, command: &mut Command, locks: &[&Lock], deadline: Instant) -> Ending {
        if let Some(cancelled) = self.cancellation() {
            return cancelled;
        }
        let terminal = Terminal::attach();
        let leader = terminal.as_ref().map(Terminal::group);
        let inherit = |flags| {
            locks
                .iter()
                .try_for_each(|lock| fcntl(lock, FcntlArg::F_SETFD(flags)).map(drop))
                .map_err(io::Error::from)
        };
        let spawned = script::check(command)
            .and_then(|()| inherit(FdFlag::empty()))
            .and_then(|_| command.process_group(leader.map_or(0, Pid::as_raw)).spawn());
        let _ = inherit(FdFlag::FD_CLOEXEC);
        let mut child = match spawned {
            Ok(child) => child,
            Err(cause) => {
                terminal.map(Terminal::release);
                return Ending::not_started(command, cause);
            }
        };
        let group = leader.unwrap_or(process::pid(&child));
        let mut cancelled_by = None;
        let code = loop {
            if let Some(signal) = self.signal() {
                send(group, signal);
                cancelled_by = Some(signal);
            }
            cancelled_by = cancelled_by.or(terminal.as_ref().and_then(Terminal::poll));
            match child.try_wait() {
                Ok(Some(status)) => {
                    break status.code().or(status.signal().map(|number| 128 + number));
                }
                Ok(None) if Instant::now() < deadline => std::thread::sleep(TICK),
                Ok(None) | Err(_) => break None,
            }
        };
        // A signal sent to every process, as at shutdown, may have ended the child a moment ago.
        let late = || {
            let signal = self.signal();
            if code == Some(0) { None } else { signal }
        };
        let cancelled_by = cancelled_by
            .or(terminal.and_then(Terminal::release))
            .or_else(late);
        if code.is_none() || cancelled_by.is_some() {
            end_group(group, &mut child);
        }
        match (cancelled_by, code) {
            (Some(signal), _) => Ending::Cancelled { signal, code },
            (None, Some(code)) => Ending::Exited(code),
            (None, None) => Ending::TimedOut,
        }
    }
}

/// Sends `signal` to the group, then SIGCONT, since a stopped process acts on a signal only once it runs again.
fn send(group: Pid, signal: Signal) {
    let _ = killpg(group, signal);
    let _ = killpg(group, Signal::SIGCONT);
}

/// Terminates the whole process group, so that no process of an unfinished run keeps deploying after the lock is
/// released.
fn end_group(group: Pid, child: &mut Child) {
    send(group, Signal::SIGTERM);
    let deadline = Instant::now() + GRACE;
    while (matches!(child.try_wait(), Ok(None)) || killpg(group, None).is_ok())
        && Instant::now() < deadline
    {
        std::thread::sleep(TICK);
    }
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill().and_then(|()| child.wait());
}
