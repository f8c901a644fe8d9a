//! Word that a pause has begun or ended.

use crate::sys::terminal::Text;
use crate::sys::text::join;
use crate::time::UTC;
use crate::watchdog::pause::PauseOutcome;

pub fn render(name: &str, outcome: &PauseOutcome) -> Text {
    let subjects = join(&outcome.subjects, " and ");
    match outcome.until {
        Some(until) => Text::of(format!("paused {subjects} until {}", until.in_zone(UTC))),
        None if subjects.is_empty() => Text::of(format!("{name} is not paused")),
        None => Text::of(format!("resumed {subjects}")),
    }
}
