//! Running helper programs, either to completion with a timeout or detached.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use super::secrets::Masker;

/// How a supervised command ended.
#[derive(Debug)]
pub enum Ending {
    /// The command exited with this code. A command that was killed by signal N has the code 128 + N.
    Exited(i32),
    Cancelled {
        signal: Signal,
        code: Option<i32>,
    },
    TimedOut,
    NotStarted {
        program: String,
        cause: io::Error,
    },
}

impl Ending {
    /// The ending of a command that could not be started. The program's name goes into records and notices, so it is
    /// masked: after a mistake in quoting, it is the whole command line.
    pub fn not_started(command: &Command, cause: io::Error) -> Self {
        let program = command.get_program().to_string_lossy();
        let kind = cause.kind();
        let advice = match kind {
            _ if cause.raw_os_error() == Some(nix::errno::Errno::ENOEXEC as i32) => Some(
                "it is no program for this machine; a script needs a first line such as `#!/bin/sh`",
            ),
            io::ErrorKind::NotFound if cause.get_ref().is_none() && program.contains(' ') => Some(
                "No such file or directory; no shell reads a command, so give each argument as a word of its own",
            ),
            io::ErrorKind::PermissionDenied => {
                Some("Permission denied; if it is a script, make it executable with `chmod +x`")
            }
            _ => None,
        };
        let cause = advice.map_or(cause, |advice| io::Error::new(kind, advice));
        Self::NotStarted {
            program: Masker::current().printed(&program),
            cause,
        }
    }
}

/// The child's process id.
pub fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// A command that runs `words` in `dir` with no shell. A relative path to the program is resolved from `dir` too.
pub fn command_in(words: &[impl AsRef<OsStr>], dir: &Path) -> Command {
    let program = Path::new(words.first().map(AsRef::as_ref).unwrap_or_default());
    let mut command = Command::new(if program.components().count() > 1 {
        dir.join(program.strip_prefix(".").unwrap_or(program))
    } else {
        program.into()
    });
    command.args(words.iter().skip(1)).current_dir(dir);
    command.envs(path_with_this_program().map(|path| ("PATH", path)));
    // A server's hook runs with `GIT_DIR=.`, which must be made absolute to work from another folder.
    let git_dir = super::env("GIT_DIR").and_then(|dir| std::path::absolute(dir).ok());
    command.envs(git_dir.map(|dir| ("GIT_DIR", dir)));
    command
}

/// `PATH` with this program's folder at its end, so that a script under cron can call `kittyclaw`.
fn path_with_this_program() -> Option<OsString> {
    let own = std::env::current_exe().ok()?.parent()?.to_owned();
    let path = super::env("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let mut folders: Vec<_> = std::env::split_paths(&path).collect();
    if !folders.contains(&own) {
        folders.push(own);
    }
    std::env::join_paths(folders).ok()
}

/// Gives `input` to the command through a pipe, which works on a full disk too.
pub fn feed(command: &mut Command, input: &[u8]) -> io::Result<()> {
    let (reader, mut writer) = io::pipe()?;
    let input = input.to_vec();
    command.stdin(reader);
    std::thread::spawn(move || writer.write_all(&input));
    Ok(())
}

/// Runs `command` on `input`, and captures its output. After the timeout `limit`, its process group is killed.
pub fn capture(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    capture_until(command, input, |ended, _| ended.recv_timeout(limit).ok())
}

/// As [`capture`], but the timeout limits how long the command may write nothing to its standard error. `timeout`
/// returns that limit, given whether anything has been written yet.
pub fn capture_while_busy(
    command: &mut Command,
    timeout: impl Fn(bool) -> Duration,
) -> io::Result<Output> {
    const LOOK_EVERY: Duration = Duration::from_millis(100);
    capture_until(command, b"", |ended, stderr| {
        let mut written = 0;
        let mut since = Instant::now();
        loop {
            let left = timeout(written > 0).checked_sub(since.elapsed())?;
            if let Ok(status) = ended.recv_timeout(left.min(LOOK_EVERY)) {
                return Some(status);
            }
            if let Some(len) = stderr
                .metadata()
                .map(|file| file.len())
                .ok()
                .filter(|len| *len > written)
            {
                written = len;
                since = Instant::now();
            }
        }
    })
}

/// Runs `command`, and lets `wait` decide the timeout. `wait` gets the channel that delivers the exit status, and the
/// file of the command's standard error. If `wait` returns `None`, the command is killed.
fn capture_until(
    command: &mut Command,
    input: &[u8],
    wait: impl FnOnce(&mpsc::Receiver<io::Result<ExitStatus>>, &File) -> Option<io::Result<ExitStatus>>,
) -> io::Result<Output> {
    // Output goes to files, since a daemon left by the command (such as ssh's control master) would hold a pipe open.
    let mut stdout = tempfile::tempfile()?;
    let mut stderr = tempfile::tempfile()?;
    feed(command, input)?;
    let mut child = detach(command)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let group = pid(&child);
    let (send, ended) = mpsc::channel();
    std::thread::spawn(move || send.send(child.wait()));
    let Some(status) = wait(&ended, &stderr) else {
        // SIGTERM comes first, so that git can remove its lock files.
        let _ = killpg(group, Signal::SIGTERM);
        let _ = ended.recv_timeout(Duration::from_secs(1));
        let _ = killpg(group, Signal::SIGKILL);
        return Err(io::Error::new(
            ErrorKind::TimedOut,
            "it did not finish in time",
        ));
    };
    let mut output = Output {
        status: status?,
        stdout: Vec::new(),
        stderr: Vec::new(),
    };
    for (file, bytes) in [
        (&mut stdout, &mut output.stdout),
        (&mut stderr, &mut output.stderr),
    ] {
        file.rewind()?;
        file.read_to_end(bytes)?;
    }
    Ok(output)
}

/// Runs the command in its own session, so that it has no terminal to prompt on or to get a hangup from.
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
}

/// Makes Linux terminate the child if this process is killed, since nothing would then enforce the child's timeout.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
pub fn end_with_parent(command: &mut Command) {
    // SAFETY: prctl is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)) };
}

/// Does nothing: only Linux can end a process when its parent dies.
#[cfg(not(target_os = "linux"))]
pub fn end_with_parent(_: &mut Command) {}
