//! The report: one page with inline SVG, no script and no network.
//!
//! Every state has a shape or a word as well as a colour, and the colours are blue and orange.

mod channel;
pub mod fleet;
mod queue;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::overview::report::Report;
use crate::overview::status::Overview;
use crate::overview::timeline::TimelineEntry;
use crate::sys::text::{join, visible};
use crate::time::{Instant, UTC};
use crate::watchdog::rules::Health;
use crate::watchdog::rules::incidents::IncidentHistory;

const STYLE: &str = include_str!("style.css");
const MOST_INCIDENTS: usize = 50;
const MOST_ENTRIES: usize = 100;

/// The whole page.
pub fn render(report: &Report) -> String {
    let overview = &report.overview;
    let now = report.overview.checked_at;
    let body = html! {
        header {
            h1 { (visible(&report.title)) " " (badge(overview.status)) }
            p.muted { "As of " (now.in_zone(UTC)) ". " (overview.watchdog_line) }
            (troubles(overview))
        }
        @for (view, past) in overview.channels.iter().zip(&report.channels) { (channel::section(view, past, &overview.live, now)) }
        @for (view, history) in overview.queues.iter().zip(&report.queues) { (queue::section(view, history, now)) }
        (timeline(&report.timeline))
        (incidents(&report.stories, now))
    };
    page(&format!("{} · {}", overview.status, report.title), body)
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (visible(title)) " · kittyclaw" }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

/// What is wrong, worst first, with what to do about it.
fn troubles(overview: &Overview) -> Markup {
    html! {
        @for warning in &overview.warnings { div.trouble.warn { p { (visible(warning)) } } }
        @for (check, advice) in overview.troubles() {
            div class={ "trouble " (check.status) } {
                p { (badge(check.status)) " " b { (visible(&check.subject.to_string())) } }
                p { (visible(&check.message)) }
                @if let Some(advice) = advice { p { b { (visible(advice)) } } }
            }
        }
        @for note in &overview.notes { p.muted { (visible(note)) } }
        @for frozen in &overview.freezes { div.trouble.paused { p { (visible(&frozen.to_string())) } } }
    }
}

fn badge(health: Health) -> Markup {
    sign(&health.to_string())
}

/// A badge that shows a state's name and its symbol.
fn sign(state: &str) -> Markup {
    let shape = match state {
        "paused" => "‖",
        "ok" => "✓",
        "warn" => "▲",
        "alert" => "✕",
        _ => "?",
    };
    html! { span class={ "badge " (state) } { (shape) " " (state) } }
}

/// A row of headline figures, each under its name.
fn figures(figures: &[(&str, Option<String>)]) -> Markup {
    let known = figures
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_ref()?)));
    html! { dl.figures { @for (name, value) in known { div { dt { (name) } dd { (value) } } } } }
}

/// One entry of a drawing's legend.
fn key(shape: Markup, meaning: impl maud::Render) -> Markup {
    html! { span { svg width="16" height="16" aria-hidden="true" { (shape) } " " (meaning) } }
}

/// A time axis. It maps an instant to a percentage between its two ends, so that a drawing scales to any width.
#[derive(Clone, Copy)]
struct Axis(Instant, Instant);

impl Axis {
    fn at(self, instant: Instant) -> f64 {
        ((instant - self.0).as_seconds() / (self.1 - self.0).as_seconds().max(1.0) * 10_000.0)
            .round()
            .min(10_000.0)
            / 100.0
    }

    fn percent(self, instant: Instant) -> String {
        format!("{}%", self.at(instant))
    }
}

fn timeline(entries: &[TimelineEntry]) -> Markup {
    let shown = &entries[entries.len().saturating_sub(MOST_ENTRIES)..];
    html! {
        section {
            h2 { "Timeline" }
            p.muted { "The latest events, oldest first. For all of them: " code { "kittyclaw timeline" } }
            @for entry in shown {
                div.entry {
                    span.muted { (entry.at.in_zone(UTC)) }
                    div {
                        b { (entry.kind) } " " (visible(&super::timeline::place(entry)))
                        @if let Some(actor) = &entry.by.actor { span.muted { " by " (visible(actor)) } }
                        @for line in super::timeline::details(entry) { p.detail { (visible(&line)) } }
                    }
                }
            }
        }
    }
}

fn incidents(stories: &[IncidentHistory], now: Instant) -> Markup {
    let shown: Vec<_> = stories.iter().rev().take(MOST_INCIDENTS).collect();
    let axis = Axis(
        shown
            .iter()
            .map(|story| story.incident.opened_at)
            .min()
            .unwrap_or(now),
        now,
    );
    html! {
        section {
            h2 { "Incidents" }
            @if shown.is_empty() { p.muted { "There have been none." } } @else {
                div.row { span {} p.ends.muted { span { (axis.0.in_zone(UTC).date()) } span { "now" } } }
            }
            @for IncidentHistory { incident, timeline } in &shown {
                @let end = incident.resolved_at.unwrap_or(now);
                div.row {
                    details {
                        summary {
                            (badge(incident.level.into())) " " b { (visible(&incident.subject.to_string())) }
                            " " (visible(&join(&incident.reasons, ", ")))
                            br;
                            span.muted { (incident.opened_at.in_zone(UTC)) " · " }
                            @let lasted = end - incident.opened_at;
                            @if incident.resolved_at.is_some() { span.muted { "resolved after " (lasted) } }
                            @else { b { "open for " (lasted) } }
                        }
                        p { code { (incident.id.short()) } " " (visible(&incident.message)) }
                        @for moment in timeline.iter().filter(|moment| moment.by.actor.is_some()) {
                            p.muted { (moment.event) " by " (visible(&moment.by.to_string())) }
                        }
                    }
                    svg.track aria-hidden="true" {
                        line.rail x1="0" x2="100%" y1="8" y2="8" {}
                        line class={ "bar " (incident.level) }
                            x1=(axis.percent(incident.opened_at)) x2=(axis.percent(end)) y1="8" y2="8" {}
                    }
                }
            }
            @if stories.len() > shown.len() {
                p.muted { (stories.len() - shown.len()) " older ones: " code { "kittyclaw incident list" } }
            }
        }
    }
}
