//! Support for `init`, which guesses a config from the journal and the queue's history.

pub mod init;
pub mod queue;
pub mod settings;

use std::path::Path;

use crate::sys::text::shell_word;

/// The crontab line that runs the watchdog. The paths must be absolute, because cron has a minimal `PATH` and starts in
/// the home directory.
pub fn crontab_line(program: &Path, root: &Path) -> String {
    // Cron treats an unescaped `%` as the end of the command.
    let word = |path: &Path| shell_word(&path.to_string_lossy()).replace('%', r"\%");
    format!(
        "*/10 * * * * {} -C {} watchdog check --quiet",
        word(program),
        word(root)
    )
}
