//! Edits a queue by splicing its text, so that all other bytes are preserved.

use std::ops::Range;

use foldhash::HashMap;

use crate::config::Queue;
use crate::error::{Error, Result};
use crate::queue::Document;
use crate::queue::file::row::{Content, Label, Row};
use crate::queue::format::{Edits, Layout, object, table};
use crate::sys::json::{self, Object};
use crate::sys::limit;
use crate::time::{Instant, UTC};

/// The label formats that are preserved, because a job may require them. Any other format is rewritten as RFC 3339.
const SPELLINGS: &[&str] = &[
    "%FT%T%:z",
    "%FT%T%.3f%:z",
    "%FT%R%:z",
    "%FT%T%z",
    "%F %T%:z",
    "%FT%T",
    "%FT%R",
    "%F %T",
    "%F %R",
    "%Y/%m/%d %T",
    "%Y/%m/%d %R",
    "%s",
    "%s%3f",
];
const UTC_SPELLINGS: &[&str] = &[
    "%FT%TZ",
    "%FT%T%.3fZ",
    "%FT%T%.6fZ",
    "%FT%RZ",
    "%FT%T%:z",
    "%FT%T%.6f%:z",
];

/// The time-of-day formats that spreadsheets append to a date.
const CLOCKS: &[&str] = &[
    "",
    " %R",
    " %T",
    " %-H:%M",
    " %-H:%M:%S",
    " %-I:%M %p",
    " %-I:%M:%S %p",
    " %I:%M %p",
    " %I:%M:%S %p",
];

impl Document {
    pub(in crate::queue) fn edited(&self, edits: &Edits, queue: &Queue) -> Result<Self> {
        let text = match self.layout {
            Layout::Foreign | Layout::Tree | Layout::Folder => {
                return Err(Error::new("this format is never rewritten"));
            }
            Layout::Table => table::edit(
                self.file_text(),
                &queue.fields.text,
                |index| self.source(index),
                edits,
                self.line_end(),
            )?,
            Layout::Lines => self.edit_lines(edits),
            Layout::Array(Some(open)) => self.edit_array(edits, open),
            Layout::Array(None) if edits.appended.is_empty() => self.text.clone(),
            Layout::Array(None) => {
                let empty = queue
                    .rows
                    .as_ref()
                    .map_or(Ok("[]".into()), |key| object::set("{}", key, "[]"))?
                    + "\n";
                return self.reread(&empty, queue)?.edited(edits, queue);
            }
        };
        let new = self.reread(&text, queue)?;
        if self.layout == Layout::Table {
            self.require_same_reading(&new, edits, queue)?;
        }
        Ok(new)
    }

    /// Refuses a `new` table in which a row that `edits` left alone reads differently. Adding a column, or removing the row
    /// that revealed a TSV file's quoting, can have that effect.
    fn require_same_reading(&self, new: &Self, edits: &Edits, queue: &Queue) -> Result<()> {
        fn reading(row: &Row) -> impl PartialEq {
            (
                row.id(),
                std::mem::discriminant(&row.content),
                row.post().map(|post| &post.text),
            )
        }
        let kept = (0..self.rows.len()).filter(|index| edits.rows.get(index) != Some(&None));
        for (after, before) in kept.enumerate() {
            let is_same = new
                .rows
                .get(after)
                .is_some_and(|row| reading(row) == reading(&self.rows[before]));
            if !is_same && !edits.rows.contains_key(&before) {
                let message = format!(
                    "the change would alter how {} is read",
                    self.place(before, queue)
                );
                return Err(
                    Error::new(message).hint("mend that row's quotes, or its number of cells")
                );
            }
        }
        Ok(())
    }

    pub(in crate::queue) fn reread(&self, text: &str, queue: &Queue) -> Result<Self> {
        let bytes = self.encode(text);
        limit::QUEUE
            .check(bytes.len() as u64)
            .map_err(|error| error.within("the queue would be too large"))?;
        // An edit leaves most rows as they were, and sharing those saves a large queue both time and memory.
        let known = HashMap::from_iter(self.posts().map(|(index, _)| (self.source(index), index)));
        let read = |source: &str| match known.get(source) {
            Some(index) => self.rows[*index].content.clone(),
            None => Content::parse(source, queue),
        };
        Self::parse_with(&bytes, queue, read).map_err(|unreadable| unreadable.error(queue))
    }

    fn line_end(&self) -> &'static str {
        let text = self.file_text();
        if text
            .rfind('\n')
            .is_some_and(|newline| text[..newline].ends_with('\r'))
        {
            "\r\n"
        } else {
            "\n"
        }
    }

    fn edit_lines(&self, edits: &Edits) -> String {
        let mut text = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (index, source) in &edits.rows {
            let Range { mut start, mut end } = self.rows[*index].span;
            if source.is_none() {
                start = self.text[..start]
                    .rfind('\n')
                    .map_or(0, |newline| newline + 1);
                end = self.text[end..]
                    .find('\n')
                    .map_or(self.text.len(), |newline| end + newline + 1);
            }
            text.extend([
                &self.text[copied..start],
                source.as_deref().unwrap_or_default(),
            ]);
            copied = end;
        }
        text += &self.text[copied..];
        for source in &edits.appended {
            let open_line = !text.is_empty() && !text.ends_with('\n');
            text.extend([
                if open_line { self.line_end() } else { "" },
                source,
                self.line_end(),
            ]);
        }
        text
    }

    fn edit_array(&self, edits: &Edits, open: usize) -> String {
        let ends = self.rows.first().zip(self.rows.last());
        let Range { start, end } =
            ends.map_or(open..open, |(first, last)| first.span.start..last.span.end);
        let lead = if ends.is_some() {
            self.text[open..start].to_owned()
        } else {
            format!("{}  ", self.line_end())
        };
        let gap_before = |index: usize| match index {
            0 => format!(",{lead}"),
            _ => self.text[self.rows[index - 1].span.end..self.rows[index].span.start].to_owned(),
        };
        let kept = (0..self.rows.len()).filter_map(|index| {
            Some((
                index,
                edits
                    .rows
                    .get(&index)
                    .map_or(Some(self.source(index)), Option::as_deref)?,
            ))
        });
        let appended = edits
            .appended
            .iter()
            .map(|source| (self.rows.len().saturating_sub(1), source.as_str()));
        let mut text = self.text[..open].to_owned();
        for (index, source) in kept.chain(appended) {
            let gap = if text.len() == open {
                lead.clone()
            } else {
                gap_before(index)
            };
            text.extend([&gap, source]);
        }
        let rest = &self.text[end..];
        let has_rows = text.len() > open;
        let had_rows = ends.is_some();
        if has_rows == had_rows {
            text + rest
        } else if has_rows {
            text + self.line_end() + rest.trim_start()
        } else {
            text + rest.trim_start()
        }
    }

    /// Reformats the JSON `object` with the same white space as this file's last row.
    pub(in crate::queue) fn styled(&self, object: &str) -> Result<String> {
        let model = (0..self.rows.len())
            .next_back()
            .map(|last| self.source(last));
        object::styled(object, model)
    }
}

/// Returns `source` with a new label, written in the same format as the label of the row `model`.
pub fn relabel(source: &str, label: Label, model: Option<&str>, queue: &Queue) -> Result<String> {
    let field = &queue.fields.planned_for[0];
    let old = model.and_then(|model| Object::parse(model).ok()?.get(field));
    let read = |text: &str| {
        queue
            .read_time(text, queue.zone)
            .ok()
            .map(|written| written.instant)
    };
    let alike = old.and_then(json::scalar).and_then(|old| {
        let then = read(&old)?;
        let dates = ["%F", "%Y/%m/%d", "%Y/%-m/%-d"]
            .map(String::from)
            .into_iter()
            .chain(queue.date_order.iter().flat_map(|order| order.patterns()));
        let of_sheets =
            dates.flat_map(|date| CLOCKS.iter().map(move |clock| format!("{date}{clock}")));
        let local = SPELLINGS
            .iter()
            .map(|pattern| pattern.to_string())
            .chain(of_sheets)
            .map(|pattern| (queue.zone, pattern));
        let mut spellings = local.chain(
            UTC_SPELLINGS
                .iter()
                .map(|pattern| (UTC, pattern.to_string())),
        );
        let (zone, pattern) =
            spellings.find(|(zone, pattern)| then.in_zone(*zone).format(pattern) == old)?;
        // The old format is kept only if the new label reads back correctly. A bare date means the
        // day's first slot, and a format without an offset cannot express the second occurrence of an
        // hour that repeats when the clocks go back.
        let is_first_slot = |day: Instant| {
            !old.contains(':')
                && queue
                    .slots
                    .as_ref()
                    .and_then(|slots| slots.at_or_after(day))
                    == Some(label.0)
        };
        Some(label.0.in_zone(zone).format(&pattern))
            .filter(|new| read(new).is_some_and(|at| at == label.0 || is_first_slot(at)))
    });
    let value = match alike {
        Some(number) if old.is_some_and(|old| !old.starts_with('"')) => number,
        alike => json::quote(&alike.unwrap_or_else(|| label.0.in_zone(queue.zone).rfc3339())),
    };
    object::set(source, field, &value)
}
