//! JSON Lines, and JSON that holds the rows in an array or an object.

use super::{Converted, Extracted, Layout, with_defaults};
use crate::config::Queue;
use crate::sys::json::{self, Object};
use crate::sys::rows::{Unreadable, check_count, whole_json};
use crate::sys::text::LineCounter;

/// The lines that are neither blank nor comments.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let mut start = 0;
    let all = ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim());
    all.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn lines_of_file(text: &str) -> Result<Vec<&str>, Unreadable> {
    if text.trim_start().starts_with('[') && length(text).is_some() {
        return Err(wrong(
            "it is one JSON array, so its name must end in .json".into(),
        ));
    }
    let rows = Vec::from_iter(lines(text).take(crate::sys::limit::QUEUE_ROWS + 1));
    check_count(rows.len()).map(|()| rows)
}

/// The number of elements in a JSON array, counted without storing them.
fn length(array: &str) -> Option<usize> {
    serde_json::from_str::<Vec<serde::de::IgnoredAny>>(array)
        .ok()
        .map(|all| all.len())
}

fn wrong(cause: String) -> Unreadable {
    Unreadable { line: 1, cause }
}

/// The rows under `key`. In a list of strings, each string becomes a row with only `text_field`. In an object of
/// objects, each member becomes a row with the member's name in a field called `key`.
pub fn rows<'a>(
    text: &'a str,
    key: Option<&str>,
    text_field: &str,
) -> Result<Extracted<'a>, Unreadable> {
    if text.trim().is_empty() {
        return Ok(Extracted::InPlace(Layout::Array(None), Vec::new()));
    }
    let whole = whole_json(text)?;
    let holder = match key {
        Some(key) if !whole.starts_with('[') => Object::parse(whole)
            .map_err(wrong)?
            .get(key)
            .ok_or_else(|| wrong(format!("no `{key}` at the top level")))?,
        _ => whole,
    };
    check_count(length(holder).unwrap_or(0))?;
    let mut lines = LineCounter::new(text);
    let mut convert = |part, json| Converted {
        line: lines.at(json::span(text, part).start),
        file: None,
        json: Ok(json),
    };
    if let Ok(elements) = json::elements(holder) {
        if elements.is_empty() || !elements.iter().all(|element| element.starts_with('"')) {
            return Ok(Extracted::InPlace(
                Layout::Array(Some(json::span(text, holder).start + 1)),
                elements,
            ));
        }
        let row = |string| convert(string, format!("{{{}:{string}}}", json::quote(text_field)));
        return Ok(Extracted::Converted(
            Layout::Foreign,
            elements.into_iter().map(row).collect(),
        ));
    }
    let members = Object::parse(holder)
        .map(|object| object.members)
        .unwrap_or_default();
    if members.is_empty() || !members.iter().all(|member| member.value.starts_with('{')) {
        return Err(wrong(
            "the rows are not an array here; set `rows` to the key that holds them".into(),
        ));
    }
    let row = |member: json::Member<'a>| {
        convert(
            member.key,
            with_defaults(&[("key", &member.name)], member.value),
        )
    };
    Ok(Extracted::Converted(
        Layout::Foreign,
        members.into_iter().map(row).collect(),
    ))
}

/// The rows in JSON that was converted from YAML or TOML. If the file has only one list, `rows` need not name it.
pub(super) fn of_converted(text: &str, queue: &Queue) -> Result<Vec<Converted>, Unreadable> {
    let mut lists = Object::parse(text)
        .map(|top| top.members)
        .unwrap_or_default();
    lists.retain(|member| member.value.starts_with('['));
    let only = match &lists[..] {
        [list] => Some(&*list.name),
        _ => None,
    };
    if ["null", "{}"].contains(&text.trim()) {
        return Ok(Vec::new());
    }
    let mut lines = LineCounter::new(text);
    let row = |source: &str| Converted {
        line: lines.at(json::span(text, source).start),
        file: None,
        json: Ok(source.replace('\n', "")),
    };
    Ok(
        match rows(text, queue.rows.as_deref().or(only), &queue.fields.text[0])? {
            Extracted::InPlace(_, sources) => sources.into_iter().map(row).collect(),
            Extracted::Converted(_, rows) => rows,
        },
    )
}
