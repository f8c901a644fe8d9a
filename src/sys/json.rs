//! Parsing a JSON object into slices of its source text.
//!
//! `serde_json::Value` sorts keys and reformats numbers, so users' rows are never read through it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::limit::JSON_DEPTH;

/// One member of an object. `key` and `value` are slices of the object's source text.
#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub name: Cow<'a, str>,
    /// The key as written, quotes included.
    pub key: &'a str,
    pub value: &'a str,
}

/// A JSON object whose values are left as text, so that they can be written back unchanged.
#[derive(Debug)]
pub struct Object<'a> {
    pub members: Vec<Member<'a>>,
}

impl<'a> Object<'a> {
    /// Reads the text of one object.
    pub fn parse(source: &'a str) -> Result<Self, String> {
        match source.trim_start().chars().next() {
            Some('{') => {}
            Some('[') => return Err("an array, where one JSON object was expected".into()),
            _ => return Err("not a JSON object".into()),
        }
        check_depth(source)?;
        serde_json::from_str(source).map_err(|error| explain(&error))
    }

    /// The index of the member called `name`. The last duplicate wins, as in JavaScript. If no name matches exactly,
    /// the search ignores letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.members.iter().rposition(|member| member.name == name);
        exact.or_else(|| {
            self.members
                .iter()
                .rposition(|member| member.name.eq_ignore_ascii_case(name))
        })
    }

    /// The source of the value at a key or dotted path.
    pub fn get(&self, path: &str) -> Option<&'a str> {
        if let Some(index) = self.position(path) {
            return Some(self.members[index].value);
        }
        let (head, rest) = path.split_once('.')?;
        Object::parse(self.get(head)?).ok()?.get(rest)
    }

    /// The text of the scalar at `path`, unless it is null or blank.
    pub fn text(&self, path: &str) -> Option<Cow<'a, str>> {
        scalar(self.get(path)?).filter(|text| !text.trim().is_empty())
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    let name = scalar(key.get()).unwrap_or_default();
                    members.push(Member {
                        name,
                        key: key.get(),
                        value: value.get(),
                    });
                }
                Ok(Object { members })
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// A string's content, or a number or boolean as written.
pub fn scalar(value: &str) -> Option<Cow<'_, str>> {
    match value.as_bytes().first()? {
        b'{' | b'[' | b'n' => None,
        b'"' if value.contains('\\') => serde_json::from_str(value).ok().map(Cow::Owned),
        b'"' => Some(Cow::Borrowed(&value[1..value.len() - 1])),
        _ => Some(Cow::Borrowed(value)),
    }
}

/// Whether a value is anything but null, false, blank or empty.
pub fn is_set(value: &str) -> bool {
    match value.as_bytes().first() {
        Some(b'[') => elements(value).is_ok_and(|all| all.into_iter().any(is_set)),
        Some(b'{') => !value[1..value.len() - 1].trim().is_empty(),
        _ => scalar(value).is_some_and(|text| {
            let text = text.trim();
            !text.is_empty() && !text.eq_ignore_ascii_case("false")
        }),
    }
}

/// The text of each element of an array.
pub fn elements(array: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?
        .into_iter()
        .map(RawValue::get)
        .collect())
}

/// The text as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The byte range of `part` within `whole`. `part` must be a slice of `whole`.
pub fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// The parser's error message without its line number, since only the caller knows the line in the file.
pub fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let cause = cause.replace("trailing characters", "more follows the value");
    format!("not valid JSON ({cause} at column {})", error.column())
}

/// Enforces the nesting limit. serde_json skips raw values without recursion, so its own limit never applies to them.
fn check_depth(source: &str) -> Result<(), String> {
    if memchr::memchr2_iter(b'[', b'{', source.as_bytes())
        .nth(JSON_DEPTH)
        .is_none()
    {
        return Ok(());
    }
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut bytes = source.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > JSON_DEPTH {
            return Err(format!(
                "nested deeper than the limit of {JSON_DEPTH} levels"
            ));
        }
    }
    Ok(())
}
