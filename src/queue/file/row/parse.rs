//! Reading a row's JSON by the queue's field names.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use unicode_normalization::UnicodeNormalization;

use super::{Bad, BadKind, Content, Label, Post, flags, last_of_day};
use crate::config::{Queue, Undated, words};
use crate::queue::rules::checks::length;
use crate::queue::rules::schedule::order;
use crate::sys::json::{self, Object};
use crate::sys::rows::{CONFLICT, is_conflict_marker};
use crate::sys::text::join;
use crate::sys::{digest, limit};
use crate::time::{Form, UTC, WrittenTime, Zone};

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

/// The row's label; `None` if the row is undated, and the queue allows that.
fn label(object: &Object<'_>, queue: &Queue) -> Result<Option<WrittenTime>, (BadKind, String)> {
    let fields = &queue.fields.planned_for;
    if queue.undated != Undated::Unreadable && !object.get(&fields[0]).is_some_and(json::is_set) {
        return Ok(None);
    }
    let parts: Option<Vec<_>> = fields.iter().map(|field| object.text(field)).collect();
    let parts = parts.ok_or_else(|| (BadKind::Other, missing(object, "label", fields)))?;
    match queue.read_time(&parts.join(" "), queue.zone) {
        Ok(label) => Ok(Some(label)),
        Err(cause) => Err((BadKind::Label, format!("the label {cause}"))),
    }
}

fn post(
    object: &Object<'_>,
    id: String,
    has_id: bool,
    texts: &[Cow<'_, str>],
    picture: Option<String>,
    label: Option<WrittenTime>,
    queue: &Queue,
) -> Result<Post, String> {
    let fields = &queue.fields;
    let text = match (texts.first(), &picture) {
        (Some(text), _) => text.to_string(),
        (None, Some(_)) => String::new(),
        (None, None) => return Err(missing(object, "text", &fields.text)),
    };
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
        text,
        picture,
        shingles: OnceLock::new(),
    })
}

/// A digest of the media of a row that has no text. `None` if the row has no media, or seems to have a text that
/// cannot be read, since its picture must not go out without that text.
fn picture(object: &Object<'_>, queue: &Queue) -> Option<String> {
    let fields = &queue.fields;
    let is_blank = |value: &str| {
        value == "null" || json::scalar(value).is_some_and(|text| text.trim().is_empty())
    };
    let texts = Vec::from_iter(fields.text.iter().filter_map(|field| object.get(field)));
    let is_elsewhere = texts.is_empty()
        && object
            .members
            .iter()
            .any(|member| is_caption(member, queue));
    if is_elsewhere || !texts.into_iter().all(is_blank) {
        return None;
    }
    let media = fields
        .media
        .iter()
        .filter_map(|field| object.get(field))
        .filter(|value| json::is_set(value));
    // White space is left out, so that the digest outlasts a job that reformats the file.
    let media = String::from_iter(media.flat_map(str::split_whitespace));
    (!media.is_empty()).then(|| digest::short(&media))
}

/// Whether a field that `fields.text` does not name looks like the row's text.
fn is_caption(member: &json::Member<'_>, queue: &Queue) -> bool {
    let name = words::plain(&member.name);
    let mut known = queue.fields.planned_for.iter().chain(&queue.fields.media);
    if name.contains("alt") || known.any(|field| field.eq_ignore_ascii_case(&member.name)) {
        return false;
    }
    let is_named = [
        "text", "caption", "content", "body", "message", "tweet", "copy",
    ]
    .iter()
    .any(|word| name.ends_with(word));
    let word_count = json::scalar(member.value).map_or(0, |text| text.split_whitespace().count());
    word_count >= if is_named { 1 } else { 4 }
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
        let picture = if parts.is_empty() {
            picture(&object, queue)
        } else {
            None
        };
        let id = own_id
            .or_else(|| parts.first().map(|text| digest::short(text)))
            .or_else(|| picture.clone());
        if let Some(flagged) = flags::flagged(&object, id.as_deref().unwrap_or_default(), queue) {
            return Self::Flagged(Arc::new(flagged));
        }
        let Some(id) = id else {
            return Self::bad(source, missing(&object, "text", &queue.fields.text));
        };
        let read = label(&object, queue).and_then(|label| {
            post(&object, id.clone(), has_id, &parts, picture, label, queue)
                .map_err(|cause| (BadKind::Other, cause))
        });
        match read {
            Ok(post) => Self::Pending(Arc::new(post)),
            Err((fault, cause)) => Self::Bad(Arc::new(Bad { id, cause, fault })),
        }
    }
}
