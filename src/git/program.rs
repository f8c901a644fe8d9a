//! Calls to the `git` program.

use std::ffi::OsStr;
use std::process::{Command, Output};
use std::time::Duration;

use crate::error::{Context, Error, Result};
use crate::sys::process;

/// For local work, which in a partial clone may include a fetch.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs git in the current directory, so that it finds the repository that gix found.
pub fn run<S: AsRef<OsStr>>(arguments: &[S], limit: Duration) -> Result<Output> {
    let mut command = Command::new("git");
    command
        .args(arguments)
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("LC_ALL", "C");
    process::capture(&mut command, b"", limit).context(|| "cannot run git")
}

/// What git prints, or its complaint.
pub fn output<S: AsRef<OsStr>>(arguments: &[S]) -> Result<Vec<u8>> {
    succeeded(run(arguments, PATIENCE)?)
}

/// One line of answer, or `None` if git says no.
pub fn ask(arguments: &[&str]) -> Result<Option<String>> {
    let answer = run(arguments, PATIENCE)?;
    Ok(answer.status.success().then(|| {
        String::from_utf8_lossy(&answer.stdout)
            .trim_end()
            .to_owned()
    }))
}

pub fn succeeded(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let said = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    Err(Error::new("git failed").details(said.take(4).map(String::from)))
}
