//! What a check found, for people and for monitors.

use crate::error::Error;
use crate::model::Subject;
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::{excerpt, join};
use crate::watchdog::check::{Checked, IncidentNews};
use crate::watchdog::rules::{Health, Verdict};

/// The first line is a Nagios plugin's, where `|` starts the figures.
pub fn render(checked: &Checked, dry_run: bool) -> Text {
    let word = match checked.status {
        Health::Paused | Health::Ok => "OK",
        Health::Warn => "WARNING",
        Health::Alert => "CRITICAL",
    };
    let with = |status| {
        checked
            .checks
            .iter()
            .filter(move |check| check.status == status)
    };
    let gist = |check: &Verdict| match check.status {
        Health::Paused | Health::Ok => format!("{} {}", check.subject, check.word()),
        Health::Warn | Health::Alert => format!("{} {}", check.subject, join(&check.reasons, "+")),
    };
    let gists = with(checked.status).chain(with(Health::Paused)).map(gist);
    let summary = join(gists.chain(checked.warnings.iter().cloned()), ", ").replace('|', "/");
    let figures = [Health::Ok, Health::Warn, Health::Alert]
        .map(|status| format!("{status}={}", with(status).count()));
    let head = Text::default().tagged(
        checked.status,
        format!("KITTYCLAW {word}"),
        format!(" - {summary} | {}", figures.join(" ")),
    );

    let row = |check: &Verdict| {
        [
            Cell::from(check.word()).tone(check.status.into()),
            (&check.subject).into(),
            (&check.message).into(),
        ]
    };
    head.then(table(["", "", ""], checked.checks.iter().map(row)))
        .lines(&checked.notes)
        .lines(checked.events.iter().map(|event| news(event, dry_run)))
}

/// A line for each verdict and warning, for a CI job's page.
pub fn summary(checked: &Checked, prefix: &str) -> Vec<(Health, String)> {
    let verdicts = checked
        .checks
        .iter()
        .map(|it| (it.status, format!("{prefix}{}: {}", it.subject, it.message)));
    let unusable = checked
        .unusable
        .iter()
        .filter(|why| !checked.warnings.contains(why));
    verdicts
        .chain(unusable.map(|why| (Health::Alert, format!("{prefix}{why}"))))
        .chain(
            checked
                .warnings
                .iter()
                .map(|warning| (Health::Warn, format!("{prefix}{warning}"))),
        )
        .collect()
}

/// What happened to an incident or, in a dry run, would have.
pub fn news(news: &IncidentNews, dry_run: bool) -> String {
    let IncidentNews {
        subject,
        event,
        incident,
    } = news;
    if dry_run {
        format!("a real check would have {event} an incident for {subject}")
    } else {
        format!("{event} incident {} for {subject}", incident.short())
    }
}

/// A Nagios plugin's line for a check that could not be made.
pub fn failure(error: &Error) -> Text {
    let word = if error.refusal.is_some() {
        "CRITICAL"
    } else {
        "UNKNOWN"
    };
    Text::of(format!(
        "KITTYCLAW {word} - {}",
        error.message.replace('|', "/")
    ))
}

/// The warning that the incidents of `subjects` have reached nobody.
pub fn unheard(subjects: &[Subject]) -> String {
    format!(
        "nobody has been told of {}",
        excerpt(&join(subjects, ", "), 200)
    )
}
