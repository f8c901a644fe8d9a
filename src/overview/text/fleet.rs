//! One-line summaries of the repositories in a fleet.

use crate::error::Error;
use crate::overview::fleet::FleetStatus;
use crate::overview::status::Overview;
use crate::sys::terminal::Tone;
use crate::sys::text::{count, join};
use crate::watchdog::rules::{Health, Verdict};

/// A one-line reason why a repository's status is unknown.
pub fn cause(error: &Error) -> String {
    join(
        [&error.message].into_iter().chain(
            error
                .details
                .first()
                .filter(|_| !error.message.contains(".toml:")),
        ),
        ": ",
    )
}

/// A one-line list of the subjects that are frozen or not ok, with their reasons, and then the warnings. If the list
/// would be empty, the number of subjects that are ok.
pub fn gist<'a>(checks: &[Verdict], warnings: impl IntoIterator<Item = &'a str>) -> String {
    let mut troubled: Vec<_> = checks
        .iter()
        .filter(|check| check.status != Health::Ok || check.frozen_until.is_some())
        .collect();
    troubled.sort_by_key(|check| std::cmp::Reverse(check.status));
    let troubles = troubled.iter().map(|check| match check.status {
        Health::Paused | Health::Ok => format!("{} {}", check.subject, check.word()),
        _ => format!("{} {}", check.subject, join(&check.reasons, "+")),
    });
    let all = join(troubles.chain(warnings.into_iter().map(String::from)), ", ");
    if all.is_empty() {
        format!("{} ok", count(checks.len(), "subject"))
    } else {
        all
    }
}

/// As [`gist`], with the overview's warnings and a note if the watchdog has stopped.
pub fn of_overview(overview: &Overview) -> String {
    let stopped = overview
        .watchdog_stopped
        .then_some("the watchdog has stopped");

    gist(
        &overview.checks,
        stopped
            .into_iter()
            .chain(overview.warnings.iter().map(String::as_str)),
    )
}

impl From<FleetStatus> for Tone {
    fn from(status: FleetStatus) -> Self {
        match status {
            FleetStatus::Ok => Self::Good,
            FleetStatus::Warn => Self::Warn,
            FleetStatus::Unknown | FleetStatus::Alert => Self::Bad,
        }
    }
}
