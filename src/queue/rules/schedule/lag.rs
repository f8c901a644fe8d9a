//! How far behind a queue is, and which warnings or alerts follow.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::ledger::state::Frozen;
use crate::queue::file::row::{Label, Skip};
use crate::queue::rules::schedule::projection::{Entry, Projected, Projection};
use crate::queue::{JobState, NetworkLag, Post, QueueState};
use crate::sys::text::{count, excerpt};
use crate::time::{Hours, Instant, Span};

/// The numbers that say how far behind a queue is.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// Now minus the oldest pending label.
    #[serde(rename = "lagHours", serialize_with = "in_hours")]
    pub lag: Span,
    /// The largest delay from any row's label to its projected time. `None` if the queue has no slots.
    pub drift_hours: Option<Hours>,
    pub ready: usize,
    pub pending: usize,
    pub bad_rows: usize,
    /// Rows that expired unsent. They are not pending.
    pub expired: usize,
}

fn in_hours<S: serde::Serializer>(span: &Span, serializer: S) -> Result<S::Ok, S::Error> {
    span.in_hours().serialize(serializer)
}

/// How far behind a queue is, and what is wrong with it.
#[derive(Debug, Clone)]
pub struct Lag {
    pub figures: Figures,
    pub oldest: Option<Label>,
    /// The time until the last row goes out. Without slots, the time until the last label.
    pub runway: Option<Span>,
    pub troubles: Vec<(Trouble, String)>,
    /// What is behind the lag or the drift.
    pub cause: LagCause,
    /// What the posting job is doing. It is `Unknown` until `job.rs` looks into a queue that lags.
    pub job: JobState,
    /// The freeze that keeps the job from posting now.
    pub freeze: Option<Frozen>,
    /// When the job last posted, if its silence since then is trouble by itself. The epoch stands for never.
    pub silent_since: Option<Instant>,
    /// The number of rows that are set aside, on any network.
    pub set_aside: usize,
    pub networks: Vec<NetworkLag>,
    /// Whether another clone may have sent overdue rows to some networks, unknown to this one.
    pub may_miss_posts: bool,
    /// Whether the planner can rewrite the queue's file.
    pub can_plan: bool,
    /// Whether the queue has slots for the planner to fill.
    pub can_fill_slots: bool,
}

/// Why a row is late.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LagCause {
    /// The row is skipped or under embargo, so relabelling would not help.
    HeldRow,
    /// Some networks have had the row, and it waits for the others.
    NetworkBehind,
    /// The row only waits for its turn.
    Backlog,
}

/// One kind of thing that can be wrong with a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trouble {
    Lag {
        alert: bool,
    },
    Stalled {
        alert: bool,
    },
    /// The news in the row `id` will be too old when it goes out.
    StaleTimely {
        id: String,
        is_partly_sent: bool,
    },
    Drift,
    Empty,
    BadRows {
        alert: bool,
    },
    Expired,
    Runway,
    UnknownStatus,
    /// An attempt may have posted the row `id`.
    SendUnknown {
        id: String,
        target: Option<String>,
        /// Every network that has such an attempt.
        targets: BTreeSet<String>,
    },
    /// Rows are set aside after `max_failures`, on these networks.
    Failing {
        targets: BTreeSet<String>,
    },
    /// One row after another fails on a network.
    NetworkFailing {
        target: Option<String>,
        /// The pending rows that have failed there since its last post. The one that the job keeps trying is last.
        ids: Vec<String>,
    },
}

impl<'a> Projection<'a> {
    /// The numbers that say how far behind the queue is.
    pub fn figures(&self) -> Figures {
        let entries = &self.entries;
        let posts = || entries.iter().filter_map(|entry| entry.row.post());
        let drift = entries
            .iter()
            .filter(|entry| !entry.is_partly_sent)
            .filter_map(Entry::drift)
            .max()
            .unwrap_or_default();
        Figures {
            lag: posts()
                .filter_map(Post::labelled_at)
                .min()
                .map_or(Span::ZERO, |oldest| self.state.now - oldest),
            drift_hours: self.state.queue.slots.as_ref().map(|_| drift.in_hours()),
            ready: posts()
                .filter(|post| post.labelled_at() <= Some(self.state.now))
                .count(),
            pending: posts().count(),
            bad_rows: entries.len() - posts().count(),
            expired: self.state.expired().len(),
        }
    }

    /// The timely rows that will be too old when they go out, each with a sentence that says so.
    pub fn stale(&self) -> Vec<(Entry<'a>, String)> {
        let queue = self.state.queue;
        let judge = |entry: &Entry<'a>| {
            let post = entry.row.post().filter(|post| post.unfit().is_none())?;
            // A row without a projected time, as in a queue without slots, is judged at its earliest possible time.
            let at = entry
                .at
                .unwrap_or(Projected(post.due().max(self.state.now)));
            let source = post
                .source
                .filter(|source| at.is_too_late_for(*source, queue))?;
            let age = at.age_of(source, queue).in_hours();
            let most = queue.timely_max_age.in_hours();
            let at = at.0.in_zone(queue.zone);
            Some((
                *entry,
                format!(
                    "{} goes out at {at}, when its source is {age} old; the limit is {most}",
                    self.name(entry)
                ),
            ))
        };
        self.entries.iter().filter_map(judge).collect()
    }

    /// The row with the largest drift and a message about it, if that drift reaches `warn_lag`.
    pub fn worst_drift(&self) -> Option<(Entry<'a>, String)> {
        let entry = self
            .entries
            .iter()
            .filter(|entry| !entry.is_partly_sent)
            // Reversed, so that the first of equal rows wins.
            .rev()
            .max_by_key(|entry| entry.drift())?;
        let drift = entry
            .drift()
            .filter(|drift| *drift >= self.state.queue.warn_lag && *drift > Span::ZERO)?;
        Some((
            *entry,
            format!(
                "{} goes out {} after its label{}",
                self.name(entry),
                drift.in_hours(),
                self.why(entry)
            ),
        ))
    }

    /// Measures the queue, and names each trouble.
    pub fn lag(&self) -> Lag {
        let QueueState {
            queue, document, ..
        } = self.state;
        let figures = self.figures();
        let labelled = self
            .entries
            .iter()
            .filter_map(|entry| Some((entry.row.post()?.label?, *entry)));
        let oldest = labelled.min_by_key(|(label, entry)| (*label, entry.index));
        let runway = self.runway();

        let mut troubles = self.state.sending_troubles();
        let mut late_row = None;
        if figures.lag >= queue.warn_lag.min(queue.alert_lag)
            && let Some((label, entry)) = oldest
        {
            let message = format!(
                "{} behind: {} was due at {}{}",
                figures.lag.in_hours(),
                self.name(&entry),
                label.0.in_zone(queue.zone),
                self.why(&entry)
            );
            troubles.push((
                Trouble::Lag {
                    alert: figures.lag >= queue.alert_lag,
                },
                message,
            ));
            late_row = Some(entry);
        }
        if let Some((entry, message)) = self.stale().into_iter().next() {
            let trouble = Trouble::StaleTimely {
                id: entry.row.id().into(),
                is_partly_sent: entry.is_partly_sent,
            };
            troubles.push((trouble, message));
        }
        if let Some((entry, message)) = self.worst_drift() {
            troubles.push((Trouble::Drift, message));
            late_row.get_or_insert(entry);
        }
        troubles.extend(self.bad_rows());
        troubles.extend(
            self.unknown_statuses()
                .map(|message| (Trouble::UnknownStatus, message)),
        );
        troubles.extend(
            self.lately_expired()
                .map(|message| (Trouble::Expired, message)),
        );
        troubles.extend(self.shortage(runway));

        Lag {
            figures,
            oldest: oldest.map(|(label, _)| label),
            runway,
            troubles,
            cause: match late_row {
                Some(entry) if self.hold_reason(&entry).is_some() => LagCause::HeldRow,
                Some(entry) if entry.is_partly_sent => LagCause::NetworkBehind,
                _ => LagCause::Backlog,
            },
            job: JobState::Unknown,
            freeze: None,
            silent_since: None,
            set_aside: self
                .entries
                .iter()
                .filter(|entry| entry.skip.is_some_and(Skip::is_set_aside))
                .count(),
            networks: self.state.network_lags(),
            may_miss_posts: false,
            can_plan: document.why_not_relabelled(queue).is_none(),
            can_fill_slots: queue.slots.is_some() && !self.state.is_polled(),
        }
    }

    fn bad_rows(&self) -> Option<(Trouble, String)> {
        let document = self.state.document;
        let (index, cause) = document.bad_rows().next()?;
        let rows = count(document.bad_rows().count(), "row");
        let place = document.place(index, self.state.queue);
        Some((
            Trouble::BadRows {
                alert: document.is_all_bad(),
            },
            format!("cannot read {rows}: {place}: {cause}"),
        ))
    }

    /// A sentence on the rows that a status keeps back, and may not be meant to.
    fn unknown_statuses(&self) -> Option<String> {
        let document = self.state.document;
        let rows = document.rows.iter().enumerate();
        let mut held = rows.filter_map(|(index, row)| Some((index, row.unknown_status()?)));
        let (index, status) = held.next()?;
        let place = document.place(index, self.state.queue);
        Some(format!(
            "{} will not be sent: {place}: {status}",
            count(1 + held.count(), "row")
        ))
    }

    /// The trouble with a queue that has run out of rows, or soon will.
    fn shortage(&self, runway: Option<Span>) -> Option<(Trouble, String)> {
        let posts = || self.entries.iter().filter_map(|entry| entry.row.post());
        if posts().next().is_none() {
            return Some((Trouble::Empty, "nothing is pending".into()));
        }
        if posts().all(|post| post.unfit().is_some()) {
            return Some((Trouble::Empty, "nothing that is pending can be sent".into()));
        }
        let left = runway?;
        let least = self.state.queue.min_runway?;
        (left < least).then(|| {
            (
                Trouble::Runway,
                format!("it runs out in {left}, and `min_runway` is {least}"),
            )
        })
    }

    fn runway(&self) -> Option<Span> {
        let QueueState { queue, now, .. } = self.state;
        let last = match queue.slots {
            Some(_) => self
                .entries
                .iter()
                .filter(|entry| !entry.is_partly_sent)
                .filter_map(|entry| entry.at)
                .max()
                .map_or(now, |at| at.0),
            None => self
                .entries
                .iter()
                .filter_map(|entry| entry.row.post()?.labelled_at())
                .max()?,
        };
        Some(last - now)
    }

    /// A sentence on the rows that have expired unsent within `warn_expired`.
    fn lately_expired(&self) -> Option<String> {
        let QueueState { queue, now, .. } = self.state;
        let since = now - queue.warn_expired?;
        let expired = self
            .state
            .expired()
            .into_iter()
            .filter_map(|(_, post)| Some((post.last_moment(queue)?, &post.id)));
        let lately: Vec<_> = expired.filter(|(last, _)| *last >= since).collect();
        let (last, id) = lately.iter().max()?;
        let rows = count(lately.len(), "row");
        let last = last.in_zone(queue.zone).format("%F %R");
        Some(format!(
            "{rows} expired unsent, the last of them {} at {last}",
            excerpt(id, 40)
        ))
    }

    fn name(&self, entry: &Entry<'_>) -> String {
        let place = self
            .state
            .document
            .file(entry.index)
            .map_or_else(|| format!("line {}", entry.row.line), String::from);
        format!("{} ({place})", excerpt(entry.row.id(), 40))
    }

    /// The end of a sentence about a late row, if the job passes over the row.
    fn why(&self, entry: &Entry<'_>) -> String {
        self.hold_reason(entry)
            .map(|cause| format!(", and is skipped because {cause}"))
            .unwrap_or_default()
    }

    fn hold_reason(&self, entry: &Entry<'_>) -> Option<String> {
        let embargo = entry
            .row
            .post()
            .filter(|post| post.due() > post.labelled_at().unwrap_or_default().max(self.state.now));
        let embargo = embargo.map(|post| {
            format!(
                "it is under embargo until {}",
                post.due().in_zone(self.state.queue.zone)
            )
        });
        entry.skip.map(|skip| skip.describe().into()).or(embargo)
    }
}
