//! Prometheus's text format. No sample has a timestamp: node_exporter would skip the whole file.

use crate::overview::status::Overview;
use crate::sys::text::{join, visible};
use crate::time::{Hours, Instant};
use crate::watchdog::rules::Health;

/// A collection of gauges. The format requires all samples of a gauge to be adjacent, even across repositories.
#[derive(Default)]
pub struct Gauges {
    /// Each gauge's name, help and lines.
    all: Vec<(&'static str, &'static str, String)>,
    repository: Option<String>,
}

fn time(instant: Option<Instant>) -> Option<f64> {
    instant.map(|instant| instant.unix() as f64)
}

fn seconds(hours: Option<Hours>) -> Option<f64> {
    hours.map(|Hours(hours)| (hours * 3600.0).round())
}

fn flag(is_set: bool) -> Option<f64> {
    Some(u8::from(is_set).into())
}

impl Gauges {
    /// Adds samples that all have these labels. A sample without a value is left out.
    fn put<const N: usize>(
        &mut self,
        labels: &[(&str, &str)],
        samples: [(&'static str, &'static str, Option<f64>); N],
    ) {
        let escape = |value: &str| {
            join(
                value
                    .split('\n')
                    .map(|line| visible(line).replace('\\', "\\\\").replace('"', "\\\"")),
                "\\n",
            )
        };
        let labels = self
            .repository
            .as_deref()
            .map(|name| ("repository", name))
            .into_iter()
            .chain(labels.iter().copied());
        let labels = join(
            labels.map(|(name, value)| format!("{name}=\"{}\"", escape(value))),
            ",",
        );
        let labels = if labels.is_empty() {
            labels
        } else {
            format!("{{{labels}}}")
        };
        for (name, help, value) in samples {
            let place = self
                .all
                .iter()
                .position(|(known, ..)| *known == name)
                .unwrap_or_else(|| {
                    self.all.push((name, help, String::new()));
                    self.all.len() - 1
                });
            self.all[place]
                .2
                .extend(value.map(|value| format!("kittyclaw_{name}{labels} {value}\n")));
        }
    }

    /// Adds the `repository_up` gauge, which says whether a fleet's repository could be read.
    pub fn add_member(&mut self, repository: &str, is_up: bool) {
        self.repository = Some(repository.into());
        self.put(
            &[],
            [(
                "repository_up",
                "Whether the repository could be looked at.",
                flag(is_up),
            )],
        );
    }

    /// Adds a repository's gauges, with its name as a label if that is given.
    pub fn add(&mut self, repository: Option<&str>, overview: &Overview) {
        self.repository = repository.map(String::from);
        self.put(
            &[],
            [
                (
                    "metrics_timestamp_seconds",
                    "When these metrics were made.",
                    time(Some(overview.checked_at)),
                ),
                (
                    "watchdog_last_check_timestamp_seconds",
                    "When the watchdog last ran here.",
                    time(overview.last_watchdog_at),
                ),
                (
                    "open_incidents",
                    "Incidents that are open.",
                    Some(overview.incidents.len() as f64),
                ),
            ],
        );
        for check in &overview.checks {
            self.put(
                &[("subject", &check.subject.to_string())],
                [
                    (
                        "status",
                        "The verdict: 0 ok, 1 warn, 2 alert.",
                        Some(check.status.code().into()),
                    ),
                    (
                        "frozen",
                        "Whether a freeze holds the subject, and excuses its slots.",
                        flag(check.frozen_until.is_some()),
                    ),
                    (
                        "paused",
                        "Whether the subject is paused.",
                        flag(check.status == Health::Paused),
                    ),
                ],
            );
        }
        for view in &overview.channels {
            let is_blocked = overview
                .retries
                .iter()
                .any(|retry| retry.channel == view.name && retry.is_blocked());
            self.put(
                &[("channel", &view.name)],
                [
                    (
                        "channel_last_success_timestamp_seconds",
                        "The last success, or 0.",
                        time(view.last_success_at).or(Some(0.0)),
                    ),
                    (
                        "channel_next_deadline_timestamp_seconds",
                        "When the next success is due.",
                        time(view.next_deadline),
                    ),
                    (
                        "channel_consecutive_failures",
                        "Failures in a row.",
                        Some(view.failures_in_a_row.into()),
                    ),
                    (
                        "channel_blocked",
                        "Whether a run would be refused until someone steps in.",
                        flag(is_blocked),
                    ),
                ],
            );
        }
        for live in &overview.live {
            let labels = [
                ("channel", &*live.channel),
                ("target", live.target.as_deref().unwrap_or_default()),
            ];
            self.put(
                &labels,
                [
                    (
                        "live_since_timestamp_seconds",
                        "Since when the live commit has been live.",
                        time(live.at),
                    ),
                    (
                        "live_behind_commits",
                        "Commits that HEAD has and the live commit lacks.",
                        live.behind.map(|commits| commits as f64),
                    ),
                ],
            );
            if let Some(commit) = &live.commit {
                self.put(
                    &[labels[0], labels[1], ("commit", commit)],
                    [("live_info", "The commit that is live.", Some(1.0))],
                );
            }
        }
        for view in &overview.queues {
            let figures = view.figures;
            self.put(
                &[("queue", &view.name)],
                [
                    (
                        "queue_lag_seconds",
                        "Now minus the oldest pending label.",
                        figures.map(|figures| figures.lag.as_seconds()),
                    ),
                    (
                        "queue_drift_seconds",
                        "The most that a row goes out after its label.",
                        seconds(figures.and_then(|figures| figures.drift_hours)),
                    ),
                    (
                        "queue_runway_seconds",
                        "Until the last row goes out.",
                        seconds(view.runway_hours),
                    ),
                    (
                        "queue_pending_rows",
                        "Rows that have not been sent.",
                        figures.map(|figures| figures.pending as f64),
                    ),
                    (
                        "queue_ready_rows",
                        "Pending rows whose label has come.",
                        figures.map(|figures| figures.ready as f64),
                    ),
                    (
                        "queue_unreadable_rows",
                        "Rows that cannot be read.",
                        figures.map(|figures| figures.bad_rows as f64),
                    ),
                ],
            );
        }
    }

    /// All the gauges, as the text of one file.
    pub fn render(&self) -> String {
        let sampled = self.all.iter().filter(|(.., lines)| !lines.is_empty());
        sampled
            .map(|(name, help, lines)| {
                format!("# HELP kittyclaw_{name} {help}\n# TYPE kittyclaw_{name} gauge\n{lines}")
            })
            .collect()
    }
}
