//! What `init` needs: guessing a config from the journal and the queue's history.

pub mod init;
pub mod queue;
pub mod settings;

use std::path::Path;

use crate::sys::text::shell_word;

/// Absolute paths, because cron has no `PATH` to speak of and starts in the home directory.
pub fn crontab_line(program: &Path, root: &Path) -> String {
    // To cron, a bare `%` ends the line.
    let word = |path: &Path| shell_word(&path.to_string_lossy()).replace('%', r"\%");
    format!(
        "*/10 * * * * {} -C {} watchdog check --quiet",
        word(program),
        word(root)
    )
}
