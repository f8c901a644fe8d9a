//! Splits an older log into entries. The log may be one entry per line, a JSON array or a table.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Mapping;
use crate::error::{Context, Error, Result};
use crate::sys::json::{self, Object};
use crate::sys::rows::{Unreadable, whole_json};
use crate::sys::text::{self, LineCounter, NOT_UTF8};
use crate::sys::{limit, table};

/// The number of bytes at the start of a log that are examined to detect its format.
const HEAD: u64 = 64 << 10;

/// A callback for each entry. It receives the line number, and the entry's text or the reason it is unreadable.
pub type Visit<'a> = &'a mut dyn FnMut(u64, Result<&str, String>) -> io::Result<()>;

enum Form {
    Lines,
    /// A single JSON value: an array, or an object that contains an array.
    Document,
    /// A CSV or TSV table. The string is the name of its time column.
    Table(String),
}

/// Calls `visit` for each entry of a log. Entries of a JSON document or a table are passed as one-line JSON objects.
pub fn read(log: impl Read, mapping: &Mapping<'_>, visit: Visit<'_>) -> Result<()> {
    let cannot = || "cannot read it";
    let mut log = DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .utf8_passthru(true)
        .build(log);
    let mut head = Vec::new();
    log.by_ref()
        .take(HEAD)
        .read_to_end(&mut head)
        .context(cannot)?;
    let form = form_of(&String::from_utf8_lossy(&head), mapping);
    let log = Cursor::new(head).chain(log);
    if let Form::Lines = form {
        return lines(BufReader::new(log), visit).context(cannot);
    }
    let bytes = limit::IMPORTED_DOCUMENT.drain(log)?;
    let unreadable = |Unreadable { line, cause }| Error::new(format!("line {line}: {cause}"));
    let text = text::decode(&bytes).map_err(|line| {
        unreadable(Unreadable {
            line,
            cause: NOT_UTF8.into(),
        })
    })?;
    if let Form::Table(time) = form {
        let mut rows = table::rows(&text, &[time]).map_err(unreadable)?.into_iter();
        return rows
            .try_for_each(|row| visit(row.line as u64, row.json.as_deref().map_err(String::clone)))
            .context(cannot);
    }
    let whole = whole_json(&text).map_err(unreadable)?;
    let mut counter = LineCounter::new(&text);
    for entry in json::elements(only_list(whole).unwrap_or(whole)).unwrap_or_else(|_| vec![whole]) {
        let line = counter.at(json::span(&text, entry).start);
        visit(
            line as u64,
            Ok(&entry.lines().map(str::trim).collect::<String>()),
        )
        .context(cannot)?;
    }
    Ok(())
}

fn form_of(head: &str, mapping: &Mapping<'_>) -> Form {
    if mapping.pattern.is_some() {
        return Form::Lines;
    }
    let head = head.trim_start();
    let first = head.lines().next().unwrap_or_default().trim();
    let is_alone = first == head.trim_end();
    let is_array = head
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
        && (is_alone || json::elements(first).is_err());
    // A one-line object is a single entry, unless it only wraps a list, or starts a list and is longer than `HEAD`.
    let is_wrapper = is_alone
        && first.starts_with('{')
        && match Object::parse(first) {
            Ok(object) => {
                only_list(first).is_some()
                    && !object
                        .members
                        .iter()
                        .any(|member| mapping.is_time_field(&member.name))
            }
            Err(_) => {
                first.len() as u64 >= HEAD
                    && first
                        .split_once(':')
                        .is_some_and(|(_, value)| value.trim_start().starts_with('['))
            }
        };
    if is_array || is_wrapper || first == "{" {
        return Form::Document;
    }
    if head.lines().any(|line| line.trim_start().starts_with('{')) {
        return Form::Lines;
    }
    let mut cells = head
        .lines()
        .take(table::HEADER_SEARCH_ROWS)
        .flat_map(|line| line.split([',', ';', '\t']))
        .map(|cell| cell.trim_matches([' ', '"']));
    cells
        .find(|cell| mapping.is_time_field(cell))
        .map_or(Form::Lines, |time| Form::Table(time.into()))
}

/// The list of objects in a wrapper such as `{"deploys": […]}`. `None` unless there is exactly one such list.
fn only_list(object: &str) -> Option<&str> {
    let is_list = |value: &&str| {
        value
            .strip_prefix('[')
            .is_some_and(|rest| rest.trim_start().starts_with('{'))
    };
    let members = Object::parse(object).ok()?.members;
    let lists: Vec<_> = members
        .iter()
        .map(|member| member.value)
        .filter(is_list)
        .collect();
    <[_; 1]>::try_from(lists).ok().map(|[only]| only)
}

fn lines(mut log: impl BufRead, visit: Visit<'_>) -> io::Result<()> {
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        if log
            .by_ref()
            .take(limit::IMPORTED_LINE.bytes as u64 + 2)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        let whole = bytes.ends_with(b"\n");
        let size = if whole {
            bytes.trim_ascii_end().len()
        } else {
            bytes.len()
        };
        let text = match limit::IMPORTED_LINE.check(size as u64) {
            Ok(()) => str::from_utf8(&bytes)
                .map(str::trim)
                .map_err(|_| NOT_UTF8.to_owned()),
            Err(error) if whole => Err(error.message),
            Err(error) => skip_line(&mut log, line).map(|()| Err(error.message))?,
        };
        if text != Ok("") {
            visit(line, text)?;
        }
    }
    Ok(())
}

/// Passes over the rest of a line that is too long. One that may never end, as from a device, fails the import.
fn skip_line(log: &mut impl BufRead, line: u64) -> io::Result<()> {
    let most = limit::IMPORTED_DOCUMENT.bytes;
    if log.take(most as u64).skip_until(b'\n')? == most {
        return Err(io::Error::other(format!(
            "line {line} has no end in 64 MiB, and the limit is 1 MiB for an imported line"
        )));
    }
    Ok(())
}
