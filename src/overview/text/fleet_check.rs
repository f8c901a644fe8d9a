//! What `watchdog check --fleet` found.

use super::fleet::{Surveyed, gist};
use crate::overview::fleet::FleetStatus;
use crate::sys::terminal::Text;
use crate::sys::text::join;
use crate::watchdog::check::Checked;
use crate::watchdog::text::check::news;

/// The first line is a Nagios plugin's, and a line for each repository follows.
pub fn render(fleet: &Surveyed<Checked>) -> Text {
    let word = match fleet.status {
        FleetStatus::Ok => "OK",
        FleetStatus::Warn => "WARNING",
        FleetStatus::Alert => "CRITICAL",
        FleetStatus::Unknown => "UNKNOWN",
    };
    let wrong = join(
        fleet
            .members
            .iter()
            .filter(|(status, _)| *status != FleetStatus::Ok)
            .map(|(_, member)| &member.name),
        ", ",
    );
    let summary = if wrong.is_empty() {
        "all ok".into()
    } else {
        wrong.replace('|', "/")
    };
    let head = Text::default().tagged(
        fleet.status,
        format!("KITTYCLAW {word}"),
        format!(" - {summary} | {}", fleet.tally()),
    );
    head.then(
        fleet.lines(|checked| gist(&checked.checks, checked.warnings.iter().map(String::as_str))),
    )
}

/// A line for each incident that changed in the repository `name`, or else in the fleet's own check.
pub fn changes(
    name: Option<&str>,
    checked: &Checked,
    dry_run: bool,
    with_verdicts: bool,
) -> Vec<String> {
    let mut lines = Vec::new();
    for event in &checked.events {
        let mut parts = Vec::from_iter(name.map(String::from));
        parts.push(news(event, dry_run));
        if with_verdicts {
            let verdict = checked.checks.iter().find(|it| it.subject == event.subject);
            parts.extend(verdict.map(|it| it.message.clone()));
        }
        lines.push(parts.join(": "));
    }
    lines
}
