//! Capturing a command's output while passing it through.
//!
//! The command writes into pipes that are read by a second process, the relay. The relay has its own session, and runs
//! until the last writer has closed the pipes. So when `run` exits or is killed, neither the command nor a daemon that
//! the command left behind gets a broken pipe.

mod excerpt;
pub mod logs;
mod relay;

use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::{Deserialize, Serialize};

pub use self::excerpt::last_lines;
pub use self::relay::{RELAY, relay};
use crate::sys::process;
use crate::sys::secrets::Masker;

/// How long `run` waits for the relay, which may be held up by whoever reads its output.
const RELAY_WAIT: Duration = Duration::from_secs(5);
/// The bytes that `run` sends to the relay when the attempt has succeeded or failed.
const SUCCEEDED: u8 = b's';
const FAILED: u8 = b'f';

/// The relay's instructions, which are passed to the relay process as its only argument.
#[derive(Serialize, Deserialize)]
struct Orders {
    /// The descriptors of the pipes that stand for standard output and standard error.
    pipes: [Option<i32>; 2],
    /// An existing file to append the output to.
    log: Option<std::ffi::OsString>,
    mode: OutputMode,
}

/// How the command's output reaches `run`'s own streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputMode {
    AtOnce,
    /// The output is passed on line by line, with secrets masked as in the log.
    Masked,
    /// The output is shown at the end, and only if the attempt fails.
    OnFailure,
}

/// `run`'s end of a relay.
pub struct Recorder {
    /// The pipes for standard output and standard error; `None` for a stream that stays on its terminal.
    pipes: [Option<PipeWriter>; 2],
    control: UnixStream,
}

impl Recorder {
    /// Starts a relay that appends to `log`.
    ///
    /// A stream that is a terminal is not redirected unless its output is withheld, since a pager or a prompt needs the
    /// real terminal. With `divert`, both streams go to standard error.
    pub fn start(log: Option<&Path>, mode: OutputMode, divert: bool) -> io::Result<Self> {
        let withhold = mode == OutputMode::OnFailure;
        let pipe = |is_terminal: bool| (withhold || !is_terminal).then(io::pipe).transpose();
        let destination = if divert {
            io::stderr().as_fd().try_clone_to_owned()?
        } else {
            io::stdout().as_fd().try_clone_to_owned()?
        };
        let (out_reader, out) = pipe(destination.is_terminal())?.unzip();
        let (err_reader, err) = match &out {
            // Using one pipe for both streams preserves their order, as `2>&1` does.
            Some(out) if is_same_file(&destination, io::stderr()) => (None, Some(out.try_clone()?)),
            _ => pipe(io::stderr().is_terminal())?.unzip(),
        };
        let readers = [out_reader, err_reader];
        for reader in readers.iter().flatten() {
            fcntl(reader, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        let orders = Orders {
            pipes: readers
                .each_ref()
                .map(|reader| reader.as_ref().map(AsRawFd::as_raw_fd)),
            log: log.map(Into::into),
            mode,
        };
        let (control, theirs) = UnixStream::pair()?;
        control.set_read_timeout(Some(RELAY_WAIT))?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg0("kittyclaw")
            .args([RELAY, &serde_json::to_string(&orders)?])
            .current_dir("/");
        Masker::current().share_with(&mut command);
        process::detach(command.stdin(OwnedFd::from(theirs)).stdout(destination)).spawn()?;
        Ok(Self {
            pipes: [out, err],
            control,
        })
    }

    /// Whether some of the output goes straight to a terminal, and is not kept.
    pub fn misses_some(withhold: bool, divert: bool) -> bool {
        !withhold && (!divert && io::stdout().is_terminal() || io::stderr().is_terminal())
    }

    /// Sends the command's output through the relay.
    pub fn attach(&self, command: &mut Command) {
        let [out, err] = self
            .pipes
            .each_ref()
            .map(|pipe| pipe.as_ref()?.try_clone().ok());
        out.map(|pipe| command.stdout(pipe));
        err.map(|pipe| command.stderr(pipe));
    }

    /// Waits until all the output so far has been shown and logged, and returns the excerpt that the log holds.
    pub fn finish(mut self, has_failed: bool) -> Vec<u8> {
        let mut end = Vec::new();
        let asked = self
            .control
            .write_all(&[if has_failed { FAILED } else { SUCCEEDED }]);
        // A partial reply is discarded, since it may stop in the middle of a secret.
        asked
            .and_then(|()| self.control.read_to_end(&mut end))
            .map(|_| end)
            .unwrap_or_default()
    }
}

fn is_same_file(one: impl AsFd, other: impl AsFd) -> bool {
    let identity = |file| {
        nix::sys::stat::fstat(file)
            .ok()
            .map(|stat| (stat.st_dev, stat.st_ino))
    };
    identity(one.as_fd()).is_some_and(|one| Some(one) == identity(other.as_fd()))
}
