//! What every planning command shows: its rows, before and after.

use serde::Serialize;
use serde_json::json;

use super::projection::{RowTimes, gist, moment};
use crate::config::Queue;
use crate::queue::rewrite::Rewritten;
use crate::queue::{Entry, QueueState};
use crate::sys::terminal::{Text, table};
use crate::sys::text::{count, excerpt};
use crate::time::{Hours, Zoned};

/// A plan that has been carried out, or only tried.
pub struct BeforeAndAfter<'a> {
    before: QueueState<'a>,
    after: QueueState<'a>,
    /// Each row that the plan is about, as it was and as it is, with its position in the projection.
    rows: Vec<[Option<(usize, Entry<'a>)>; 2]>,
    written: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Placed<'a> {
    #[serde(flatten)]
    times: RowTimes<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_age_hours: Option<Hours>,
    written: bool,
}

#[derive(Serialize)]
struct Change<'a> {
    id: &'a str,
    from: Option<Zoned>,
    to: Option<Zoned>,
}

impl<'a> BeforeAndAfter<'a> {
    pub fn of(rewritten: &'a Rewritten, queue: &'a Queue) -> Self {
        let plan = &rewritten.plan;
        let before = rewritten.before.state(queue);
        let after = before.with(&plan.document);
        let [was, is] = [before, after].map(|state| {
            let placed = state.project().entries.into_iter().enumerate();
            placed
                .map(|(position, entry)| (entry.index, (position, entry)))
                .collect::<foldhash::HashMap<_, _>>()
        });
        let rows = plan.rows.iter().map(|[old, new]| {
            [
                old.and_then(|at| was.get(&at).copied()),
                new.and_then(|at| is.get(&at).copied()),
            ]
        });
        Self {
            before,
            after,
            rows: rows.collect(),
            written: rewritten.written,
        }
    }

    /// The rows' table, with `summary` as its last line.
    pub fn render(&self, summary: &str, dry_run: bool) -> Text {
        let caveat = if dry_run {
            "dry run, so nothing was written: "
        } else {
            ""
        };
        self.table().line(format!("{caveat}{summary}"))
    }

    /// The JSON and the summary of `queue add`.
    pub fn added(&self) -> (serde_json::Value, String) {
        (
            json!(self.placed()),
            format!("{} added", count(self.rows.len(), "row")),
        )
    }

    /// The JSON and the summary of `queue realign`.
    pub fn realigned(&self) -> (serde_json::Value, String) {
        let moves = self
            .rows
            .iter()
            .filter_map(|[was, is]| self.times(*was).zip(self.times(*is)));
        let moves = moves.map(|(was, is)| Change {
            id: is.id,
            from: was.planned_for,
            to: is.planned_for,
        });
        let changes: Vec<_> = moves.filter(|change| change.from != change.to).collect();
        let timely = self
            .after
            .document
            .posts()
            .filter(|(_, post)| post.source.is_some())
            .count();
        let [before, after] =
            [self.before, self.after].map(|state| state.project().figures().lag.in_hours());
        let rows = self.rows.len();
        let relabelled = format!("{} of {} relabelled", changes.len(), count(rows, "row"));
        let summary = format!("{relabelled}, {timely} timely; lag {before} → {after}");
        let json = json!({
            "rows": rows,
            "timely": timely,
            "lagHoursBefore": before,
            "lagHoursAfter": after,
            "changes": changes,
            "written": self.written,
        });
        (json, summary)
    }

    fn times(&self, placed: Option<(usize, Entry<'a>)>) -> Option<RowTimes<'a>> {
        placed.map(|(position, entry)| RowTimes::of(position, &entry, self.before.queue))
    }

    /// Each row as it is now or, if it is gone, as it was.
    fn placed(&self) -> Vec<Placed<'a>> {
        let queue = self.before.queue;
        let place = |(position, entry): (usize, Entry<'a>)| {
            let age = entry
                .row
                .post()
                .and_then(|post| Some(entry.at?.age_of(post.source?, queue).in_hours()));
            Placed {
                times: RowTimes::of(position, &entry, queue),
                source_age_hours: age,
                written: self.written,
            }
        };
        self.rows
            .iter()
            .filter_map(|[was, is]| is.or(*was))
            .map(place)
            .collect()
    }

    /// The JSON and the summary of a command that is about one row.
    pub fn single(&self, verb: &str) -> (serde_json::Value, String) {
        let row = self.placed().pop();
        let mut summary = format!("{verb} {}", row.as_ref().map_or("", |row| row.times.id));
        let is_still_there = self.rows.iter().all(|[_, is]| is.is_some());
        if is_still_there && let Some(age) = row.as_ref().and_then(|row| row.source_age_hours) {
            summary += &format!("; its source will be {age} old");
        }
        (json!(row), summary)
    }

    fn table(&self) -> Text {
        let rows = self.rows.iter().flat_map(|&[was, is]| {
            // A row whose post has changed takes two lines.
            let text = |placed: Option<(usize, Entry<'a>)>| {
                placed
                    .and_then(|(_, entry)| entry.row.post())
                    .map(|post| &post.text)
            };
            if was.is_some() && is.is_some() && text(was) != text(is) {
                vec![[was, None], [None, is]]
            } else {
                vec![[was, is]]
            }
        });
        let row = |[was, is]: [Option<(usize, Entry<'a>)>; 2]| {
            let (_, entry) = is.or(was)?;
            let goes_out = moment(self.times(is).and_then(|times| times.projected_post_at));
            let [before, after] = [was, is]
                .map(|placed| moment(self.times(placed).and_then(|times| times.planned_for)));
            Some([
                excerpt(entry.row.id(), 16).into(),
                before,
                after,
                goes_out,
                gist(&entry),
            ])
        };
        let rows = Vec::from_iter(rows.filter_map(row));
        if rows.is_empty() {
            Text::default()
        } else {
            table(["ID", "BEFORE", "AFTER", "GOES OUT", "POST"], rows)
        }
    }
}
