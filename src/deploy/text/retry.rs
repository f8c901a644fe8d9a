//! How each channel's retries stand.

use crate::deploy::rules::{RetryState, RetryStatus};
use crate::model::Retry;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::excerpt;
use crate::time::Instant;

/// The maximum width of a name, which leaves room for the other columns in an 80-column terminal.
const NAME: usize = 18;

/// A table of each channel's retry state.
pub fn statuses(statuses: &[&RetryStatus], now: Instant) -> Text {
    let rows = statuses.iter().map(|status| {
        let next = match (&status.unknown_run, status.available_at) {
            (Some(run), _) => Some(format!("run {run} left no result")),
            (None, Some(at)) if status.armed && at < now => {
                Some(format!("retry was due {} ago", now - at))
            }
            (None, Some(at)) if status.armed => Some(format!("retry in {}", at - now)),
            (None, Some(at)) if at > now => Some(format!("allowed in {}", at - now)),
            (None, _) if status.state == RetryState::Refused => status.message.clone(),
            (None, _) => None,
        };
        let tone = if status.state == RetryState::Blocked {
            Tone::Bad
        } else {
            Tone::Plain
        };
        [
            excerpt(
                &status
                    .target
                    .iter()
                    .fold(status.channel.to_string(), |name, target| {
                        format!("{name}/{target}")
                    }),
                NAME,
            )
            .into(),
            Cell::maybe(
                status
                    .subject
                    .as_ref()
                    .map(|subject| excerpt(subject, NAME)),
            ),
            match status.refused {
                Some(name) if status.state == RetryState::Refused => name.into(),
                _ => Cell::from(status.state).tone(tone),
            },
            format!("{} of {}", status.attempts, status.max_runs).into(),
            Cell::maybe(next),
        ]
    });
    table(["RETRY", "SUBJECT", "STATE", "ATTEMPTS", "NEXT"], rows)
}

/// Confirms a stop or a reset, which `verb` names.
pub fn changed(verb: &str, retry: &Retry) -> Text {
    let on = match &retry.subject {
        Some(subject) => format!(" on {subject}"),
        None => String::new(),
    };
    Text::of(format!("{verb} the retries of {}{on}", retry.channel))
}
