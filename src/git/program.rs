//! The one way to run the `git` program.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::ObjectId;
use crate::error::{Context, Error, Result};
use crate::sys::sharing::Sharing;
use crate::sys::{process, secrets};

/// The timeout for local git commands, which in a partial clone may include a fetch.
const LOCAL_GIT_TIMEOUT: Duration = Duration::from_secs(120);

/// The environment variables that could point git at parts of the user's repository.
const LOCATORS: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
];

/// The `git` program, started in the folder that the repository was opened from, so that it finds
/// the repository that gix found.
#[derive(Debug, Clone)]
pub struct Git {
    pub dir: PathBuf,
    /// A list of shallow commits to use in place of the repository's own.
    pub boundary: Option<Arc<Boundary>>,
}

/// The commits whose parents are missing, and a file that lists them as git's `shallow` does.
#[derive(Debug)]
pub struct Boundary {
    pub commits: Vec<ObjectId>,
    pub file: tempfile::NamedTempFile,
}

impl Git {
    /// The `git` program, to be started in `dir`.
    pub fn at(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            boundary: None,
        }
    }

    /// A git command that never prompts, and that prints its messages in English.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> GitCommand {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        if let Some(boundary) = &self.boundary {
            command.env("GIT_SHALLOW_FILE", boundary.file.path());
        }
        process::end_with_parent(&mut command);
        GitCommand {
            command,
            input: Vec::new(),
            limit: Limit::Total(LOCAL_GIT_TIMEOUT),
        }
    }
}

/// One call to git, which is set up by chained methods and then run by the last of them.
#[must_use]
pub struct GitCommand {
    command: Command,
    input: Vec<u8>,
    limit: Limit,
}

/// When git is stopped.
#[derive(Clone, Copy)]
enum Limit {
    Total(Duration),
    Silence(Duration),
}

impl GitCommand {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Starts git in `dir`.
    pub fn dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn without(mut self, variable: &str) -> Self {
        self.command.env_remove(variable);
        self
    }

    /// Clears git's location variables, with which a hook's environment would point git at another repository.
    pub fn isolated(mut self) -> Self {
        for name in LOCATORS {
            self.command.env_remove(name);
        }
        self
    }

    /// Gives git these bytes on its standard input.
    pub fn input(mut self, input: &[u8]) -> Self {
        self.input = input.into();
        self
    }

    /// Stops git after `limit`, in place of the usual two minutes.
    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = Limit::Total(limit);
        self
    }

    /// Runs git as the repository's owner, if this process is root in another user's repository. The files that git
    /// writes are then the owner's.
    pub fn run_by_owner(mut self, sharing: Sharing) -> Self {
        if let Some((user, group)) = sharing.owner() {
            self.command.uid(user).gid(group);
            if let Ok(Some(account)) = nix::unistd::User::from_uid(user.into()) {
                self.command.env("HOME", account.dir);
            }
        }
        self
    }

    /// Lets a transfer take any time, and stops git once it has reported no progress for `limit`. Git gets no input.
    pub fn silence_limit(mut self, limit: Duration) -> Self {
        self.limit = Limit::Silence(limit);
        self
    }

    /// Runs git and returns its standard output. If git fails, the error has git's message.
    pub fn output(self) -> Result<Vec<u8>> {
        stdout_of(self.raw()?)
    }

    /// As [`Self::output`], as text without the final newline.
    pub fn line(self) -> Result<String> {
        Ok(line_of(&self.output()?))
    }

    /// As [`Self::line`], for a question to which git says no by failing, which gives `None`.
    pub fn answer(self) -> Result<Option<String>> {
        let output = self.raw()?;
        Ok(output.status.success().then(|| line_of(&output.stdout)))
    }

    /// Runs git and returns its status and both outputs, unmasked. It is an error only if git did not start or end.
    pub fn raw(mut self) -> Result<Output> {
        let output = match self.limit {
            Limit::Total(limit) => process::capture(&mut self.command, &self.input, limit),
            Limit::Silence(limit) => self.raw_while_busy(|_| limit),
        };
        output.context(|| "cannot run git")
    }

    /// As [`Self::raw`], with a limit on silence that changes as git runs. `limit` is told whether git has spoken yet.
    pub fn raw_while_busy(mut self, limit: impl Fn(bool) -> Duration) -> io::Result<Output> {
        process::capture_while_busy(&mut self.command, limit)
    }

    /// Starts git with no input or time limit, for an output that is too large for memory. Its status is ignored.
    pub fn stream(mut self) -> io::Result<ChildStdout> {
        let mut child = self
            .command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let output = child.stdout.take().expect("it is piped");
        // The child exits once its output has been read or dropped. On Linux its lifetime is tied to the current
        // thread, not to the thread that waits for it.
        std::thread::spawn(move || child.wait());
        Ok(output)
    }
}

fn line_of(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout).trim_end().to_owned()
}

/// Whether a line of git's standard error only says how far a transfer has got.
fn is_progress(line: &str) -> bool {
    const STAGES: [&str; 11] = [
        "Enumerating objects",
        "Counting objects",
        "Compressing objects",
        "Writing objects",
        "Receiving objects",
        "Unpacking objects",
        "Resolving deltas",
        "Checking connectivity",
        "Checking objects",
        "Delta compression",
        "Total ",
    ];
    let line = line.trim_start_matches("remote:").trim_start();
    let is_stage = STAGES.iter().any(|stage| line.starts_with(stage))
        && !line.contains("fatal:")
        && !line.contains("error:");
    line.is_empty() || is_stage || line.ends_with(", done.")
}

/// Git's standard output or, if git failed, an error with the first lines of its standard error that are not progress.
pub(super) fn stdout_of(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = secrets::mask_urls_in(&String::from_utf8_lossy(&output.stderr));
    let said = stderr
        .lines()
        // A progress meter redraws its line after each carriage return, and a message may follow the last of them.
        .filter_map(|line| line.trim_end().rsplit('\r').next())
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:") && !is_progress(line));
    Err(Error::new("git failed").details(said.take(4).map(String::from)))
}
