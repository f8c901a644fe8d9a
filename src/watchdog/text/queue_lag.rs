//! How far behind a queue is.

use crate::config::Queue;
use crate::queue::Lag;
use crate::queue::text::advice::{advice, networks_behind};
use crate::sys::terminal::{Text, Tone};
use crate::watchdog::rules::Health;

pub fn render(name: &str, queue: &Queue, lag: &Lag, status: Health) -> Text {
    let figures = lag.figures;
    let mut headline = format!(": {name} has lag {}", figures.lag.in_hours());
    if let Some(drift) = figures.drift_hours {
        headline += &format!(", drift {drift}");
    }
    headline += &format!(", {} of {} ready", figures.ready, figures.pending);
    if figures.expired > 0 {
        headline += &format!(", {} expired", figures.expired);
    }
    let troubles = lag.troubles.iter().map(|(_, message)| message.clone());
    let findings = troubles
        .chain(networks_behind(&lag.networks))
        .chain(lag.freeze.as_ref().map(ToString::to_string))
        .map(|finding| format!("  {finding}"));
    let text = Text::default()
        .tagged(status, status, headline)
        .lines(findings);
    match advice(lag, queue) {
        Some(advice) => text.tagged(Tone::Strong, "hint: ", advice),
        None => text,
    }
}
