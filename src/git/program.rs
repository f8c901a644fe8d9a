//! Calls to the `git` program.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use super::ObjectId;
use crate::error::{Context, Error, Result};
use crate::sys::{process, secrets};

/// The timeout for local git commands, which in a partial clone may include a fetch.
const LOCAL_GIT_TIMEOUT: Duration = Duration::from_secs(120);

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
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Command {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.envs(
            self.boundary
                .iter()
                .map(|boundary| ("GIT_SHALLOW_FILE", boundary.file.path())),
        );
        process::end_with_parent(&mut command);
        command
    }

    /// Runs git and returns its standard output. If git fails, the error has git's message.
    pub fn output<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<Vec<u8>> {
        succeeded(run(&mut self.command(arguments), LOCAL_GIT_TIMEOUT)?)
    }

    /// As [`Self::output`], with `input` on git's standard input.
    pub fn exchange(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(
            process::capture(&mut self.command(arguments), input, LOCAL_GIT_TIMEOUT)
                .context(|| "cannot run git")?,
        )
    }

    /// Runs git and returns its one-line output; `None` if git exits with a failure.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let answer = run(&mut self.command(arguments), LOCAL_GIT_TIMEOUT)?;
        let line = String::from_utf8_lossy(&answer.stdout)
            .trim_end()
            .to_owned();
        Ok(answer.status.success().then_some(line))
    }
}

/// Runs git until it exits or the timeout `limit` expires.
pub fn run(command: &mut Command, limit: Duration) -> Result<Output> {
    process::capture(command, b"", limit).context(|| "cannot run git")
}

/// Git's standard output or, if git failed, an error with the first lines of its standard error.
pub fn succeeded(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = secrets::mask_urls_in(&String::from_utf8_lossy(&output.stderr));
    let said = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    Err(Error::new("git failed").details(said.take(4).map(String::from)))
}
