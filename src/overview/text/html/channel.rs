//! A channel's part of the report: its figures, and a calendar of its slots.

use std::collections::BTreeMap;

use chrono::Datelike;
use maud::{Markup, html};

use super::{badge, figures, key};
use crate::config::Cadence;
use crate::deploy::live::Live;
use crate::deploy::rules::deploys;
use crate::deploy::text::{RECORDED_DEPLOY, live};
use crate::overview::report::ChannelPast;
use crate::overview::status::ChannelView;
use crate::sys::text::{join, visible};
use crate::time::{Date, Instant, Span};
use crate::watchdog::rules::SlotOutcome;

const CELL: u32 = 20;

/// The number of a day's slots that had each outcome.
type Day = BTreeMap<SlotOutcome, usize>;

/// A channel's part of the report.
pub fn section(view: &ChannelView, past: &ChannelPast, all_live: &[Live], now: Instant) -> Markup {
    let zone = view.config.zone;
    let ends = &past.ends;
    // Without a schedule there are no slots, so the calendar shows the receipts themselves.
    let scheduled = matches!(view.config.cadence, Some(Cadence::Slots { .. }));
    let slots = past.slots.iter().map(|slot| (slot.at, slot.outcome));
    let receipts = if scheduled { &[][..] } else { ends }.iter().map(|end| {
        (
            end.outcome.at,
            if end.outcome.is_success() {
                SlotOutcome::OnTime
            } else {
                SlotOutcome::Missed
            },
        )
    });
    let mut days = BTreeMap::<Date, Day>::new();
    for (at, outcome) in slots.chain(receipts) {
        *days
            .entry(at.in_zone(zone).date())
            .or_default()
            .entry(outcome)
            .or_default() += 1;
    }
    let name = |outcome| match (outcome, scheduled) {
        (SlotOutcome::OnTime, false) => "success".into(),
        (SlotOutcome::Missed, false) => "failure".into(),
        (outcome, _) => SlotOutcome::to_string(&outcome).replace('_', " "),
    };
    let today = now.in_zone(zone).date();
    let first = days.keys().next().and_then(|first| first.with_day(1));
    let months = first
        .into_iter()
        .flat_map(|first| first.iter_days())
        .take_while(|date| *date <= today)
        .filter(|date| date.day() == 1);
    let outcomes = [
        SlotOutcome::OnTime,
        SlotOutcome::Late,
        SlotOutcome::Missed,
        SlotOutcome::Paused,
        SlotOutcome::Pending,
    ];
    let totals = outcomes.map(|outcome| {
        (
            outcome,
            days.values()
                .filter_map(|day| day.get(&outcome))
                .sum::<usize>(),
        )
    });

    let successes = ends.iter().filter(|end| end.outcome.is_success()).count();
    let weeks = ends
        .first()
        .map(|first| (now - first.outcome.at).as_seconds() / Span::days(7).as_seconds())
        .map(|weeks| weeks.max(1.0));
    html! {
        section {
            h2 { "Channel " (visible(&view.name)) " " (badge(view.status)) }
            (figures(&[
                ("Last success", Some(view.last_success_at.map_or("never".into(), |at| format!("{} ago", now - at)))),
                ("Next deadline", view.next_deadline.map(|at| format!("in {}", at - now))),
                ("Deploys a week", weeks.map(|weeks| format!("{:.1}", successes as f64 / weeks))),
                ("Failure rate", deploys::failure_rate(ends).map(|share| format!("{:.1}%", share * 100.0))),
                ("Median time to recover", deploys::time_to_recover(ends, &view.config.targets).map(|span| span.to_string())),
            ]))
            @for one in all_live.iter().filter(|one| one.channel == view.name) {
                p.live {
                    "Live on " b { (visible(&live::name(one))) } ": " code { (visible(&live::commit(one))) }
                    @if let Some(at) = one.at { " for " (now - at) }
                    br; span.muted { (live::remark(one)) }
                }
                @if !one.waiting.is_empty() {
                    ul.waiting aria-label="Waiting to be deployed" { @for commit in &one.waiting { li { "waiting: " (visible(commit)) } } }
                }
            }
            @if let Some(by) = &past.by { p.live.muted { "The last run was by " (visible(&by.to_string())) "." } }
            @if let Some(output) = &past.output {
                h3 { "The last failure's output" }
                pre { @for line in output.lines() { (visible(line)) "\n" } }
            }
            @if ends.is_empty() {
                p.muted {
                    "No deploy has been recorded. Start each deploy as " code { (RECORDED_DEPLOY) } "."
                }
            } @else {
                div.months { @for start in months { (month(start, today, &days, &name)) } }
                p.key.muted {
                    @for (outcome, total) in totals.iter().filter(|(_, total)| *total > 0) {
                        (key(mark(*outcome), format!("{total} {}", name(*outcome))))
                    }
                    span { "A day shows its worst. Days are in " (zone) "." }
                }
            }
        }
    }
}

fn month(
    start: Date,
    today: Date,
    days: &BTreeMap<Date, Day>,
    name: &impl Fn(SlotOutcome) -> String,
) -> Markup {
    let title = start.format("%B %Y").to_string();
    let lead = start.weekday().num_days_from_monday();
    let tally = |day: &Day| {
        join(
            day.iter()
                .map(|(outcome, n)| format!("{n} {}", name(*outcome))),
            ", ",
        )
    };
    html! {
        figure {
            figcaption { (title) }
            svg viewBox={ "0 0 " (7 * CELL) " " (7 * CELL) } role="img" aria-label=(title) {
                @for (column, letter) in (0..).zip("MTWTFSS".chars()) {
                    text.weekday x=(column * CELL + 8) y="13" { (letter) }
                }
                @for (cell, date) in (lead..).zip(start.iter_days().take_while(|date| date.month() == start.month())) {
                    @let day = days.get(&date);
                    g transform={ "translate(" (cell % 7 * CELL) " " ((cell / 7 + 1) * CELL) ")" } {
                        title { (date) @if let Some(day) = day { ": " (tally(day)) } }
                        rect.blank.future[date > today] width="16" height="16" rx="3" {}
                        @if let Some(worst) = day.and_then(|day| day.keys().next_back()) { (mark(*worst)) }
                    }
                }
            }
        }
    }
}

pub(super) fn mark(outcome: SlotOutcome) -> Markup {
    match outcome {
        SlotOutcome::OnTime => html! { circle.good cx="8" cy="8" r="5" {} },
        SlotOutcome::Late => html! { path.late d="M8 1.5 15 14H1z" {} },
        SlotOutcome::Missed => {
            html! { rect.missed width="16" height="16" rx="3" {} path.cross d="M4 4l8 8m0-8-8 8" {} }
        }
        SlotOutcome::Paused => html! { path.quiet d="M6 4v8m4-8v8" {} },
        SlotOutcome::Pending => html! { circle.quiet cx="8" cy="8" r="4.5" {} },
    }
}
