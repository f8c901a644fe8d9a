//! Prometheus's text format. No sample has a timestamp: node_exporter would skip the whole file.

use crate::ops::overview::Overview;
use crate::ops::overview::{ChannelView, QueueView};
use crate::rules::RetryState;
use crate::rules::{Health, Verdict};
use crate::sys::text::{join, visible};
use crate::time::{Hours, Instant};

struct Gauges(String);

impl Gauges {
    /// Samples are label sets with their values; an absent value is left out.
    fn add(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, Option<f64>)>,
    ) {
        let lines: String = samples
            .into_iter()
            .filter_map(|(labels, value)| Some(format!("kittyclaw_{name}{labels} {}\n", value?)))
            .collect();
        if !lines.is_empty() {
            self.0 +=
                &format!("# HELP kittyclaw_{name} {help}\n# TYPE kittyclaw_{name} gauge\n{lines}");
        }
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| {
        join(
            value
                .split('\n')
                .map(|line| visible(line).replace('\\', "\\\\").replace('"', "\\\"")),
            "\\n",
        )
    };
    format!(
        "{{{}}}",
        join(
            pairs
                .iter()
                .map(|(name, value)| format!("{name}=\"{}\"", escape(value))),
            ","
        )
    )
}

/// All the gauges, as the text of one file.
pub fn render(overview: &Overview) -> String {
    let time = |instant: Option<Instant>| instant.map(|instant| instant.unix() as f64);
    let seconds = |hours: Option<Hours>| hours.map(|Hours(hours)| (hours * 3600.0).round());
    let flag = |set: bool| Some(f64::from(u8::from(set)));
    let mut gauges = Gauges(String::new());

    gauges.add(
        "metrics_timestamp_seconds",
        "When these metrics were made.",
        [(String::new(), time(Some(overview.checked_at)))],
    );
    gauges.add(
        "watchdog_last_check_timestamp_seconds",
        "When the watchdog last ran here.",
        [(String::new(), time(overview.last_watchdog_at))],
    );
    gauges.add(
        "open_incidents",
        "Incidents that are open.",
        [(String::new(), Some(overview.incidents.len() as f64))],
    );

    let mut subjects = |name, help, value: &dyn Fn(&Verdict) -> Option<f64>| {
        gauges.add(
            name,
            help,
            overview.checks.iter().map(|check| {
                (
                    labels(&[("subject", &check.subject.to_string())]),
                    value(check),
                )
            }),
        );
    };
    subjects("status", "The verdict: 0 ok, 1 warn, 2 alert.", &|check| {
        Some(check.status.code().into())
    });
    subjects("paused", "Whether the subject is paused.", &|check| {
        flag(check.status == Health::Paused)
    });

    let mut channels = |name, help, value: &dyn Fn(&ChannelView) -> Option<f64>| {
        gauges.add(
            name,
            help,
            overview
                .channels
                .iter()
                .map(|view| (labels(&[("channel", &view.name)]), value(view))),
        );
    };
    let blocked = |name: &str| {
        overview
            .retries
            .iter()
            .any(|retry| retry.channel == *name && retry.state == RetryState::Blocked)
    };
    channels(
        "channel_last_success_timestamp_seconds",
        "The last success, or 0.",
        &|view| time(view.last_success_at).or(Some(0.0)),
    );
    channels(
        "channel_next_deadline_timestamp_seconds",
        "When the next success is due.",
        &|view| time(view.next_deadline),
    );
    channels(
        "channel_consecutive_failures",
        "Failures in a row.",
        &|view| Some(view.failures_in_a_row.into()),
    );
    channels(
        "channel_blocked",
        "Whether a run would be refused until someone steps in.",
        &|view| flag(blocked(&view.name)),
    );

    let mut queues = |name, help, value: &dyn Fn(&QueueView) -> Option<f64>| {
        gauges.add(
            name,
            help,
            overview
                .queues
                .iter()
                .map(|view| (labels(&[("queue", &view.name)]), value(view))),
        );
    };
    queues(
        "queue_lag_seconds",
        "Now minus the oldest pending label.",
        &|view| Some(view.figures?.lag.as_seconds()),
    );
    queues(
        "queue_drift_seconds",
        "The most that a row goes out after its label.",
        &|view| seconds(view.figures?.drift_hours),
    );
    queues(
        "queue_runway_seconds",
        "Until the last row goes out.",
        &|view| seconds(view.runway_hours),
    );
    queues(
        "queue_pending_rows",
        "Rows that have not been sent.",
        &|view| Some(view.figures?.pending as f64),
    );
    queues(
        "queue_ready_rows",
        "Pending rows whose label has come.",
        &|view| Some(view.figures?.ready as f64),
    );
    queues(
        "queue_unreadable_rows",
        "Rows that cannot be read.",
        &|view| Some(view.figures?.bad_rows as f64),
    );
    gauges.0
}
