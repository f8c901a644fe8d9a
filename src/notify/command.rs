//! The command notifier. It runs the user's program with the notice as JSON on standard input, and with the title and
//! text in environment variables.

use std::path::Path;
use std::time::Duration;

use super::{Failure, Outgoing, message};
use crate::sys::secrets::Masker;
use crate::sys::text::excerpt;
use crate::sys::{process, script};

/// Runs the program in `root`. The notice counts as delivered if the program exits 0 within `limit`.
pub fn send(
    words: &[String],
    notice: Outgoing<'_>,
    root: &Path,
    limit: Duration,
) -> Result<(), Failure> {
    let input =
        serde_json::to_string(&message::payload(notice)).map_err(|cause| cause.to_string())? + "\n";
    let mut command = process::command_in(words, root);
    command
        .env("KITTYCLAW_TITLE", message::title(notice))
        .env("KITTYCLAW_TEXT", message::body(notice));
    let output = script::check(&command)
        .and_then(|()| process::capture(&mut command, input.as_bytes(), limit))
        .map_err(|cause| format!("cannot run {}: {cause}", words[0]))?;
    if output.status.success() {
        return Ok(());
    }
    // Lines that contain a URL are skipped, because a program such as `curl` may print a secret URL.
    let stderr = String::from_utf8_lossy(&output.stderr);
    let said = stderr
        .lines()
        .rfind(|line| !line.trim().is_empty() && !line.contains("://"));
    let said = said
        .map(|line| format!(" ({})", excerpt(&Masker::current().printed(line), 160)))
        .unwrap_or_default();
    Err(format!("{} ended with {}{said}", words[0], output.status).into())
}
