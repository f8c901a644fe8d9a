//! A queue's part of the report: its lag over time, and each label against its projected time.

use maud::{Markup, html};

use super::{Axis, badge, figures, key};
use crate::config::Queue;
use crate::overview::status::QueueView;
use crate::queue::Entry;
use crate::queue::past::history::LagHistory;
use crate::sys::text::{excerpt, join, visible};
use crate::time::{Hours, Instant};

const HEIGHT: f64 = 180.0;
const MOST_ROWS: usize = 30;

/// A queue's part of the report: its figures, its lag day by day, and when its rows will go out.
pub fn section(view: &QueueView, history: &LagHistory, now: Instant) -> Markup {
    let queue = &view.config;
    let entries = view
        .contents
        .as_ref()
        .map(|loaded| loaded.state(queue).project().entries);
    html! {
        section {
            h2 { "Queue " (visible(&view.name)) " " (badge(view.status)) }
            (figures(&[
                ("Lag", view.figures.map(|figures| figures.lag.in_hours().to_string())),
                ("Drift", view.figures.and_then(|figures| figures.drift_hours).map(|drift| drift.to_string())),
                ("Ready", view.figures.map(|figures| format!("{} of {}", figures.ready, figures.pending))),
                ("Runway", view.runway_hours.map(|Hours(hours)| format!("{:.1} days", hours / 24.0))),
            ]))
            @for remark in &view.remarks { p { (visible(remark)) } }
            h3 { "Lag, day by day" }
            (lag_chart(history, queue))
            @if history.truncated { p.muted { "This clone is shallow, so older days are missing." } }
            @if let Some(entries) = entries.filter(|entries| entries.iter().any(|entry| entry.at.is_some())) {
                h3 { "Label against projected time" }
                (two_clocks(&entries, queue, now))
            }
        }
    }
}

fn lag_chart(history: &LagHistory, queue: &Queue) -> Markup {
    let points: Vec<_> = history
        .points
        .iter()
        .filter_map(|point| Some((point, point.figures?.lag.in_hours())))
        .collect();
    let Some(((first, _), (last, _))) = points.first().zip(points.last()) else {
        return html! { p.muted { "No commit holds this queue yet." } };
    };
    let axis = Axis(first.measured_at, last.measured_at);
    let thresholds = [
        ("warn", queue.warn_lag.in_hours()),
        ("alert", queue.alert_lag.in_hours()),
    ];
    let peak = points
        .iter()
        .map(|(_, Hours(lag))| *lag)
        .fold(0.0, f64::max);
    let top = peak.max(queue.alert_lag.in_hours().0).max(1.0) * 1.12;
    let y = |Hours(hours)| (HEIGHT * (1.0 - hours / top) * 10.0).round() / 10.0;
    let line = join(
        points
            .iter()
            .map(|(point, lag)| format!("{},{}", axis.at(point.measured_at), y(*lag))),
        " ",
    );
    html! {
        svg.chart height=(HEIGHT) role="img" aria-label={ "Lag over time, at most " (Hours(peak)) } {
            line.rail x1="0" x2="100%" y1=(HEIGHT) y2=(HEIGHT) {}
            @let dense = points.len() > 60;
            svg viewBox={ "0 0 100 " (HEIGHT) } preserveAspectRatio="none" { polyline.dense[dense] points=(line) {} }
            @for (name, hours) in thresholds { (threshold(name, y(hours))) }
            @for (point, lag) in &points {
                circle class=(if point.commit.is_some() { "good" } else { "carried" }) r=(if dense { 1.2 } else { 3.5 })
                    cx=(axis.percent(point.measured_at)) cy=(y(*lag)) { title { (point.date) ": " (lag) } }
            }
        }
        p.ends.muted { span { (first.date) } span { (last.date) } }
        p.key.muted {
            @for (name, hours) in thresholds.iter().rev() {
                (key(threshold(name, 8.0), format!("{name} at {hours}")))
            }
            span { "Peak " (Hours(peak)) ". A hollow point is a day without a commit." }
        }
    }
}

fn threshold(level: &str, y: f64) -> Markup {
    html! { line class={ "threshold " (level) } x1="0" x2="100%" y1=(y) y2=(y) {} }
}

fn two_clocks(entries: &[Entry<'_>], queue: &Queue, now: Instant) -> Markup {
    let timed = entries.iter().filter_map(|entry| {
        let post = entry.row.post()?;
        let at = entry.at?.0;
        Some((post, post.labelled_at().unwrap_or(at), at))
    });
    let rows: Vec<_> = timed.take(MOST_ROWS).collect();
    let times = || {
        rows.iter()
            .flat_map(|(_, label, at)| [*label, *at])
            .chain([now])
    };
    let axis = Axis(times().min().unwrap_or(now), times().max().unwrap_or(now));
    let brief = |instant: Instant| instant.in_zone(queue.zone).format("%a %m-%d %H:%M");
    html! {
        p.key.muted {
            (key(html! { circle.carried cx="8" cy="8" r="4" {} }, "label"))
            (key(html! { circle.good cx="8" cy="8" r="4" {} }, "goes out"))
            span { "The upright line is now. Times are in " (queue.zone) "." }
        }
        @for (post, label, at) in &rows {
            div.row {
                div {
                    p.clipped { code { (excerpt(&post.id, 16)) } " " (excerpt(&post.text, 100)) }
                    p.muted {
                        (brief(*label))
                        @if *at > *label { " → " (brief(*at)) " (+" ((*at - *label).in_hours()) ")" }
                    }
                }
                svg.track aria-hidden="true" {
                    line.rail x1="0" x2="100%" y1="8" y2="8" {}
                    line.quiet x1=(axis.percent(now)) x2=(axis.percent(now)) y1="0" y2="16" {}
                    line.link x1=(axis.percent(*label)) x2=(axis.percent(*at)) y1="8" y2="8" {}
                    circle.carried cx=(axis.percent(*label)) cy="8" r="4" {}
                    circle.good cx=(axis.percent(*at)) cy="8" r="4" {}
                }
            }
        }
        @if entries.len() > rows.len() {
            p.muted { (entries.len() - rows.len()) " more: " code { "kittyclaw queue project" } }
        }
    }
}
