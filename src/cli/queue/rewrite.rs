//! What every planning command shows: its rows, before and after.

use serde::Serialize;
use serde_json::json;

use super::look::{Clocks, gist, moment};
use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::Chosen;
use crate::queue::rewrite::{self, Rewrite, Rewritten};

use crate::queue::{Entry, Situation};
use crate::sys::terminal::{Text, table};
use crate::sys::text::excerpt;
use crate::time::Hours;

#[derive(clap::Args)]
pub struct DryRunFlag {
    /// Show the rows before and after, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// A plan that has been carried out, or only tried.
pub struct BeforeAndAfter<'a> {
    pub before: Situation<'a>,
    pub after: Situation<'a>,
    /// Each row that the plan is about, as it was and as it is, with its position in the projection.
    pub rows: Vec<[Option<(usize, Entry<'a>)>; 2]>,
    pub written: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placed<'a> {
    #[serde(flatten)]
    clocks: Clocks<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_age_hours: Option<Hours>,
    written: bool,
}

impl DryRunFlag {
    /// Makes the change, and shows it. `describe` gives the JSON and the last line.
    pub(super) fn carry_out(
        &self,
        chosen: &Chosen<'_>,
        ui: Ui,
        change: &Rewrite<'_>,
        describe: impl FnOnce(&BeforeAndAfter<'_>) -> (serde_json::Value, String),
    ) -> Result<Exit> {
        let Rewritten {
            before,
            plan,
            written,
        } = rewrite::rewrite(chosen, change, self.dry_run)?;
        let before = before.situation(&chosen.queue);
        let after = before.with(&plan.document);
        let [was, is] = [before, after].map(|situation| {
            let placed = situation.project().entries.into_iter().enumerate();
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
        let outcome = BeforeAndAfter {
            before,
            after,
            rows: rows.collect(),
            written,
        };
        let (json, summary) = describe(&outcome);
        ui.confirm(&json, || {
            outcome.table().line(if self.dry_run {
                format!("dry run, so nothing was written: {summary}")
            } else {
                summary
            })
        });
        plan.warnings.iter().for_each(|warning| ui.warn(warning));
        Ok(Exit::OK)
    }
}

impl<'a> BeforeAndAfter<'a> {
    pub fn clocks(&self, placed: Option<(usize, Entry<'a>)>) -> Option<Clocks<'a>> {
        placed.map(|(position, entry)| Clocks::of(position, &entry, self.before.queue))
    }

    /// Each row as it is now or, if it is gone, as it was.
    pub fn placed(&self) -> Vec<Placed<'a>> {
        let queue = self.before.queue;
        let place = |(position, entry): (usize, Entry<'a>)| {
            let age = entry
                .row
                .post()
                .and_then(|post| Some(entry.at?.age_of(post.source?, queue).in_hours()));
            Placed {
                clocks: Clocks::of(position, &entry, queue),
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

    /// For the commands that are about one row.
    pub fn single(&self, verb: &str) -> (serde_json::Value, String) {
        let row = self.placed().pop();
        let age = row
            .as_ref()
            .and_then(|row| row.source_age_hours)
            .filter(|_| self.rows.iter().all(|[_, is]| is.is_some()))
            .map(|age| format!("; its source will be {age} old"));
        (
            json!(row),
            format!(
                "{verb} {}{}",
                row.as_ref().map_or("", |row| row.clocks.id),
                age.unwrap_or_default()
            ),
        )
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
            let goes_out = moment(self.clocks(is).and_then(|clocks| clocks.projected_post_at));
            let [before, after] = [was, is]
                .map(|placed| moment(self.clocks(placed).and_then(|clocks| clocks.planned_for)));
            Some([
                excerpt(entry.row.id(), 16).into(),
                before,
                after,
                goes_out,
                gist(&entry),
            ])
        };
        if self.rows.is_empty() {
            Text::default()
        } else {
            table(
                ["ID", "BEFORE", "AFTER", "GOES OUT", "POST"],
                rows.filter_map(row),
            )
        }
    }
}
