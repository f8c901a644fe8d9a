//! Whether the queue fills the coming days, with posts counted both by projected time and by label.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::queue::Projection;
use crate::time::{Date, Instant, Span, Zoned};

const FURTHEST: Span = Span::days(3660);

/// How well the queue fills the coming days.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Horizon {
    pub days: Vec<Day>,
    /// The number of posts that the queue lacks to fill every slot of those days.
    pub short: usize,
    /// The first slot after the last post.
    pub runs_out_at: Option<Zoned>,
}

/// One day's number of slots, and its number of posts by projected time and by label.
#[derive(Debug, Default, Serialize)]
pub struct Day {
    pub date: Date,
    pub slots: usize,
    pub projected: usize,
    pub labelled: usize,
}

impl Projection<'_> {
    /// Counts slots and posts for each local day from tomorrow to `until`, or for a week if `until` is `None`.
    pub fn horizon(&self, until: Option<Date>) -> Result<Horizon> {
        let slots = self.state.slots_to_fill()?;
        let zone = self.state.queue.zone;
        let date = |instant: Instant| instant.in_zone(zone).date();
        let coming = date(self.state.now).iter_days().skip(1);
        let until = until.or(coming.clone().nth(6)).unwrap_or(Date::MAX);
        if until <= date(self.state.now) || until > date(self.state.now + FURTHEST) {
            return Err(Error::new(format!(
                "--until {until} is not between tomorrow and ten years from now"
            )));
        }
        let day = |date| {
            (
                date,
                Day {
                    date,
                    ..Day::default()
                },
            )
        };
        let mut days: BTreeMap<_, _> = coming.take_while(|date| *date <= until).map(day).collect();
        for slot in slots
            .coming(self.state.now)
            .take_while(|slot| date(*slot) <= until)
        {
            days.entry(date(slot)).and_modify(|day| day.slots += 1);
        }
        let entries = Vec::from_iter(self.entries.iter().filter(|entry| !entry.is_partly_sent));
        for entry in &entries {
            if let Some(at) = entry.at {
                days.entry(date(at.0)).and_modify(|day| day.projected += 1);
            }
            if let Some(label) = entry.row.post().and_then(|post| post.labelled_at()) {
                days.entry(date(label)).and_modify(|day| day.labelled += 1);
            }
        }
        let last = entries
            .iter()
            .filter_map(|entry| entry.at)
            .max()
            .map_or(self.state.now, |at| at.0);
        let planned_rows = self.state.queue.per_slot.planned_rows();
        Ok(Horizon {
            short: days
                .values()
                .map(|day| (day.slots * planned_rows).saturating_sub(day.projected))
                .sum(),
            days: days.into_values().collect(),
            runs_out_at: slots.after(last).map(|slot| slot.in_zone(zone)),
        })
    }
}
