//! CSV and TSV, as spreadsheets save them.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use super::table::Dialect;
use super::{Converted, check_count, check_size};
use crate::queue::Unreadable;
use crate::queue::file::row::{CONFLICT, is_conflict_marker};
use crate::sys::json::quote;
use crate::sys::text::{LineCounter, join};

/// The number of rows at the top of a table that are searched for the header.
pub const HEADER_SEARCH_ROWS: usize = 20;
/// A sentinel line appended to the input. If it is not parsed as a record of its own, a quote was left open.
const END: &str = "\0";

/// The rows of a table. The header is the first row that contains a name in `wanted`, or else the first row with more
/// than one filled cell. If the `wanted` names are all numbers, there is no header and columns are named by number.
pub fn rows(text: &str, wanted: &[String]) -> Result<Vec<Converted>, Unreadable> {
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
    let (delimiter, is_numbered) = (dialect.delimiter, is_numbered(wanted));
    let mut records = records(text, dialect).skip(start).peekable();
    let header = records.next_if(|record| !is_numbered && record != [END][..]);
    let name = |column: usize| match &header {
        Some(header) => header.get(column).map(|name| name.trim().to_owned()),
        None => Some((column + 1).to_string()),
    };
    let (mut rows, mut size, mut lines) = (Vec::new(), 0, LineCounter::new(text));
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
        let json = members
            .collect::<Result<Vec<_>, String>>()
            .map(|members| format!("{{{}}}", join(members, ",")));
        size += json.as_ref().map_or(0, String::len);
        check_size(size, line)?;
        check_count(rows.len() + 1)?;
        rows.push(Converted {
            line,
            file: None,
            json,
        });
    }
    Err(Unreadable {
        line: rows.last().map_or(1, |row| row.line),
        cause: "a quote is never closed".into(),
    })
}

/// Detects a table's dialect, and the number of rows above its header.
pub(super) fn shape(text: &str, wanted: &[String]) -> (Dialect, usize) {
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
pub(super) fn is_numbered(wanted: &[String]) -> bool {
    !wanted.is_empty() && wanted.iter().all(|name| name.parse::<usize>().is_ok())
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The records that are not empty, and then [`END`].
pub(super) fn records(text: &str, dialect: Dialect) -> impl Iterator<Item = StringRecord> {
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
pub(super) fn start_of(record: &StringRecord, text: &str) -> usize {
    let offset = record
        .position()
        .map_or(0, |position| position.byte() as usize)
        .min(text.len());
    text.len() - text[offset..].trim_start_matches(['\r', '\n']).len()
}
