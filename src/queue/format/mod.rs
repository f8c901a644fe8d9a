//! The formats that a queue can be kept in. Each gives its rows as JSON objects, so that
//! everything else reads one kind of row.

pub mod folder;
pub mod json;
pub mod marking;
pub mod object;
pub mod table;
mod toml;
pub mod yaml;

use std::collections::BTreeMap;

use crate::config::{Format, Queue};
use crate::sys::json::quote;
use crate::sys::rows::{Unreadable, whole_json};

/// A row that was converted to a JSON object from another representation, such as a CSV record or a folder's file.
#[derive(Debug, Clone)]
pub struct Converted {
    pub line: usize,
    /// The name of the row's file, if the queue is a folder.
    pub file: Option<String>,
    /// The row as a JSON object, or the reason why it could not be converted.
    pub json: Result<String, String>,
}

/// The rows of a file's text.
pub enum Extracted<'a> {
    /// Slices of the text, which can be rewritten in place.
    InPlace(Layout, Vec<&'a str>),
    Converted(Layout, Vec<Converted>),
}

/// How a queue's rows are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Lines,
    /// A JSON array, with the offset just after its `[`. The offset is `None` if the file is blank.
    Array(Option<usize>),
    /// A CSV or TSV table.
    Table,
    /// A YAML or TOML file, in which a row's fields can be set but rows cannot be added or removed.
    Tree,
    /// A folder with one file per row.
    Folder,
    /// Any other layout, such as a JSON list of strings. Such a file is never rewritten.
    Foreign,
}

/// Changes to a file's rows, to be made together.
#[derive(Debug, Default)]
pub struct Edits {
    /// The new source of each changed row, by row index. `None` removes the row.
    pub rows: BTreeMap<usize, Option<String>>,
    pub appended: Vec<String>,
}

/// Finds the rows in `text`, by the format that the queue's path names.
pub fn extract<'a>(text: &'a str, queue: &Queue) -> Result<Extracted<'a>, Unreadable> {
    let key = queue.rows.as_deref();
    Ok(match Format::of(&queue.path) {
        Format::JsonLines => Extracted::InPlace(Layout::Lines, json::lines_of_file(text)?),
        Format::Json => json::rows(text, key, &queue.fields.text[0])?,
        Format::Csv => Extracted::Converted(Layout::Table, table::rows(text, queue)?),
        Format::Yaml => Extracted::Converted(
            Layout::Tree,
            json::of_converted(&yaml::to_json(text)?, queue)?,
        ),
        Format::Toml => Extracted::Converted(
            Layout::Tree,
            json::of_converted(&toml::to_json(text, key)?, queue)?,
        ),
    })
}

/// A whole file of JSON, YAML or TOML, as JSON.
pub fn to_json(text: &str, path: &str) -> Result<String, Unreadable> {
    match Format::of(path) {
        Format::Yaml => yaml::to_json(text),
        Format::Toml => toml::to_json(text, None),
        Format::Json | Format::JsonLines | Format::Csv => whole_json(text).map(String::from),
    }
}

/// Prepends `members` to the JSON `object` as defaults. The object's own members come later, and so override them.
fn with_defaults(members: &[(&str, &str)], object: &str) -> String {
    let front: Vec<_> = members
        .iter()
        .map(|(name, text)| format!("{}:{}", quote(name), quote(text)))
        .collect();
    let rest = object.trim()[1..].trim_start();
    let comma = if rest == "}" || front.is_empty() {
        ""
    } else {
        ","
    };
    format!("{{{}{comma}{rest}", front.join(","))
}

/// A JSON writer that pads with newlines, so that each value keeps the line number that it had in the source file.
struct Aligned {
    json: String,
    line: usize,
}

impl Aligned {
    fn new() -> Self {
        Self {
            json: String::new(),
            line: 1,
        }
    }

    fn move_to(&mut self, line: usize) {
        self.json
            .extend(std::iter::repeat_n('\n', line.saturating_sub(self.line)));
        self.line = self.line.max(line);
    }
}
