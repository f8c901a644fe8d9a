//! Taking sent rows out of a queue: by removing them, marking them, or moving their files.

use serde_json::Value;

use crate::config::{Format, Queue};
use crate::error::{Error, Result};
use crate::queue::format::marking::{self, RowAt};
use crate::queue::format::{Edits, Layout, folder, object};
use crate::queue::{Document, QueueState};
use crate::sys::json::Object;

/// The new content of files, by their paths from the worktree root; `None` removes one. They are to be
/// written in order, so that a crash loses no post.
pub type FileWrites = Vec<(String, Option<Vec<u8>>)>;

/// The file writes that retire every row with a receipt. `read` returns the content of a file, if it exists.
pub fn writes(
    state: &QueueState<'_>,
    read: &mut dyn FnMut(&str) -> Result<Option<Vec<u8>>>,
) -> Result<FileWrites> {
    let QueueState {
        queue, document, ..
    } = *state;
    let sent = state.unsent_and_sent().1;
    if sent.is_empty() || document.why_read_only(queue).is_some() {
        return Ok(Vec::new());
    }
    if document.layout != Layout::Folder {
        return Ok(vec![(
            queue.path.clone(),
            Some(rows(state, &sent)?.bytes()),
        )]);
    }
    let mut writes = Vec::new();
    for name in sent.iter().filter_map(|index| document.file(*index)) {
        let path = format!("{}/{name}", queue.path);
        let bytes = read(&path)?.ok_or_else(|| Error::new(format!("{path} is gone")))?;
        let bytes = if queue.mark.is_empty() {
            bytes
        } else {
            marked_file(name, &bytes, queue).ok_or_else(|| no_place(&path))?
        };
        let Some(folder) = &queue.move_to else {
            writes.push((path, Some(bytes)));
            continue;
        };
        // An earlier post of the same name is never overwritten.
        let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
        let mut moved = format!("{folder}/{name}");
        for number in 2.. {
            if read(&moved)?.is_none_or(|there| there == bytes) {
                break;
            }
            moved = format!("{folder}/{stem}-{number}.{ending}");
        }
        writes.extend([(moved, Some(bytes)), (path, None)]);
    }
    Ok(writes)
}

/// The document of a single-file queue with `rows` removed or, if the queue has a `mark`, marked as sent.
pub fn rows(state: &QueueState<'_>, rows: &[usize]) -> Result<Document> {
    let QueueState {
        queue, document, ..
    } = *state;
    let mut edits = Edits::default();
    for &index in rows {
        let source = if queue.mark.is_empty() {
            None
        } else {
            Some(marked(document.source(index), queue)?)
        };
        edits.rows.insert(index, source);
    }
    if document.layout != Layout::Tree {
        return document.edited(&edits, queue);
    }

    let mut text = document.file_text().to_owned();
    for (index, (field, value)) in rows
        .iter()
        .flat_map(|index| queue.mark.iter().map(move |mark| (*index, mark)))
    {
        let at = RowAt::Listed(queue.rows.as_deref(), index);
        text = marking::set(&text, Format::of(&queue.path), at, field, value)
            .ok_or_else(|| no_place(&document.place(index, queue)))?;
    }
    // The result is parsed and compared, because a YAML alias may have spread the mark to other rows.
    let new = document.reread(&text, queue)?;
    let is_right = |index| {
        says_the_same(
            edits
                .rows
                .get(&index)
                .and_then(Option::as_deref)
                .unwrap_or(document.source(index)),
            new.source(index),
        )
    };
    if new.rows.len() == document.rows.len() && (0..new.rows.len()).all(is_right) {
        Ok(new)
    } else {
        Err(no_place(&queue.path))
    }
}

fn no_place(place: &str) -> Error {
    Error::new(format!(
        "{place} has no place for `mark` that would leave everything else as it is"
    ))
}

/// Returns a row's JSON with the fields of the queue's `mark` set.
fn marked(source: &str, queue: &Queue) -> Result<String> {
    queue
        .mark
        .iter()
        .try_fold(source.to_owned(), |source, (field, value)| {
            object::set(&source, field, &value.to_string())
        })
}

fn marked_file(name: &str, bytes: &[u8], queue: &Queue) -> Option<Vec<u8>> {
    let text = str::from_utf8(bytes).ok()?;
    let (bom, text) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    let new = queue
        .mark
        .iter()
        .try_fold(text.to_owned(), |text, (field, value)| {
            folder::set(name, &text, field, value)
        })?;
    let [old_row, new_row] =
        [text, &new].map(|text| folder::row(name, text.as_bytes(), queue).json.ok());
    says_the_same(&marked(&old_row?, queue).ok()?, &new_row?)
        .then(|| [bom, &new].concat().into_bytes())
}

/// Whether two rows have the same values, treating YAML's "yes" and "no" as booleans.
fn says_the_same(one: &str, other: &str) -> bool {
    let read = |source: &str| {
        let value = |raw: &str| match raw {
            "\"yes\"" => Some(Value::Bool(true)),
            "\"no\"" => Some(Value::Bool(false)),
            raw => serde_json::from_str(raw).ok(),
        };
        let members = Object::parse(source).ok()?.members;
        Some(std::collections::BTreeMap::from_iter(members.iter().map(
            |member| (member.name.to_string(), value(member.value)),
        )))
    };
    one == other || read(one).is_some_and(|one| Some(one) == read(other))
}
