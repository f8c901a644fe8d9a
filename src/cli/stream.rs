//! Answers that may be too long to hold in memory, printed as they are found.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use serde::Serialize;

use super::ui;
use crate::error::{Context, Result};
use crate::sys::terminal::{Cell, Columns, MOST_WRAPPED_ROWS, Text, table};

const BUFFER: usize = 64 << 10;

/// Says to stop once the reader has gone away, as `head` does.
fn flow(result: io::Result<()>) -> Result<ControlFlow<()>> {
    let is_open = result.is_ok();
    ui::written(result).map(|()| {
        if is_open {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })
}

/// A JSON array, perhaps inside an object. Nothing is printed before its first element or its end.
pub struct JsonArray {
    out: BufWriter<io::StdoutLock<'static>>,
    key: Option<&'static str>,
    is_begun: bool,
}

impl JsonArray {
    /// With a `key`, it is that member of an object that has no other.
    pub fn new(key: Option<&'static str>) -> Self {
        Self {
            out: BufWriter::with_capacity(BUFFER, io::stdout().lock()),
            key,
            is_begun: false,
        }
    }

    fn begin(&mut self) -> io::Result<()> {
        self.is_begun = true;
        self.key
            .map_or(Ok(()), |key| write!(self.out, "{{\"{key}\":"))?;
        self.out.write_all(b"[")
    }

    pub fn push(&mut self, element: &impl Serialize) -> Result<ControlFlow<()>> {
        let bytes = serde_json::to_vec(element).context(|| "cannot encode the result")?;
        let separated = if self.is_begun {
            self.out.write_all(b",")
        } else {
            self.begin()
        };
        flow(separated.and_then(|()| self.out.write_all(&bytes)))
    }

    pub fn finish(mut self) -> Result<()> {
        let begun = if self.is_begun { Ok(()) } else { self.begin() };
        let end = if self.key.is_some() { "]}" } else { "]" };
        ui::written(
            begun
                .and_then(|()| writeln!(self.out, "{end}"))
                .and_then(|()| self.out.flush()),
        )
    }
}

/// A table. A long one takes its columns' widths from the rows so far.
pub struct Table<const N: usize> {
    headings: [&'static str; N],
    waiting: Vec<[Cell; N]>,
    columns: Option<Columns<N>>,
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&'static str; N]) -> Self {
        Self {
            headings,
            waiting: Vec::new(),
            columns: None,
        }
    }

    pub fn push(&mut self, row: [Cell; N]) -> Result<ControlFlow<()>> {
        self.waiting.push(row);
        if self.waiting.len() <= MOST_WRAPPED_ROWS {
            return Ok(ControlFlow::Continue(()));
        }
        let columns = self
            .columns
            .get_or_insert_with(|| Columns::new(self.headings));
        print(&columns.lay_out(std::mem::take(&mut self.waiting)))
    }

    /// `if_empty` is printed in place of a table that has no rows.
    pub fn finish(self, if_empty: &str) -> Result<()> {
        let rest = match self.columns {
            Some(mut columns) => columns.lay_out(self.waiting),
            None if self.waiting.is_empty() => Text::of(if_empty),
            None => table(self.headings, self.waiting),
        };
        print(&rest).map(drop)
    }
}

fn print(text: &Text) -> Result<ControlFlow<()>> {
    flow(ui::print(text))
}
