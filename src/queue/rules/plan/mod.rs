//! The planner: pure functions from a queue to the queue that should replace it.

mod add;
mod arrange;
mod displaced;
mod realign;

mod swap;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use add::NewRows;
pub use swap::{Media, News};

use super::checks::rules;
use super::checks::violation::{Rule, Violation};
use crate::error::{Error, Refusal, Result};
use crate::queue::format::{Edits, object};
use crate::queue::{Document, Entry, QueueState};
use crate::sys::json::{self, Object};
use crate::sys::text::{clip, count};

/// A queue's next version, with the affected rows and the warnings to report.
pub struct Plan {
    pub document: Document,
    /// The index of each affected row before and after the change. An added or removed row has `None` on one side.
    pub rows: Vec<[Option<usize>; 2]>,
    pub displaced_log: DisplacedLog,
    pub warnings: Vec<String>,
}

/// The new text of the file of displaced posts, and whether to write it before or after the queue. The order ensures
/// that a crash between the two writes loses no post.
pub enum DisplacedLog {
    Unchanged,
    WriteFirst(String),
    WriteLast(String),
}

impl Plan {
    fn new(document: Document, rows: Vec<[Option<usize>; 2]>) -> Self {
        Self {
            document,
            rows,
            displaced_log: DisplacedLog::Unchanged,
            warnings: Vec::new(),
        }
    }
}

/// Works out changes to a queue as it stands at one moment.
#[derive(Clone, Copy)]
pub struct Planner<'a>(pub QueueState<'a>);

impl<'a> std::ops::Deref for Planner<'a> {
    type Target = QueueState<'a>;

    fn deref(&self) -> &QueueState<'a> {
        &self.0
    }
}

impl<'a> Planner<'a> {
    /// Resolves a ROW argument, which is an id or `@N` for a position in the projection.
    fn find(&self, reference: &str) -> Result<Entry<'a>> {
        let entries = self.project().entries;
        let position = reference
            .strip_prefix('@')
            .and_then(|digits| digits.parse::<usize>().ok());
        let wanted = |(at, entry): &(usize, &Entry<'a>)| {
            position.map_or(entry.row.id() == reference, |n| n == at + 1)
        };
        let found: Vec<_> = entries.iter().enumerate().filter(wanted).collect();
        match found[..] {
            [(_, entry)] => Ok(*entry),
            [] => Err(Error::new(format!(
                "{} has no pending row {reference:?}",
                self.queue.path
            ))
            .hint(format!(
                "`{}` lists the ids and positions",
                self.queue.command_line("project")
            ))),
            _ => Err(Error::new(format!(
                "{} have the id {reference:?}",
                count(found.len(), "row")
            ))
            .details(found.iter().map(|(at, entry)| {
                format!(
                    "@{}  {}",
                    at + 1,
                    self.document.cite(entry.index, self.queue)
                )
            }))
            .hint("name one by its position")),
        }
    }

    /// Removes a row, readable or not, and warns of any violations that the removal introduces.
    pub fn drop_row(&self, reference: &str) -> Result<Plan> {
        let expired = self
            .expired()
            .into_iter()
            .find(|(_, post)| post.id == reference);
        let index = self
            .find(reference)
            .map(|entry| entry.index)
            .or_else(|error| expired.map(|(index, _)| index).ok_or(error))?;
        let document = self.edited(&Edits {
            rows: [(index, None)].into(),
            ..Edits::default()
        })?;
        let warning = |violation: Violation| {
            format!(
                "now {} ({})",
                violation.message,
                violation.ids.join(" and ")
            )
        };
        let mut warnings: Vec<_> = self
            .introduced(&document)
            .into_iter()
            .map(warning)
            .collect();
        if let Some(networks) = self.partly_sent().get(&index) {
            warnings.push(format!(
                "only {} had it, and no other network will",
                networks.join(" and ")
            ));
        }
        match self.document.rows[index].post() {
            // The unreadable line is shown, because it may be two posts that lost the newline between them.
            None => warnings.push(format!(
                "the line said: {}",
                clip(self.document.source(index), 4000)
            )),
            Some(post) if post.source.is_some() => warnings.push(
                "if this news displaced a post, that is still in the file of displaced posts"
                    .into(),
            ),
            Some(_) => {}
        }
        Ok(Plan {
            warnings,
            ..Plan::new(document, vec![[Some(index), None]])
        })
    }

    fn edited(&self, edits: &Edits) -> Result<Document> {
        self.document.edited(edits, self.queue)
    }

    fn require_readable(&self) -> Result<()> {
        let bad = Vec::from_iter(self.document.bad_rows());
        if bad.is_empty() {
            return Ok(());
        }
        let describe = |alike: &[(_, _)]| {
            let (row, cause) = alike[0];
            match alike.len() - 1 {
                0 => format!("{}: {cause}", self.document.place(row, self.queue)),
                others => format!(
                    "{} and {}: {cause}",
                    self.document.place(row, self.queue),
                    count(others, "more row")
                ),
            }
        };
        let faults = bad
            .chunk_by(|(_, one), (_, next)| one == next)
            .take(20)
            .map(describe);
        let message = format!("cannot read {} of the queue", count(bad.len(), "row"));
        Err(Error::refused(Refusal::Parse, message)
            .details(faults)
            .hint("mend or drop them first"))
    }

    fn introduced(&self, after: &Document) -> Vec<Violation> {
        let mut faults = rules::faults(self.with(after));
        rules::forgive_old(&mut faults, after, self.0);
        let new = faults.into_iter().filter(|fault| fault.blocking);
        new.map(|fault| fault.explain(self.with(after))).collect()
    }

    /// Refuses the new version `after` if it introduces a blocking violation.
    fn require_no_harm(&self, after: &Document, alternation_hint: &str) -> Result<()> {
        // Alternation is reported last, because it can be a side effect: an overlong row is left out of that check.
        let Some(violation) = self
            .introduced(after)
            .into_iter()
            .min_by_key(|violation| violation.rule == Rule::Alternation)
        else {
            return Ok(());
        };
        let hint = if violation.rule == Rule::Alternation {
            alternation_hint.to_owned()
        } else {
            violation.hint
        };
        let message = format!(
            "nothing was written, because afterwards {}",
            violation.message
        );
        Err(Error::refused(violation.rule.refusal(), message)
            .details(violation.rows)
            .hint(hint))
    }

    /// Returns `source` with its media set to `paths`, in the field and shape that the queue's rows already use.
    fn with_media(&self, source: &str, paths: &[String]) -> Result<String> {
        let fields = &self.queue.fields.media;
        let others = (0..self.document.rows.len())
            .rev()
            .map(|index| self.document.source(index));
        let is_video = |text: &str| {
            [".mp4", ".mov", ".webm", ".m4v", "video"]
                .iter()
                .any(|sign| text.to_lowercase().contains(sign))
        };
        let wants_video = paths
            .first()
            .is_some_and(|path| is_video(path.rsplit('/').next().unwrap_or(path)));
        // A field named for images must not receive a video, and a field named for video must not receive an image.
        let suits = |field: &&String| {
            let is_for_pictures = ["image", "photo", "picture"]
                .iter()
                .any(|word| field.to_lowercase().contains(word));
            if is_video(field) {
                wants_video
            } else {
                !is_for_pictures || !wants_video
            }
        };
        // The field that the latest row with media uses, and whether that holds a string and not a list.
        let shape_in_use = std::iter::once(source)
            .chain(others)
            .filter_map(|row| Object::parse(row).ok())
            .find_map(|row| {
                fields.iter().filter(suits).find_map(|field| {
                    Some((
                        field,
                        row.get(field)
                            .filter(|value| json::is_set(value))?
                            .starts_with('"'),
                    ))
                })
            });
        let mut source = source.to_owned();
        let mut unwanted: Vec<_> = fields.iter().collect();
        if !paths.is_empty() {
            let default = fields
                .iter()
                .find(suits)
                .or(fields.first())
                .map(|field| (field, false));
            let (field, as_string) = shape_in_use
                .or(default)
                .ok_or_else(|| Error::new("`fields.media` names no field"))?;
            let value = match paths {
                [path] if as_string => json::quote(path),
                _ => serde_json::Value::from(paths).to_string(),
            };
            source = object::set(&source, field, &value)?;
            unwanted.retain(|other| *other != field);
        }
        unwanted.retain(|field| {
            Object::parse(&source).is_ok_and(|row| row.get(field).is_some_and(json::is_set))
        });
        unwanted
            .into_iter()
            .try_fold(source, |source, field| object::remove(&source, field))
    }

    /// The name of the field that holds the row's text, or the first configured text field if the row has no text.
    fn text_field(&self, source: &str) -> &'a str {
        let fields = &self.queue.fields.text;
        let present = Object::parse(source)
            .ok()
            .and_then(|row| fields.iter().find(|field| row.text(field).is_some()));
        present.unwrap_or(&fields[0])
    }
}

/// One warning for each reason that the posting job has to skip rows.
fn skipped(entries: &[Entry<'_>]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        if let Some(skip) = entry.skip {
            by_reason
                .entry(skip.describe())
                .or_default()
                .push(entry.row.id());
        }
    }
    let warning = |(reason, ids): (&str, Vec<&str>)| match ids.len() - 1 {
        0 => format!("{} is skipped: {reason}", ids[0]),
        others => format!(
            "{} is skipped, like {}: {reason}",
            ids[0],
            count(others, "other row")
        ),
    };
    by_reason.into_iter().map(warning).collect()
}
