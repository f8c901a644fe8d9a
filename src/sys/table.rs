//! Reads CSV and TSV, as spreadsheets save them.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use super::rows::{CONFLICT, Unreadable, check_count, check_size, is_conflict_marker};
use crate::sys::json::quote;
use crate::sys::text::{LineCounter, join};

/// The number of rows at the top of a table that are searched for the header.
pub const HEADER_SEARCH_ROWS: usize = 20;
/// A sentinel line appended to the input. If it is not parsed as a record of its own, a quote was left open.
const END: &str = "\0";

/// A row below a table's header.
pub struct TableRow {
    pub line: usize,
    /// The row as a JSON object, or the reason why it could not be converted.
    pub json: Result<String, String>,
}

/// The delimiter, quoting and padding conventions of a table.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a quote at the start of a cell opens a quoted value. In many TSV files a quote is literal text.
    pub has_quoting: bool,
    /// Whether a space follows each delimiter, as in a hand-typed table. That space is not part of the cell's value.
    pub is_padded: bool,
}

impl Dialect {
    /// Detects whether a table uses quoting. CSV always does, and TSV does unless some cell starts with a quote but is
    /// not a well-formed quoted value.
    pub fn of(text: &str, delimiter: u8) -> Self {
        let quoted = Self {
            delimiter,
            has_quoting: true,
            is_padded: false,
        };
        let mut at = 0;
        while delimiter == b'\t' && at < text.len() {
            let end = quoted.end_of_cell(text, at);
            let is_enclosed = |rest: &str| {
                rest.strip_suffix('"')
                    .is_some_and(|inner| !inner.replace("\"\"", "").contains('"'))
            };
            if !text[at..end].strip_prefix('"').is_none_or(is_enclosed) {
                return Self {
                    has_quoting: false,
                    ..quoted
                };
            }
            at = end + 1;
        }
        quoted
    }

    /// The offset at which the cell that begins at `start` ends.
    pub fn end_of_cell(self, text: &str, start: usize) -> usize {
        let bytes = text.as_bytes();
        let mut at = start;
        // A doubled quote is handled as the end of one quoted section and the start of the next.
        while self.has_quoting && bytes.get(at) == Some(&b'"') {
            at = memchr::memchr(b'"', &bytes[at + 1..]).map_or(bytes.len(), |len| at + len + 2);
        }
        memchr::memchr3(self.delimiter, b'\r', b'\n', &bytes[at..])
            .map_or(bytes.len(), |len| at + len)
    }

    /// The raw cells of the record that begins at `start`, and the offset at which the record ends.
    pub fn cells(self, text: &str, mut start: usize) -> (Vec<String>, usize) {
        let mut cells = Vec::new();
        loop {
            let end = self.end_of_cell(text, start);
            cells.push(text[start..end].into());
            if text.as_bytes().get(end) != Some(&self.delimiter) {
                return (cells, end);
            }
            start = end + 1;
        }
    }
}

/// The rows of a table. The header is the first row that contains a name in `wanted`, or else the first row with more
/// than one filled cell. If the `wanted` names are all numbers, there is no header and columns are named by number.
pub fn rows(text: &str, wanted: &[String]) -> Result<Vec<TableRow>, Unreadable> {
    rows_with_blanks(text, wanted, |_| false)
}

/// As [`rows`], which leaves blank cells out. In the columns that `keeps_blank` picks by name, a blank or missing cell
/// is `null` instead.
pub fn rows_with_blanks(
    text: &str,
    wanted: &[String],
    keeps_blank: impl Fn(&str) -> bool,
) -> Result<Vec<TableRow>, Unreadable> {
    if let Some(index) = text
        .lines()
        .position(|line| line.starts_with("<<<<<<<") && is_conflict_marker(line))
    {
        return Err(Unreadable {
            line: index + 1,
            cause: CONFLICT.into(),
        });
    }
    let (dialect, start) = shape(text, wanted);
    let delimiter = dialect.delimiter;
    let is_numbered = is_numbered(wanted);
    let mut records = records(text, dialect).skip(start).peekable();
    let header = records.next_if(|record| !is_numbered && record != [END][..]);
    let name = |column: usize| match &header {
        Some(header) => header.get(column).map(|name| name.trim().to_owned()),
        None => Some((column + 1).to_string()),
    };
    let names = header.iter().flatten().map(str::trim).enumerate();
    let kept = Vec::from_iter(names.filter(|(_, name)| keeps_blank(name)));
    let mut rows = Vec::new();
    let mut size = 0;
    let mut lines = LineCounter::new(text);
    for record in records {
        if record == [END][..] {
            return Ok(rows);
        }
        let line = lines.at(start_of(&record, text));
        let cells = record
            .iter()
            .enumerate()
            .filter(|(_, cell)| !cell.trim().is_empty());
        let members = cells.map(|(column, cell)| {
            let value = if dialect.is_padded {
                cell.trim_start_matches(' ')
            } else {
                cell
            };
            if dialect.has_quoting && value.starts_with('"') && cell.starts_with(' ') {
                return Err("a space stands before an opening quote; take it out".into());
            }
            let name = name(column).ok_or_else(|| {
                format!(
                    "it has more cells than the header; put quotes around text that holds {:?}",
                    char::from(delimiter)
                )
            })?;
            Ok(format!(
                "{}:{}",
                quote(&name),
                quote(&value.replace("\r\n", "\n"))
            ))
        });
        let blanks = kept
            .iter()
            .filter(|(column, _)| {
                record
                    .get(*column)
                    .is_none_or(|cell| cell.trim().is_empty())
            })
            .map(|(_, name)| Ok(format!("{}:null", quote(name))));
        let json = members
            .chain(blanks)
            .collect::<Result<Vec<_>, String>>()
            .map(|members| format!("{{{}}}", join(members, ",")));
        size += json.as_ref().map_or(0, String::len);
        check_size(size, line)?;
        check_count(rows.len() + 1)?;
        rows.push(TableRow { line, json });
    }
    Err(Unreadable {
        line: rows.last().map_or(1, |row| row.line),
        cause: "a quote is never closed".into(),
    })
}

/// Detects a table's dialect, and the number of rows above its header.
pub fn shape(text: &str, wanted: &[String]) -> (Dialect, usize) {
    let is_wanted = |cell: &str| {
        wanted
            .iter()
            .any(|name| name.eq_ignore_ascii_case(cell.trim()))
    };
    let is_numbered = is_numbered(wanted);
    let starts = [b'\t', b';', b','].map(|delimiter| {
        let dialect = Dialect::of(text, delimiter);
        let head: Vec<_> = records(text, dialect).take(HEADER_SEARCH_ROWS).collect();
        let named = head
            .iter()
            .position(|record| !is_numbered && record.iter().any(is_wanted));
        let first_wide = head.iter().position(|record| filled(record) > 1);
        let start = named.or(first_wide).unwrap_or(0);
        let width = head.get(start).map_or(1, StringRecord::len);
        let regular = head
            .iter()
            .skip(start)
            .filter(|record| width > 1 && record.len() == width)
            .count();
        let is_padded = width > 1 && head[start].iter().skip(1).all(|cell| cell.starts_with(' '));
        (
            (named.is_some(), regular, width),
            Dialect {
                is_padded,
                ..dialect
            },
            start,
        )
    });
    let (_, dialect, start) = starts
        .into_iter()
        .max_by_key(|(fit, ..)| *fit)
        .expect("three were tried");

    (dialect, start)
}

/// Whether the table has no header, so that its columns go by number.
pub fn is_numbered(wanted: &[String]) -> bool {
    !wanted.is_empty() && wanted.iter().all(|name| name.parse::<usize>().is_ok())
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The records that are not empty, and then [`END`].
pub fn records(text: &str, dialect: Dialect) -> impl Iterator<Item = StringRecord> {
    let input = text.as_bytes().chain(&b"\n"[..]).chain(END.as_bytes());
    let reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(dialect.delimiter)
        .quoting(dialect.has_quoting)
        .from_reader(input);
    reader
        .into_records()
        .map_while(Result::ok)
        .filter(|record| filled(record) > 0)
}

/// The byte offset at which a record begins. The reader's own position is before any blank lines that it skipped.
pub fn start_of(record: &StringRecord, text: &str) -> usize {
    let offset = record
        .position()
        .map_or(0, |position| position.byte() as usize)
        .min(text.len());
    text.len() - text[offset..].trim_start_matches(['\r', '\n']).len()
}
