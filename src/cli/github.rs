//! What a command adds to a job's page on GitHub Actions: annotations, and a summary.

use std::io::Write;

use crate::sys::text::clip;
use crate::sys::{self};
use crate::watchdog::rules::Health;

/// A job's summary may have 1 MiB, and a page of more lines than this is not read.
const MOST_LINES: usize = 50;
const MOST_BYTES: usize = 2000;

fn is_on_actions() -> bool {
    sys::env("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Shows a warning or an alert at the top of the job's page. The runner reads standard error too.
pub fn annotate(health: Health, message: &str) {
    let command = match health {
        Health::Alert => "error",
        Health::Warn => "warning",
        Health::Ok | Health::Paused => return,
    };
    if is_on_actions() {
        let data = clip(message, MOST_BYTES)
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A");
        let _ = writeln!(
            std::io::stderr(),
            "::{command} title=kittyclaw::{}",
            data.replace(char::is_control, " ")
        );
    }
}

/// Annotates each line that is not ok, and adds them all to the job's summary, worst first.
pub fn report(command: &str, lines: impl IntoIterator<Item = (Health, String)>) {
    if !is_on_actions() {
        return;
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(health, _)| std::cmp::Reverse(*health));
    lines.truncate(MOST_LINES);
    lines
        .iter()
        .for_each(|(health, message)| annotate(*health, message));
    // Markdown reads nothing inside a `pre` that starts its own block.
    let text = maud::html! { pre { @for (health, message) in &lines { (health) ": " (clip(message, MOST_BYTES)) "\n" } } };
    let file = sys::env("GITHUB_STEP_SUMMARY").map(|path| {
        std::fs::File::options()
            .append(true)
            .create(true)
            .open(path)
    });
    // The summary only repeats the output, so a failure to write it changes nothing.
    if let Some(Ok(mut file)) = file {
        let _ = writeln!(file, "\n### kittyclaw {command}\n\n{}", text.into_string());
    }
}
