//! What an attempt printed.

use crate::deploy::log::AttemptLog;
use crate::process::output::last_lines;
use crate::process::output::logs::LogHead;
use crate::sys::terminal::Text;
use crate::time::UTC;

/// Says which attempt a log belongs to.
pub fn heading(head: &LogHead) -> String {
    let terminal = if head.on_terminal {
        "; what went to its terminal was not kept"
    } else {
        ""
    };
    format!(
        "{}: run {}, attempt {}, started {}{terminal}",
        head.channel,
        head.run,
        head.attempt,
        head.started_at.in_zone(UTC)
    )
}

/// The whole output, made safe for a terminal.
pub fn output(log: &AttemptLog) -> Text {
    Text::default().lines(last_lines(&log.output, usize::MAX / 2).lines())
}
