//! Calls to the `git` program.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use super::ObjectId;
use crate::error::{Context, Error, Result};
use crate::sys::{process, secrets};

/// For local work, which in a partial clone may include a fetch.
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
    /// Git, started in `dir`.
    pub fn at(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            boundary: None,
        }
    }

    /// A call to git that never prompts, and that speaks English.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Command {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.envs(
            self.boundary
                .iter()
                .map(|boundary| ("GIT_SHALLOW_FILE", boundary.file.path())),
        );
        process::tether(&mut command);
        command
    }

    /// What git prints, or its complaint.
    pub fn output<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Result<Vec<u8>> {
        succeeded(run(&mut self.command(arguments), LOCAL_GIT_TIMEOUT)?)
    }

    /// What git prints when it is given `input`, or its complaint.
    pub fn exchange(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(
            process::capture(&mut self.command(arguments), input, LOCAL_GIT_TIMEOUT)
                .context(|| "cannot run git")?,
        )
    }

    /// One line of answer, or `None` if git says no.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let answer = run(&mut self.command(arguments), LOCAL_GIT_TIMEOUT)?;
        let line = String::from_utf8_lossy(&answer.stdout)
            .trim_end()
            .to_owned();
        Ok(answer.status.success().then_some(line))
    }
}

/// Runs git to its end, or until `limit`.
pub fn run(command: &mut Command, limit: Duration) -> Result<Output> {
    process::capture(command, b"", limit).context(|| "cannot run git")
}

/// What git printed, or an error with the start of its complaint.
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
