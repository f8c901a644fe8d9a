//! Converts YAML to JSON one parser event at a time, so that the limits on nesting and alias expansion are enforced.

use foldhash::HashMap;
use saphyr_parser::{Event, Parser, ScalarStyle};

use super::Aligned;
use crate::sys::json::{elements, quote};
use crate::sys::limit::JSON_DEPTH;
use crate::sys::rows::{Unreadable, check_size};

/// A sequence or mapping that has been opened but not yet closed.
struct Open {
    is_mapping: bool,
    /// The offset of the collection's opening bracket in the JSON.
    start: usize,
    anchor: usize,
    /// The number of keys and values written to the collection so far.
    items: usize,
    /// Whether the most recent key was the merge key `<<`.
    is_merging: bool,
}

struct Writer {
    out: Aligned,
    open: Vec<Open>,
    anchors: HashMap<usize, String>,
    anchored_bytes: usize,
}

/// Converts `text` to JSON, keeping each value on its original line number. Several documents become an array.
pub fn to_json(text: &str) -> Result<String, Unreadable> {
    let documents = Open {
        is_mapping: false,
        start: 0,
        anchor: 0,
        items: 0,
        is_merging: false,
    };
    let mut writer = Writer {
        out: Aligned::new(),
        open: vec![documents],
        anchors: HashMap::default(),
        anchored_bytes: 0,
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| Unreadable {
            line: error.marker().line(),
            cause: format!("not valid YAML ({})", error.info()),
        })?;
        let line = span.start.line();
        writer
            .write(event, line)
            .map_err(|cause| Unreadable { line, cause })?;
        check_size(writer.out.json.len() + writer.anchored_bytes, line)?;
    }
    let json = writer.out.json;
    Ok(if writer.open[0].items > 1 {
        format!("[{json}]")
    } else {
        json
    })
}

impl Writer {
    fn write(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        let is_key = self
            .open
            .last()
            .is_some_and(|open| open.is_mapping && open.items % 2 == 0);
        match event {
            // A `---` at the end of a file begins a document that holds nothing.
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if self.open.len() == 1 && scalar(&text) == "null" => {}
            Event::Scalar(text, style, anchor, _) => {
                let is_plain = style == ScalarStyle::Plain;

                let start = self.begin(line);
                self.out.json += &if is_plain && !is_key {
                    scalar(&text)
                } else {
                    quote(&text)
                };
                self.end(start, anchor);
                if is_key && let Some(open) = self.open.last_mut() {
                    open.is_merging = is_plain && text == "<<";
                }
            }
            Event::Alias(_) | Event::SequenceStart(..) | Event::MappingStart(..) if is_key => {
                return Err("a key must be plain text".into());
            }
            Event::Alias(anchor) => {
                let start = self.begin(line);
                self.out.json += self
                    .anchors
                    .get(&anchor)
                    .ok_or("an alias refers to the value that holds it")?;
                self.end(start, 0);
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if self.open.len() > JSON_DEPTH {
                    return Err(format!(
                        "nested deeper than the limit of {JSON_DEPTH} levels"
                    ));
                }
                let is_mapping = matches!(event, Event::MappingStart(..));
                let start = self.begin(line);
                self.out.json.push(if is_mapping { '{' } else { '[' });
                self.open.push(Open {
                    is_mapping,
                    start,
                    anchor,
                    items: 0,
                    is_merging: false,
                });
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let open = self.open.pop().ok_or("not valid YAML")?;
                self.out.json.push(if open.is_mapping { '}' } else { ']' });
                self.end(open.start, open.anchor);
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the separator before a key or value, and returns the offset at which the key or value will start.
    fn begin(&mut self, line: usize) -> usize {
        if let Some(open) = self.open.last_mut() {
            let is_value = open.is_mapping && open.items % 2 == 1;
            if open.items > 0 {
                self.out.json.push(if is_value { ':' } else { ',' });
            }
            open.items += 1;
        }
        self.out.move_to(line);
        self.out.json.len()
    }

    /// Stores a finished value under its anchor, and merges the value into its parent if its key was `<<`.
    fn end(&mut self, start: usize, anchor: usize) {
        let json = &mut self.out.json;
        if anchor > 0 {
            self.anchored_bytes += json.len() - start;
            self.anchors.insert(anchor, json[start..].replace('\n', ""));
        }
        let Some(open) = self.open.last_mut().filter(|open| open.items % 2 == 0) else {
            return;
        };
        if std::mem::take(&mut open.is_merging) {
            // The JSON reader takes the last of duplicate keys, so merged members are inserted first. In a list of
            // merged mappings YAML lets the first win, so the list is inserted in reverse.
            let value = json[start..].replace('\n', "");
            let mappings = elements(&value).unwrap_or_else(|_| vec![&value]);
            let inner = mappings
                .iter()
                .rev()
                .filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'))
                .filter(|it| !it.is_empty());
            json.insert_str(
                open.start + 1,
                &String::from_iter(inner.flat_map(|members| [members, ","])),
            );
        }
    }
}

/// Converts an unquoted YAML scalar to JSON. A date is kept as a string.
pub(super) fn scalar(text: &str) -> String {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => "null".into(),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => text.to_lowercase(),
        _ if text.parse::<serde_json::Number>().is_ok() => text.into(),
        _ => quote(text),
    }
}
