//! Labelling new rows with the slots that the projection leaves empty.

use std::sync::Arc;

use super::{Plan, skipped};
use crate::config::Undated;
use crate::error::{Error, Refusal, Result};
use crate::queue::file::edit;
use crate::queue::file::row::{self, Content};
use crate::queue::format::{Edits, object};
use crate::queue::{Document, Label, Post, format};
use crate::sys::text::{NOT_UTF8, decode, line_at};
use crate::sys::{digest, json};
use crate::time::Span;

/// The posts to add: one from the command line, or a file of rows.
pub enum NewRows<'a> {
    One {
        text: &'a str,
        media: &'a [String],
    },
    /// A file of JSON Lines or a JSON array, and the name that identifies the file in errors.
    File {
        bytes: &'a [u8],
        name: &'a str,
    },
}

impl super::Planner<'_> {
    /// Puts new posts in the first slots that the projection leaves empty.
    pub fn add(&self, new: &NewRows<'_>) -> Result<Plan> {
        self.require_readable()?;
        let batch = self.read_batch(new)?;
        if self.has_no_labels() {
            let unlabelled = |(source, _): &(String, _)| {
                self.document
                    .styled(&object::remove(source, &self.queue.fields.planned_for[0])?)
            };
            return self.append(batch.iter().map(unlabelled).collect::<Result<_>>()?);
        }
        let projection = self.project();
        let projected = projection
            .entries
            .iter()
            .filter(|entry| !entry.is_partly_sent)
            .filter_map(|entry| Some((entry.at?.0, entry.row.post()?.has_media)));
        let unapproved = (0..self.document.rows.len())
            .filter_map(|index| self.once_approved(self.document, index))
            .filter_map(|post| Some((post.labelled_at()?, post.has_media)))
            .filter(|(label, _)| *label > self.now);
        let mut taken = self.past_seat();
        for (at, has_media) in projected.chain(unapproved) {
            let place = taken
                .range((at, 0)..=(at, usize::MAX))
                .next_back()
                .map_or(0, |((_, place), _)| place + 1);
            taken.insert((at, place), has_media);
        }
        let mut placed = Vec::new();
        let mut sendable = Vec::new();
        let mut unfit = Vec::new();
        for row @ (_, post) in &batch {
            match post.embargo.filter(|until| *until > self.now) {
                Some(until) => {
                    let slot = self.open_seats(&taken, until - Span::millis(1), 1)?[0];
                    taken.insert(slot, post.has_media);
                    placed.push((slot, row));
                }
                None if post.unfit().is_some() => unfit.push(row),
                None => sendable.push(row),
            }
        }
        let open = self.open_seats(&taken, self.now, sendable.len() + unfit.len())?;
        let posts: Vec<&Post> = sendable.iter().map(|(_, post)| &**post).collect();
        // If no order alternates, the given order is kept, and `append` reports which rows clash.
        let order = self.order(
            &posts,
            &vec![false; posts.len()],
            &open[..posts.len()],
            &taken,
        );
        let order = order.unwrap_or_else(|| (0..posts.len()).collect());
        placed.extend(
            open.into_iter()
                .zip(order.into_iter().map(|rank| sendable[rank]).chain(unfit)),
        );
        placed.sort_by_key(|(slot, _)| *slot);

        let model = self
            .document
            .rows
            .len()
            .checked_sub(1)
            .map(|last| self.document.source(last));
        let finish = |((slot, _), (source, _)): &((_, _), &(String, _))| {
            self.document
                .styled(&edit::relabel(source, Label(*slot), model, self.queue)?)
        };
        let mut plan = self.append(placed.iter().map(finish).collect::<Result<_>>()?)?;
        let is_dated = |(_, post): &(_, Arc<Post>)| post.labelled_at() > Some(self.now);
        if batch.iter().any(is_dated) {
            let note =
                "the new rows' own labels were replaced; `notBefore` holds a row until a time";
            plan.warnings.push(note.into());
        }
        Ok(plan)
    }

    /// The post of a row that only waits for its approval.
    fn once_approved(&self, document: &Document, index: usize) -> Option<Arc<Post>> {
        if !matches!(&document.rows[index].content, Content::Flagged(row) if !row.was_sent) {
            return None;
        }
        let source = document.source(index);
        let row = row::object_of(source).ok()?;
        let mut approved = source.to_owned();
        for field in row
            .members
            .iter()
            .filter(|it| self.queue.needs_approval_in(&it.name))
        {
            approved = object::set(&approved, &field.name, "true").ok()?;
        }
        match Content::parse(&approved, self.queue) {
            Content::Pending(post) => Some(post),
            Content::Flagged(_) | Content::Bad(_) => None,
        }
    }

    /// Whether the queue allows undated rows and none of its pending rows has a label.
    fn has_no_labels(&self) -> bool {
        self.queue.undated != Undated::Unreadable
            && self.document.posts().all(|(_, post)| post.label.is_none())
    }

    fn append(&self, appended: Vec<String>) -> Result<Plan> {
        let document = self.edited(&Edits {
            appended,
            ..Edits::default()
        })?;
        self.require_no_harm(
            &document,
            "add a post with media first, or in the same batch with --from",
        )?;

        let first = self.document.rows.len();
        let mut added = self.with(&document).project();
        added.entries.retain(|entry| entry.index >= first);
        if let Some((_, message)) = added.stale().into_iter().next() {
            return Err(Error::refused(
                Refusal::StaleTimely,
                format!("nothing was written: {message}"),
            )
            .hint(format!(
                "put news in the place of an earlier row: {}",
                self.queue
                    .command_line("swap ROW --text TEXT --source-published TIME")
            )));
        }
        let mut warnings = skipped(&added.entries);
        // In a table, a new row has a blank in each column that it does not fill.
        for post in
            (first..document.rows.len()).filter_map(|index| self.once_approved(&document, index))
        {
            warnings.push(format!(
                "not pending until its approval is filled in: {}",
                post.gist(self.queue)
            ));
        }
        let rows = (first..document.rows.len())
            .map(|index| [None, Some(index)])
            .collect();
        Ok(Plan {
            warnings,
            ..Plan::new(document, rows)
        })
    }

    /// The JSON source and parsed post of each new row. The source is complete except for its final label.
    fn read_batch(&self, new: &NewRows<'_>) -> Result<Vec<(String, Arc<Post>)>> {
        let refuse = |place: String, cause: String| {
            Error::refused(Refusal::Parse, format!("{place}: {cause}"))
        };
        let (bytes, name) = match new {
            NewRows::File { bytes, name } => (bytes, name),
            NewRows::One { text, media } => {
                let source = self.with_media(
                    &object::set("{}", &self.queue.fields.text[0], &json::quote(text))?,
                    media,
                )?;
                return Ok(vec![
                    self.complete(&source, 0)
                        .map_err(|error| refuse("--text".into(), error.message))?,
                ]);
            }
        };
        let text =
            decode(bytes).map_err(|line| refuse(format!("{name}:{line}"), NOT_UTF8.into()))?;
        let at = |offset| format!("{name}:{}", line_at(&text, offset));
        let sources = if text.trim_start().starts_with('[') {
            json::elements(&text).map_err(|error| {
                refuse(format!("{name}:{}", error.line()), json::explain(&error))
            })?
        } else {
            format::json::lines(&text).collect()
        };
        if sources.is_empty() {
            return Err(refuse(name.to_string(), "it has no rows".into()));
        }
        let read = |(number, source)| {
            self.complete(source, number)
                .map_err(|error| refuse(at(json::span(&text, source).start), error.message))
        };
        sources.into_iter().enumerate().map(read).collect()
    }

    /// Gives a new row a provisional label, the values of `new_row`, and an id if the queue's existing rows have ids.
    fn complete(&self, given: &str, number: usize) -> Result<(String, Arc<Post>)> {
        let fields = &self.queue.fields;
        let object = row::object_of(given).map_err(Error::new)?;
        let mut source = given.to_owned();
        let in_front = |source: &str, field: &str, value: &str| match source[1..].trim_start() {
            rest if field.contains('.') || object.get(field).is_some() || rest == "}" => {
                object::set(source, field, value)
            }
            rest => Ok(format!("{{{}:{value},{rest}", json::quote(field))),
        };
        if object
            .text(&fields.planned_for[0])
            .is_none_or(|label| self.queue.read_time(&label, self.queue.zone).is_err())
        {
            source = in_front(
                &source,
                &fields.planned_for[0],
                &json::quote(&self.now.to_string()),
            )?;
        }
        if object.text(&fields.id).is_none()
            && self
                .document
                .posts()
                .next()
                .is_none_or(|(_, post)| post.has_id)
        {
            let id = digest::short(&format!(
                "{given} {} {}",
                self.now,
                self.document.rows.len() + number
            ));
            source = in_front(&source, &fields.id, &json::quote(&format!("p{}", &id[..8])))?;
        }
        for (field, value) in self
            .queue
            .new_row
            .iter()
            .filter(|(field, _)| object.get(field).is_none())
        {
            source = object::set(&source, field, &value.to_string())?;
        }
        match Content::parse(&source, self.queue) {
            Content::Pending(post) => Ok((source, post)),
            Content::Flagged(_) => Err(Error::new(
                "this row would not be pending: it is flagged as sent or as a draft, or lacks a value that `pending` needs; see `new_row`",
            )),
            Content::Bad(bad) => Err(Error::new(&bad.cause)),
        }
    }
}
