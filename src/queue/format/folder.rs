//! A folder with a file for each post: Markdown or text, perhaps with front matter, or one object.

use super::{Converted, to_json, with_defaults};
use crate::config::Queue;
use crate::sys::json::Object;
use crate::sys::text::{NOT_UTF8, decode};
use crate::time::{self, UTC};

const PROSE: [&str; 3] = ["md", "markdown", "txt"];
const DATA: [&str; 4] = ["json", "yml", "yaml", "toml"];

/// Whether a file of this name holds a post. Images, dotfiles and a README lie beside the posts.
pub fn is_post(name: &str) -> bool {
    let name = name.to_lowercase();
    name.rsplit_once('.').is_some_and(|(stem, ending)| {
        (PROSE.contains(&ending) || DATA.contains(&ending))
            && !name.starts_with(['.', '_'])
            && stem != "readme"
    })
}

/// The row that one file is. Unless it says otherwise, its id is its name without the ending. It
/// also has `file` and, if its name begins with a date, `fileDate`.
pub fn row(name: &str, bytes: &[u8], queue: &Queue) -> Converted {
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let convert = || {
        let text = decode(bytes).map_err(|_| NOT_UTF8)?.replace("\r\n", "\n");
        let (fields, body) = match PROSE.contains(&&*ending.to_lowercase()) {
            true => split(&text)?,
            false => (
                to_json(&text, name).map_err(|unreadable| unreadable.cause)?,
                "",
            ),
        };
        let fields = if fields.trim().is_empty() {
            "{}"
        } else {
            &fields
        };
        Object::parse(fields)?;
        let mut defaults = vec![(queue.fields.id.as_str(), stem), ("file", name)];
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

/// The front matter as JSON, and the text after it.
fn split(text: &str) -> Result<(String, &str), String> {
    let mut lines = text.trim_start().split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    let path = match first.trim_end() {
        "---" => ".yaml",
        "+++" => ".toml",
        _ => return Ok((String::new(), text)),
    };
    let last = lines
        .find(|line| line.trim_end() == first.trim_end())
        .ok_or("its front matter is never closed")?;
    let [first, last] = [first, last].map(|line| crate::sys::json::span(text, line));
    let fields =
        to_json(&text[first.end..last.start], path).map_err(|unreadable| unreadable.cause)?;
    Ok((fields, &text[last.end..]))
}
