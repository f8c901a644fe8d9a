//! Reading a row's JSON by the queue's field names.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use unicode_normalization::UnicodeNormalization;

use super::{Bad, Content, Flagged, Label, Post, last_of_day};
use crate::config::{Queue, Undated};
use crate::queue::file::words;
use crate::queue::rules::checks::length;
use crate::queue::rules::schedule::order;
use crate::sys::json::{self, Object};
use crate::sys::rows::{CONFLICT, is_conflict_marker};
use crate::sys::text::join;
use crate::sys::{digest, limit};
use crate::time::{Form, UTC, WrittenTime, Zone};

/// Whether the row's flags say that it was posted, as opposed to shelved. `None` if the row is still pending.
fn flag(object: &Object<'_>, queue: &Queue) -> Option<bool> {
    let value = |field: &String| object.text(field).unwrap_or_default();
    let mut flags = queue
        .posted
        .keys()
        .filter(|field| {
            object
                .text(field)
                .is_some_and(|value| queue.means_sent(field, &value))
        })
        .peekable();
    if flags.peek().is_some() {
        return Some(
            !flags.any(|field| words::is_shelved(field) || words::is_shelved(&value(field))),
        );
    }
    let field = queue
        .pending
        .keys()
        .find(|field| !queue.allows(field, &value(field)))?;
    let is_marked = queue
        .mark
        .get(field)
        .is_some_and(|mark| mark.as_str() == Some(&value(field)));
    Some(is_marked || words::went_out(field) || words::went_out(&value(field)))
}

/// The row's text, and then the further parts of its thread.
fn parts<'a>(object: &Object<'a>, queue: &Queue) -> Vec<Cow<'a, str>> {
    let text_of = |object: &Object<'a>| {
        queue
            .fields
            .text
            .iter()
            .find_map(|field| object.text(field))
    };
    let thread = queue
        .fields
        .thread
        .as_ref()
        .and_then(|field| object.get(field))
        .filter(|thread| json::is_set(thread));
    let further = thread
        .into_iter()
        .flat_map(|thread| json::elements(thread).unwrap_or_else(|_| vec![thread]));
    let further = further
        .filter_map(|part| json::scalar(part).or_else(|| text_of(&Object::parse(part).ok()?)));
    text_of(object).into_iter().chain(further).collect()
}

/// A sentence about a status that neither `pending` nor `posted` lists, and that looks like a misspelling.
fn typo(object: &Object<'_>, queue: &Queue) -> Option<String> {
    queue.pending.keys().find_map(|field| {
        let value = object
            .text(field)
            .filter(|value| !queue.allows(field, value) && !queue.means_sent(field, value))?;
        let meant = queue.misspelled(field, &value)?;
        Some(format!(
            "a row will not be sent, since `{field}` is {value:?} and not {meant:?}"
        ))
    })
}

pub(in crate::queue) fn object_of(source: &str) -> Result<Object<'_>, String> {
    limit::ROW
        .check(source.len() as u64)
        .map_err(|error| error.message)?;
    if is_conflict_marker(source) {
        Err(CONFLICT.into())
    } else {
        Object::parse(source)
    }
}

fn missing(object: &Object<'_>, what: &str, fields: &[String]) -> String {
    let is_garbled = |value: &str| value != "null" && json::scalar(value).is_none();
    if let Some(field) = fields
        .iter()
        .find(|field| object.get(field).is_some_and(is_garbled))
    {
        return format!("`{field}` is not a string, or has half of an escaped character");
    }
    format!(
        "no {what} in {}",
        join(fields.iter().map(|field| format!("`{field}`")), " or ")
    )
}

fn post(
    object: &Object<'_>,
    id: String,
    has_id: bool,
    texts: &[Cow<'_, str>],
    queue: &Queue,
) -> Result<Post, String> {
    let fields = &queue.fields;
    let is_undated = queue.undated != Undated::Unreadable
        && !object.get(&fields.planned_for[0]).is_some_and(json::is_set);
    let read_label = || {
        let parts: Option<Vec<_>> = fields
            .planned_for
            .iter()
            .map(|field| object.text(field))
            .collect();
        let parts = parts.ok_or_else(|| missing(object, "label", &fields.planned_for))?;
        queue
            .read_time(&parts.join(" "), queue.zone)
            .map_err(|cause| format!("the label {cause}"))
    };
    let label = (!is_undated).then(read_label).transpose()?;
    let text = texts
        .first()
        .ok_or_else(|| missing(object, "text", &fields.text))?;
    let expires = fields
        .expires
        .as_ref()
        .map(|field| time_at(object, field, queue, queue.zone))
        .transpose()?
        .flatten();
    let too_long = |(n, part): (usize, &Cow<'_, str>)| {
        let excess = length::excess(part, queue)?;
        Some(if n == 0 {
            excess
        } else {
            format!("part {} has {excess}", n + 1)
        })
    };
    Ok(Post {
        id,
        has_id,
        label: label.map(|label| Label(label.instant)),
        is_all_day: label.is_some_and(|label| label.form == Form::Date),
        expires: expires.map(|last| {
            if last.form == Form::Date {
                last_of_day(last.instant, queue.zone)
            } else {
                last.instant
            }
        }),
        sort_values: order::values(object, queue),
        embargo: time_at(object, &fields.not_before, queue, queue.zone)?.map(|time| time.instant),
        source: time_at(object, &fields.source_published, queue, UTC)?.map(|time| time.instant),
        has_media: fields
            .media
            .iter()
            .any(|field| object.get(field).is_some_and(json::is_set)),
        media_files: fields
            .media
            .iter()
            .filter_map(|field| object.get(field))
            .flat_map(file_names)
            .collect(),
        repost: object
            .get(&fields.repost)
            .is_some_and(|value| json::is_set(value) && value != "0"),
        placeholder: queue
            .placeholders
            .iter()
            .find(|placeholder| texts.iter().any(|text| holds_word(text, placeholder)))
            .cloned(),
        excess: texts.iter().enumerate().find_map(too_long),
        text: text.to_string(),
        shingles: OnceLock::new(),
    })
}

/// The values in a media field that look like relative paths with a file extension.
fn file_names(value: &str) -> Vec<String> {
    let items = json::elements(value)
        .unwrap_or_else(|_| vec![value])
        .into_iter();
    let name = |item| {
        json::scalar(item).or_else(|| {
            ["path", "file", "src"]
                .iter()
                .find_map(|key| Object::parse(item).ok()?.text(key))
        })
    };
    let is_path = |name: &String| {
        !name.contains([':', ',', ';', '|'])
            && !name.starts_with('/')
            && name
                .rsplit('/')
                .next()
                .is_some_and(|last| last.contains('.'))
    };
    items
        .filter_map(name)
        .map(|name| name.trim().to_owned())
        .filter(is_path)
        .collect()
}

fn time_at(
    object: &Object<'_>,
    field: &str,
    queue: &Queue,
    zone: Zone,
) -> Result<Option<WrittenTime>, String> {
    let Some(value) = object.get(field).filter(|value| json::is_set(value)) else {
        return Ok(None);
    };
    let written = queue.read_time(&json::scalar(value).unwrap_or(value.into()), zone);
    written
        .map(Some)
        .map_err(|cause| format!("in `{field}`, {cause}"))
}

/// Whether `text` contains `needle` other than inside a longer word. The match is case-sensitive, because "todo" is a
/// word in Spanish.
fn holds_word(text: &str, needle: &str) -> bool {
    // Scripts from U+2E80 (the CJK radicals) upward are treated as having no spaces between words.
    let in_word = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() && c < '\u{2e80}');
    text.match_indices(needle).any(|(start, _)| {
        let joined_before =
            in_word(needle.chars().next()) && in_word(text[..start].chars().next_back());
        let joined_after = in_word(needle.chars().next_back())
            && in_word(text[start + needle.len()..].chars().next());
        !joined_before && !joined_after
    })
}

impl Content {
    /// Reads one row by the queue's field names.
    pub fn parse(source: &str, queue: &Queue) -> Self {
        let object = match object_of(source) {
            Ok(object) => object,
            Err(cause) => return Self::bad(source, cause),
        };
        let own_id = object
            .text(&queue.fields.id)
            .map(|id| id.trim().nfc().collect::<String>());
        let parts = parts(&object, queue);
        let has_id = own_id.is_some();
        let id = own_id.or_else(|| parts.first().map(|text| digest::short(text)));
        if let Some(was_sent) = flag(&object, queue) {
            let typo = (!was_sent).then(|| typo(&object, queue)).flatten();
            return Self::Flagged(Arc::new(Flagged {
                id: id.unwrap_or_default(),
                was_sent,
                typo,
            }));
        }
        let Some(id) = id else {
            return Self::bad(source, missing(&object, "text", &queue.fields.text));
        };
        match post(&object, id.clone(), has_id, &parts, queue) {
            Ok(post) => Self::Pending(Arc::new(post)),
            Err(cause) => Self::Bad(Arc::new(Bad { id, cause })),
        }
    }
}
