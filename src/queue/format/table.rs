//! A queue in CSV or TSV. Its cells and rows are edited in place, so that all other bytes are preserved.

use std::ops::Range;

use super::{Converted, Edits};
use crate::config::Queue;
use crate::error::{Error, Result};
use crate::sys::json::{self, Object};
use crate::sys::rows::Unreadable;
use crate::sys::table::{self, Dialect};

/// Formats `value` as a cell, quoted if the value needs quotes or if the cell `model` is quoted.
fn spell(dialect: Dialect, value: &str, model: &str) -> Result<String> {
    let breaks = value.contains([char::from(dialect.delimiter), '\r', '\n']);
    // In TSV, a quote inside a cell is safe, but a quote at the start would change how the file is parsed.
    let needs_quotes =
        breaks || value.starts_with('"') || dialect.delimiter != b'\t' && value.contains('"');
    match dialect.has_quoting {
        _ if value.starts_with('=') => Err(Error::new(
            "a spreadsheet would run a text that begins with \"=\" as a formula",
        )),
        false if breaks => Err(Error::new(
            "this file has no quoting, so a text in it cannot have a tab or a line break",
        )),
        true if needs_quotes || model.starts_with('"') => {
            Ok(format!("\"{}\"", value.replace('"', "\"\"")))
        }
        _ if dialect.is_padded && model.starts_with(' ') => Ok(format!(" {value}")),
        _ => Ok(value.into()),
    }
}

/// A table that is being changed.
struct Table {
    dialect: Dialect,
    /// The column names. `None` if the table has no header, so that columns are named by number.
    columns: Option<Vec<String>>,
}

impl Table {
    /// The index of the column for a field. If the header has no such column, the column is appended.
    fn column(&mut self, name: &str) -> Result<usize> {
        let Some(columns) = &mut self.columns else {
            return name
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))
                .ok_or_else(|| {
                    Error::new(format!(
                        "the table has no header, so it has no place for `{name}`"
                    ))
                });
        };
        let known = columns
            .iter()
            .rposition(|column| column == name)
            .or_else(|| {
                columns
                    .iter()
                    .rposition(|column| column.eq_ignore_ascii_case(name))
            });
        Ok(known.unwrap_or_else(|| {
            columns.push(name.into());
            columns.len() - 1
        }))
    }

    /// Updates a record's `cells` wherever the row's `new` JSON differs from its `old` JSON, and returns the record's
    /// text. Changed cells copy the quoting of the cells in `model`.
    fn rewrite(
        &mut self,
        mut cells: Vec<String>,
        model: &[String],
        [old, new]: [&str; 2],
    ) -> Result<String> {
        let old = Object::parse(old)?;
        let new = Object::parse(new)?;
        for name in old
            .members
            .iter()
            .chain(&new.members)
            .map(|member| &*member.name)
        {
            let before = cell_text(old.get(name))?;
            let mut after = cell_text(new.get(name))?;
            if before == "FALSE" && after == "true" {
                after = "TRUE".into();
            }
            if before != after {
                let column = self.column(name)?;
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = spell(
                    self.dialect,
                    &after,
                    model
                        .get(column)
                        .map_or(if column > 0 { " " } else { "" }, String::as_str),
                )?;
            }
        }
        Ok(cells.join(&char::from(self.dialect.delimiter).to_string()))
    }
}

fn cell_text(value: Option<&str>) -> Result<String> {
    let value = value.unwrap_or("null");
    match json::elements(value).as_deref() {
        Ok([] | [_]) | Err(_) if !value.starts_with('{') => {
            let only = json::elements(value).map_or(Some(value), |all| all.first().copied());
            Ok(only.and_then(json::scalar).unwrap_or_default().into())
        }
        _ => Err(Error::new("a cell of a table holds only one value")),
    }
}

/// Applies `edits` to the table `text`. `source` returns a row as JSON, and `wanted` holds the names of the text field.
pub fn edit<'a>(
    text: &str,
    wanted: &[String],
    source: impl Fn(usize) -> &'a str,
    edits: &Edits,
    line_end: &str,
) -> Result<String> {
    let (dialect, skipped) = table::shape(text, wanted);
    let mut records = table::records(text, dialect)
        .skip(skipped)
        .filter(|record| table::start_of(record, text) < text.len());
    let header = (!table::is_numbered(wanted)).then(|| records.next());
    let starts = Vec::from_iter(records.map(|record| table::start_of(&record, text)));
    let columns = header
        .as_ref()
        .map(|header| Vec::from_iter(header.iter().flatten().map(|name| name.trim().to_owned())));
    let width = columns.as_ref().map_or(0, Vec::len);
    let mut table = Table { dialect, columns };

    let mut splices: Vec<(Range<usize>, String)> = Vec::new();
    for (index, new) in &edits.rows {
        let start = starts[*index];
        let (cells, end) = dialect.cells(text, start);
        let next = end
            + ["\r\n", "\n", "\r"]
                .into_iter()
                .find(|it| text[end..].starts_with(it))
                .map_or(0, str::len);
        splices.push(match new {
            Some(new) => (
                start..end,
                table.rewrite(cells.clone(), &cells, [source(*index), new])?,
            ),
            None => (start..next, String::new()),
        });
    }
    let model = starts
        .last()
        .map(|start| dialect.cells(text, *start).0)
        .unwrap_or_default();
    let added = edits.appended.iter().map(|new| {
        table.rewrite(
            vec![String::new(); width.max(model.len())],
            &model,
            ["{}", new],
        )
    });
    let added = added.collect::<Result<Vec<_>>>()?;

    if let Some(new) = table
        .columns
        .as_ref()
        .map(|columns| &columns[width..])
        .filter(|new| !new.is_empty())
    {
        let end = header
            .flatten()
            .map(|header| dialect.cells(text, table::start_of(&header, text)).1);
        let names = new
            .iter()
            .map(|name| spell(dialect, name, " "))
            .collect::<Result<Vec<_>>>()?;
        let names = end
            .map(|_| String::new())
            .into_iter()
            .chain(names)
            .collect::<Vec<_>>()
            .join(&char::from(dialect.delimiter).to_string());
        splices.insert(0, (end.unwrap_or(0)..end.unwrap_or(0), names));
    }
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for (range, with) in splices {
        result.extend([&text[copied..range.start], &with]);
        copied = range.end;
    }
    result += &text[copied..];
    for row in added {
        let is_open = !result.is_empty() && !result.ends_with(['\r', '\n']);
        result.extend([if is_open { line_end } else { "" }, &row, line_end]);
    }
    Ok(result)
}

/// The rows of the table `text`. A blank cell is an absent field, except where it says that the row is not approved.
pub(super) fn rows(text: &str, queue: &Queue) -> Result<Vec<Converted>, Unreadable> {
    let is_approval = |name: &str| queue.needs_approval_in(name);
    let rows = table::rows_with_blanks(text, &queue.fields.text, is_approval)?.into_iter();
    Ok(rows
        .map(|row| Converted {
            line: row.line,
            file: None,
            json: row.json,
        })
        .collect())
}
