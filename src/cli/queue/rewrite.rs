//! The sequence that every planning command shares, and its before-and-after table.

use serde::Serialize;
use serde_json::json;

use super::look::{Clocks, gist, moment};
use super::{Chosen, Loaded};
use crate::cli::Exit;
use crate::error::Result;
use crate::queue::plan::{Ledger, Plan};
use crate::queue::{Entry, Situation, Store};
use crate::sys::text::excerpt;
use crate::time::Hours;
use crate::views::terminal::{Text, table};

#[derive(clap::Args)]
pub struct Mode {
    /// Show the rows before and after, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// A plan that has been carried out, or only tried.
pub struct Outcome<'a> {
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

impl Mode {
    /// Reads, plans and writes under the queue's lock. `describe` gives the JSON and the last line.
    pub(super) fn carry_out(
        &self,
        chosen: &Chosen<'_>,
        may_create: bool,
        decide: impl FnOnce(Situation<'_>, &Store<'_>) -> Result<Plan>,
        describe: impl FnOnce(&Outcome<'_>) -> (serde_json::Value, String),
    ) -> Result<Exit> {
        let (queue, ui, store) = (&chosen.queue, chosen.context.ui, chosen.store()?);
        if !self.dry_run {
            chosen.context.try_sync(&chosen.config);
        }
        let lock = (!self.dry_run).then(|| store.lock()).transpose()?;
        let found = chosen.load(if may_create {
            store.read_or_empty()?
        } else {
            store.read()?
        })?;
        store.check_writable(&found.document)?;
        // A new label would part such a row from its receipt, and it would be sent again.
        let swept = crate::queue::posting::without_sent(&found.situation(queue))?;
        let note = swept.as_ref().map(|_| {
            "rows that have been sent were still in the file, and are taken out too".to_owned()
        });
        let original = found.document.bytes();
        let loaded = Loaded {
            document: swept.unwrap_or(found.document),
            ..found
        };
        let before = loaded.situation(queue);
        let plan = decide(before, &store)?;

        let written = !self.dry_run && plan.document.bytes() != original;
        if written {
            if let Ledger::WriteFirst(text) = &plan.ledger {
                store.write_ledger(text)?;
            }
            store.write(&plan.document)?;
            if let Ledger::WriteLast(text) = &plan.ledger {
                store
                    .write_ledger(text)
                    .unwrap_or_else(|error| ui.warn_of(&error));
            }
        }
        drop(lock);

        let after = before.with(&plan.document);
        let [was, is] = [before, after].map(|situation| {
            let placed = situation.project().into_iter().enumerate();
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
        let outcome = Outcome {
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
        note.into_iter()
            .chain(plan.warnings.iter().cloned())
            .chain(store.upstream_warning())
            .for_each(|warning| ui.warn(warning));
        Ok(Exit::OK)
    }
}

impl<'a> Outcome<'a> {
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
