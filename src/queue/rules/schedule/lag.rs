//! How far behind a queue is, and which warnings or alerts follow.

use serde::Serialize;

use crate::queue::file::row::{Label, Skip};
use crate::queue::rules::schedule::projection::{Entry, Projected, Projection};
use crate::queue::rules::sending::sent::SendState;
use crate::queue::{Post, Situation};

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
    /// Whether the row that causes the lag or drift is skipped or under embargo, so that relabelling would not help.
    held: bool,
    /// Whether the queue has slots for `realign` to fill.
    can_realign: bool,
}

/// One kind of thing that can be wrong with a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Lag { alert: bool },
    Stalled { alert: bool },
    StaleTimely,
    Drift,
    Empty,
    BadRows { alert: bool },
    Expired,
    Runway,
    SendUnknown,
    Failing,
}

impl Situation<'_> {
    /// Whether the queue has slots and its next row has no label, in which case lag cannot reveal a stopped job.
    pub fn can_stall(&self) -> bool {
        self.queue.slots.is_some() && self.next().is_some_and(|(_, post)| post.label.is_none())
    }
}

impl Lag {
    /// Adds `Trouble::Stalled` if an undated queue's slots have been passing with nothing sent. `moved_at` is the last
    /// time that git history shows a send, or an empty queue being restocked.
    pub fn note_stall(&mut self, situation: &Situation<'_>, moved_at: Instant) {
        let (queue, posts) = (
            situation.queue,
            situation.sent.iter().filter(|sent| sent.may_be_out()),
        );
        let since = posts
            .map(|sent| sent.at)
            .chain(situation.next().map(|(_, post)| post.due()))
            .fold(moved_at, Instant::max);
        let Some(slot) = queue.slots.as_ref().and_then(|slots| slots.after(since)) else {
            return;
        };
        let waited = situation.now - slot;
        if waited > Span::ZERO && waited >= queue.warn_lag.min(queue.alert_lag) {
            let message = format!(
                "rows are ready, and none has been sent since the slot at {}, {waited} ago",
                slot.in_zone(queue.zone)
            );
            self.troubles.insert(
                0,
                (
                    Trouble::Stalled {
                        alert: waited >= queue.alert_lag,
                    },
                    message,
                ),
            );
        }
    }

    /// What to do about the first trouble.
    pub fn advice(&self) -> Option<&'static str> {
        Some(match self.troubles.first()?.0 {
            Trouble::Lag { .. } | Trouble::Drift if self.held => {
                "Mend or drop that row, which the job passes over."
            }
            Trouble::Lag { .. } | Trouble::Drift if !self.can_realign => {
                "See that the posting job runs."
            }
            Trouble::Stalled { .. } => "See that the posting job runs.",
            Trouble::Lag { .. } => {
                "See that the posting job runs, then relabel: kittyclaw queue realign"
            }
            Trouble::Drift => "Relabel: kittyclaw queue realign",
            Trouble::StaleTimely => {
                "Move it up with `kittyclaw queue realign`, or undo it with `kittyclaw queue restore`."
            }
            Trouble::Expired => {
                "See that the posting job runs, then drop the row or give it a new label."
            }
            Trouble::BadRows { .. } => "Mend the rows that this lists: kittyclaw queue check",
            Trouble::Empty | Trouble::Runway => "Restock it: kittyclaw queue add",
            Trouble::SendUnknown => {
                "Look at the account. If the post is there, run `kittyclaw queue done ID`; if not, `kittyclaw queue release ID`."
            }
            Trouble::Failing => {
                "Mend the cause, then offer the row again: kittyclaw queue release ID"
            }
        })
    }
}

impl<'a> Projection<'a> {
    /// The numbers that say how far behind the queue is.
    pub fn figures(&self) -> Figures {
        let entries = &self.entries;
        let posts = || entries.iter().filter_map(|entry| entry.row.post());
        let drift = entries
            .iter()
            .filter_map(Entry::drift)
            .max()
            .unwrap_or_default();
        Figures {
            lag: posts()
                .filter_map(Post::labelled_at)
                .min()
                .map_or(Span::ZERO, |oldest| self.situation.now - oldest),
            drift_hours: self
                .situation
                .queue
                .slots
                .as_ref()
                .map(|_| drift.in_hours()),
            ready: posts()
                .filter(|post| post.labelled_at() <= Some(self.situation.now))
                .count(),
            pending: posts().count(),
            bad_rows: entries.len() - posts().count(),
            expired: self.situation.expired().len(),
        }
    }

    /// The timely rows that will be too old when they go out, each with a sentence that says so.
    pub fn stale(&self) -> Vec<(Entry<'a>, String)> {
        let queue = self.situation.queue;
        let judge = |entry: &Entry<'a>| {
            let post = entry.row.post().filter(|post| post.unfit().is_none())?;
            // A row without a projected time, as in a queue without slots, is judged at its earliest possible time.
            let at = entry
                .at
                .unwrap_or(Projected(post.due().max(self.situation.now)));
            let source = post
                .source
                .filter(|source| at.is_too_late_for(*source, queue))?;
            let (age, most) = (
                at.age_of(source, queue).in_hours(),
                queue.timely_max_age.in_hours(),
            );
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
            .rev()
            .max_by_key(|entry| entry.drift())?;
        let drift = entry
            .drift()
            .filter(|drift| *drift >= self.situation.queue.warn_lag && *drift > Span::ZERO)?;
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
        let queue = self.situation.queue;
        let entries = &self.entries;
        let figures = self.figures();
        let labelled = entries
            .iter()
            .filter_map(|entry| Some((entry.row.post()?.label?, entry)));
        let oldest = labelled.min_by_key(|(label, entry)| (*label, entry.index));
        let mut troubles = self.sending_troubles();
        if let Some((label, entry)) =
            oldest.filter(|_| figures.lag >= queue.warn_lag.min(queue.alert_lag))
        {
            let (lag, due) = (figures.lag.in_hours(), label.0.in_zone(queue.zone));
            let message = format!(
                "{lag} behind: {} was due at {due}{}",
                self.name(entry),
                self.why(entry)
            );
            troubles.push((
                Trouble::Lag {
                    alert: figures.lag >= queue.alert_lag,
                },
                message,
            ));
        }
        troubles.extend(
            self.stale()
                .into_iter()
                .next()
                .map(|(_, message)| (Trouble::StaleTimely, message)),
        );
        let (drifting, drift) = self.worst_drift().unzip();
        troubles.extend(drift.map(|message| (Trouble::Drift, message)));
        let document = self.situation.document;
        if let Some((index, cause)) = document.bad_rows().next() {
            let (rows, place) = (count(figures.bad_rows, "row"), document.place(index, queue));
            troubles.push((
                Trouble::BadRows {
                    alert: document.is_all_bad(),
                },
                format!("cannot read {rows}: {place}: {cause}"),
            ));
        }
        troubles.extend(
            self.lately_expired()
                .map(|message| (Trouble::Expired, message)),
        );
        let runway = self.runway();
        if !entries
            .iter()
            .filter_map(|entry| entry.row.post())
            .any(|post| post.unfit().is_none())
        {
            let message = if figures.pending == 0 {
                "nothing is pending"
            } else {
                "nothing that is pending can be sent"
            };
            troubles.push((Trouble::Empty, message.into()));
        } else if let Some((left, least)) = runway
            .zip(queue.min_runway)
            .filter(|(left, least)| left < least)
        {
            troubles.push((
                Trouble::Runway,
                format!("it runs out in {left}, and `min_runway` is {least}"),
            ));
        }
        let at_fault = oldest
            .map(|(_, entry)| *entry)
            .filter(|_| figures.lag >= queue.warn_lag)
            .or(drifting);
        let held = at_fault.is_some_and(|entry| !self.why(&entry).is_empty());
        Lag {
            figures,
            oldest: oldest.map(|(label, _)| label),
            runway,
            troubles,
            held,
            can_realign: queue.slots.is_some() && !self.situation.is_polled(),
        }
    }

    fn runway(&self) -> Option<Span> {
        let Situation { queue, now, .. } = self.situation;
        let last = match queue.slots {
            Some(_) => self
                .entries
                .iter()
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
        let Situation { queue, now, .. } = self.situation;
        let since = now - queue.warn_expired?;
        let expired = self
            .situation
            .expired()
            .into_iter()
            .filter_map(|(_, post)| Some((post.last_moment(queue)?, &post.id)));
        let lately: Vec<_> = expired.filter(|(last, _)| *last >= since).collect();
        let (last, id) = lately.iter().max()?;
        let (rows, last) = (
            count(lately.len(), "row"),
            last.in_zone(queue.zone).format("%F %R"),
        );
        Some(format!(
            "{rows} expired unsent, the last of them {} at {last}",
            excerpt(id, 40)
        ))
    }

    /// The troubles for `queue send` attempts that need a person's attention. An attempt with an unknown outcome is
    /// reported even if its row is no longer in the file.
    fn sending_troubles(&self) -> Vec<(Trouble, String)> {
        let mut unknown = self
            .situation
            .sent
            .iter()
            .filter(|sent| sent.state == SendState::Unknown);
        let unknown = unknown.next().map(|first| {
let (id, at) = (excerpt(&first.key.id, 40), first.at.in_zone(self.situation.queue.zone));
let more = Some(unknown.count()).filter(|more| *more > 0);
let more = more.map(|more| format!(" (and {})", count(more, "other row"))).unwrap_or_default();
(Trouble::SendUnknown, format!("the job that began to send {id} at {at} left no result, so it may have posted{more}"))
});
        let failing = self
            .entries
            .iter()
            .find(|entry| entry.skip == Some(Skip::Failing))
            .map(|entry| {
                let failures = count(self.situation.queue.max_failures, "failure");
                (
                    Trouble::Failing,
                    format!("{} is set aside after {failures}", self.name(entry)),
                )
            });
        unknown.into_iter().chain(failing).collect()
    }

    fn name(&self, entry: &Entry<'_>) -> String {
        let place = self
            .situation
            .document
            .file(entry.index)
            .map_or_else(|| format!("line {}", entry.row.line), String::from);
        format!("{} ({place})", excerpt(entry.row.id(), 40))
    }

    fn why(&self, entry: &Entry<'_>) -> String {
        let embargo = entry.row.post().filter(|post| {
            post.due()
                > post
                    .labelled_at()
                    .unwrap_or_default()
                    .max(self.situation.now)
        });
        let embargo = embargo.map(|post| {
            format!(
                "it is under embargo until {}",
                post.due().in_zone(self.situation.queue.zone)
            )
        });
        let cause = entry.skip.map(|skip| skip.describe().into()).or(embargo);
        cause
            .map(|cause| format!(", and is skipped because {cause}"))
            .unwrap_or_default()
    }
}
