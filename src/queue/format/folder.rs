//! A queue kept as a folder with one file per post. A file is Markdown or plain text with optional front matter, or a
//! single JSON, YAML or TOML object.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

use super::marking::{self, RowAt};
use super::{Converted, to_json, with_defaults};
use crate::config::{Format, Queue};
use crate::sys::json::Object;
use crate::sys::text::{NOT_UTF8, decode};
use crate::time::{self, UTC};

const PROSE: [&str; 7] = ["md", "markdown", "mdx", "mdown", "mkd", "txt", "text"];
/// Unsupported extensions. Such a file was probably meant as a post, so it is reported as unreadable, not ignored.
const UNREAD: [&str; 10] = [
    "html", "htm", "rst", "adoc", "org", "rtf", "docx", "odt", "csv", "jsonl",
];
const DATA: [&str; 4] = ["json", "yml", "yaml", "toml"];

/// Whether a file with this name is a post. Images, a README and names that start with `.` or `_` are not posts.
pub fn is_post(name: &str) -> bool {
    let name = name.to_lowercase();
    name.rsplit_once('.').is_some_and(|(stem, ending)| {
        (PROSE.contains(&ending) || DATA.contains(&ending) || UNREAD.contains(&ending))
            && !name.starts_with(['.', '_'])
            && stem != "readme"
    })
}

/// Converts one file to a row. The id defaults to the file name without its extension. The row also gets a `file` field
/// and, if the name begins with a date, a `fileDate` field.
pub fn row(name: &str, bytes: &[u8], queue: &Queue) -> Converted {
    // macOS stores file names in decomposed Unicode and git composes them, so names are normalised to NFC.
    let composed: String = name.nfc().collect();
    let (stem, ending) = composed.rsplit_once('.').unwrap_or((&composed, ""));
    let convert = || {
        if UNREAD.contains(&&*ending.to_lowercase()) {
            return Err(format!(
                "a .{ending} file is not read as a post; convert it, or begin its name with `_`"
            ));
        }
        let text = decode(bytes).map_err(|_| NOT_UTF8)?.replace("\r\n", "\n");
        let (fields, body) = if PROSE.contains(&&*ending.to_lowercase()) {
            split(&text)?
        } else {
            (
                to_json(&text, name).map_err(|unreadable| unreadable.cause)?,
                "",
            )
        };
        let fields = if fields.trim().is_empty() {
            "{}"
        } else {
            &fields
        };
        Object::parse(fields)?;
        let mut defaults = vec![(queue.fields.id.as_str(), stem), ("file", &*composed)];
        defaults.extend(
            stem.get(..10)
                .filter(|date| time::parse(date, UTC).is_ok())
                .map(|date| ("fileDate", date)),
        );
        defaults.extend(
            Some((queue.fields.text[0].as_str(), body.trim())).filter(|(_, body)| !body.is_empty()),
        );
        Ok(with_defaults(&defaults, &fields.replace('\n', "")))
    };
    Converted {
        line: 1,
        file: Some(name.into()),
        json: convert(),
    }
}

/// Returns the `text` of the file `name` with `field` set to `value`. `None` if the file cannot hold the field.
pub fn set(name: &str, text: &str, field: &str, value: &serde_json::Value) -> Option<String> {
    let ending = name.rsplit('.').next()?.to_lowercase();
    let (format, fields) = match front_matter(text).ok()? {
        _ if !PROSE.contains(&&*ending) => (Format::of(name), 0..text.len()),
        Some((format, fields, _)) => (format, fields),
        None if ending.starts_with('m') => {
            let fence = if text.contains("\r\n") {
                "---\r\n"
            } else {
                "---\n"
            };
            return set(name, &[fence, fence, text].concat(), field, value);
        }
        None => return None,
    };
    let before = &text[..fields.start];
    let old = &text[fields.clone()];
    let after = &text[fields.end..];
    let new = match format {
        Format::Json => old.replacen(
            old.trim(),
            &super::object::set(old.trim(), field, &value.to_string()).ok()?,
            1,
        ),
        _ => marking::set(old, format, RowAt::Whole, field, value)?,
    };
    Some([before, &new, after].concat())
}

/// The front matter's format and byte range, and the offset at which the body begins.
fn front_matter(text: &str) -> Result<Option<(Format, Range<usize>, usize)>, String> {
    let mut lines = text.trim_start().split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    let (format, ends) = match first.trim_end() {
        "---" => (Format::Yaml, ["---", "..."]),
        "+++" => (Format::Toml, ["+++"; 2]),
        _ => return Ok(None),
    };
    let last = lines
        .find(|line| ends.contains(&line.trim_end()))
        .ok_or("its front matter is never closed")?;
    let [first, last] = [first, last].map(|line| crate::sys::json::span(text, line));
    Ok(Some((format, first.end..last.start, last.end)))
}

/// The front matter as JSON, and the text after it.
fn split(text: &str) -> Result<(String, &str), String> {
    let Some((format, fields, body)) = front_matter(text)? else {
        return Ok((String::new(), text));
    };
    let fields = to_json(
        &text[fields],
        if format == Format::Toml {
            ".toml"
        } else {
            ".yaml"
        },
    )
    .map_err(|unreadable| unreadable.cause)?;
    Ok((fields, &text[body..]))
}
