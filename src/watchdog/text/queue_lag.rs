//! How far behind a queue is.

use crate::queue::{Figures, Lag};
use crate::sys::terminal::{Text, Tone};
use crate::watchdog::rules::Health;

pub fn render(name: &str, lag: &Lag, status: Health) -> Text {
    let Figures {
        lag: behind,
        drift_hours,
        ready,
        pending,
        expired,
        ..
    } = lag.figures;
    let expired = if expired > 0 {
        format!(", {expired} expired")
    } else {
        String::new()
    };
    let drift = drift_hours
        .map(|drift| format!(", drift {drift}"))
        .unwrap_or_default();
    let text = Text::default().tagged(
        status,
        status,
        format!(
            ": {name} has lag {}{drift}, {ready} of {pending} ready{expired}",
            behind.in_hours()
        ),
    );
    let text = text.lines(
        lag.troubles
            .iter()
            .map(|(_, message)| format!("  {message}")),
    );
    lag.advice().into_iter().fold(text, |text, advice| {
        text.tagged(Tone::Strong, "hint: ", advice)
    })
}
