//! Edits the members of one JSON object in place, so that all other bytes are preserved.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::sys::json::{self, Object};

/// Returns `source` with the JSON `value` set at a key or dotted path.
pub fn set(source: &str, path: &str, value: &str) -> Result<String> {
    let object = parse(source)?;
    if let Some(old) = object.get(path) {
        return Ok(splice(source, json::span(source, old), value));
    }
    if let Some((head, rest)) = path.split_once('.') {
        let inner = object
            .get(head)
            .filter(|inner| *inner != "null")
            .unwrap_or("{}");
        let inner = set(inner, rest, value)
            .map_err(|error| error.within(format!("cannot set `{path}`")))?;
        return set(source, head, &inner);
    }
    let style = Style::of(source, &object);
    let (end, comma) = object.members.last().map_or((1, ""), |last| {
        (json::span(source, last.value).end, &style.comma)
    });
    Ok(splice(
        source,
        end..end,
        &[comma, &json::quote(path), style.colon, value].concat(),
    ))
}

/// `source` without the member at a key or dotted path.
pub fn remove(source: &str, path: &str) -> Result<String> {
    let object = parse(source)?;
    let Some(index) = object.position(path) else {
        let Some((head, rest)) = path.split_once('.') else {
            return Ok(source.into());
        };
        if object.get(path).is_none() {
            return Ok(source.into());
        }
        return set(
            source,
            head,
            &remove(object.get(head).unwrap_or_default(), rest)?,
        );
    };
    let start = |index: usize| json::span(source, object.members[index].key).start;
    let end = |index: usize| json::span(source, object.members[index].value).end;
    let range = match index {
        0 if object.members.len() == 1 => start(0)..end(0),
        0 => start(0)..start(1),
        _ => end(index - 1)..end(index),
    };
    // The removal is repeated, in case the object has duplicate keys.
    remove(&splice(source, range, ""), path)
}

/// Reformats `object` with the same white space as the object `model`.
pub fn styled(object: &str, model: Option<&str>) -> Result<String> {
    let style = model
        .and_then(|model| Some(Style::of(model, &Object::parse(model).ok()?)))
        .unwrap_or_default();
    let one_line = |value: &str| value.lines().map(str::trim).collect::<String>();
    let members = parse(object)?
        .members
        .into_iter()
        .map(|member| [member.key, style.colon, &one_line(member.value)].concat());
    Ok(format!(
        "{{{}{}{}}}",
        style.lead,
        members.collect::<Vec<_>>().join(&style.comma),
        style.trail
    ))
}

/// The white space that a JSON object has around its keys and values.
struct Style<'a> {
    lead: &'a str,
    colon: &'a str,
    comma: String,
    trail: &'a str,
}

impl Default for Style<'_> {
    fn default() -> Self {
        Self {
            lead: "",
            colon: ":",
            comma: ",".into(),
            trail: "",
        }
    }
}

impl<'a> Style<'a> {
    fn of(source: &'a str, object: &Object<'a>) -> Self {
        let between =
            |left, right| &source[json::span(source, left).end..json::span(source, right).start];
        let (Some(first), Some(last)) = (object.members.first(), object.members.last()) else {
            return Self::default();
        };
        let lead = &source[1..json::span(source, first.key).start];
        Self {
            lead,
            colon: between(first.key, first.value),
            comma: object.members.get(1).map_or(format!(",{lead}"), |second| {
                between(first.value, second.key).into()
            }),
            trail: &source[json::span(source, last.value).end..source.len() - 1],
        }
    }
}

fn parse(source: &str) -> Result<Object<'_>> {
    Object::parse(source).map_err(Error::new)
}

fn splice(source: &str, range: Range<usize>, with: &str) -> String {
    [&source[..range.start], with, &source[range.end..]].concat()
}
