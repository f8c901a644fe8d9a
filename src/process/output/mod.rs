//! Keeping a command's output while it passes through.
//!
//! The command writes into pipes that a second process reads: the relay. That process has a session
//! of its own and lasts until the last writer is gone, so neither killing `run` nor its ending closes
//! a pipe under the command or under a daemon that it left behind.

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

/// How long `run` waits for the relay, which may be held up by whoever reads its output.
const RELAY_WAIT: Duration = Duration::from_secs(5);
/// What `run` tells the relay when the attempt is over.
const SUCCEEDED: u8 = b's';
const FAILED: u8 = b'f';

/// What the relay is to do. It is that process's one argument.
#[derive(Serialize, Deserialize)]
struct Orders {
    /// The descriptors of the pipes that stand for standard output and standard error.
    pipes: [Option<i32>; 2],
    /// A file that exists, and that the output is to be added to.
    log: Option<std::ffi::OsString>,
    passing: Passing,
    /// The variables that hold a secret, though their names do not say so.
    secret_variables: Vec<String>,
}

/// How the command's output reaches `run`'s own streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Passing {
    AtOnce,
    /// Line by line, and masked as the log is.
    Masked,
    /// At the end, and only if the attempt fails.
    OnFailure,
}

/// `run`'s end of a relay.
pub struct Recorder {
    /// `None` for a stream that stays on its terminal.
    pipes: [Option<PipeWriter>; 2],
    control: UnixStream,
}

impl Recorder {
    /// Starts a relay that adds to `log`, with the values of `secret_variables` masked among others.
    ///
    /// A stream that is a terminal is left alone unless its output is withheld: a pager or a prompt needs the real one.
    pub fn start(
        log: Option<&Path>,
        passing: Passing,
        secret_variables: &[&str],
    ) -> io::Result<Self> {
        let withhold = passing == Passing::OnFailure;
        let pipe = |is_terminal: bool| (withhold || !is_terminal).then(io::pipe).transpose();
        let (out_reader, out) = pipe(io::stdout().is_terminal())?.unzip();
        let (err_reader, err) = match &out {
            // One pipe for both keeps their order, as after `2>&1`.
            Some(out) if is_same_file(io::stdout(), io::stderr()) => (None, Some(out.try_clone()?)),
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
            passing,
            secret_variables: secret_variables
                .iter()
                .map(|name| name.to_string())
                .collect(),
        };
        let (control, theirs) = UnixStream::pair()?;
        control.set_read_timeout(Some(RELAY_WAIT))?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg0("kittyclaw")
            .args([RELAY, &serde_json::to_string(&orders)?])
            .current_dir("/");
        process::detach(command.stdin(OwnedFd::from(theirs))).spawn()?;
        Ok(Self {
            pipes: [out, err],
            control,
        })
    }

    /// Whether some of the output goes straight to a terminal, and is not kept.
    pub fn misses_some(withhold: bool) -> bool {
        !withhold && (io::stdout().is_terminal() || io::stderr().is_terminal())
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

    /// Waits until all that has been written so far is shown and kept, and returns the end of it.
    pub fn finish(mut self, has_failed: bool) -> Vec<u8> {
        let mut end = Vec::new();
        let asked = self
            .control
            .write_all(&[if has_failed { FAILED } else { SUCCEEDED }]);
        // Half an answer may stop in the middle of a secret.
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
