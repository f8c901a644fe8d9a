//! Text and tables for a terminal. Control characters in the input are escaped, so the terminal never interprets them.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use comfy_table::{Attribute, CellAlignment, Color, ColumnConstraint, ContentArrangement, presets};
use unicode_width::UnicodeWidthStr;

use crate::error::Error;
use crate::sys::text::visible;

/// What a piece of text means, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warn,
    Bad,
}

impl Tone {
    /// The text in this tone's colour.
    pub fn paint(self, text: impl Display) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default().bold(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        };
        format!("{style}{}{style:#}", visible(&text.to_string()))
    }
}

/// Lines for a terminal. Control characters are escaped as text is added.
#[derive(Debug, Default)]
pub struct Text(String);

impl Text {
    /// One line.
    pub fn of(line: impl Display) -> Self {
        Self::default().line(line)
    }

    /// Adds a line.
    pub fn line(self, line: impl Display) -> Self {
        self.tagged(Tone::Plain, "", line)
    }

    /// Adds a line for each item.
    pub fn lines<T: Display>(self, lines: impl IntoIterator<Item = T>) -> Self {
        lines.into_iter().fold(self, Self::line)
    }

    /// A line that starts with a coloured word.
    pub fn tagged(mut self, tone: impl Into<Tone>, tag: impl Display, rest: impl Display) -> Self {
        self.0
            .extend([&tone.into().paint(tag), &*visible(&rest.to_string()), "\n"]);
        self
    }

    /// Adds another text below this one.
    pub fn then(mut self, more: Self) -> Self {
        self.0 += &more.0;
        self
    }

    /// The text with its colour codes.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One cell of a table.
pub struct Cell {
    text: String,
    tone: Tone,
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self {
            text: visible(&text.to_string()).into_owned(),
            tone: Tone::Plain,
        }
    }
}

impl From<Cell> for comfy_table::Cell {
    fn from(Cell { text, tone }: Cell) -> Self {
        let cell = Self::new(text);
        match tone {
            Tone::Plain => cell,
            Tone::Strong => cell.add_attribute(Attribute::Bold),
            Tone::Good => cell.fg(Color::DarkGreen),
            Tone::Warn => cell.fg(Color::DarkYellow).add_attribute(Attribute::Bold),
            Tone::Bad => cell.fg(Color::DarkRed).add_attribute(Attribute::Bold),
        }
    }
}

impl Cell {
    /// A cell that shows `value` in the colour of its tone.
    pub fn toned(value: impl Into<Tone> + Display + Copy) -> Self {
        Self::from(value).tone(value.into())
    }

    /// Gives the cell a tone.
    pub fn tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    /// A cell that shows a dash if there is no value.
    pub fn maybe(value: Option<impl Display>) -> Self {
        value.map_or("-".into(), Self::from)
    }
}

/// The most rows in a table that wraps. A longer table is meant for a pager or a pipe, and is laid out by [`Columns`].
pub const MOST_WRAPPED_ROWS: usize = 500;

/// Lays out a long table, in parts if need be. Nothing wraps, and a column only ever grows.
pub struct Columns<const N: usize> {
    /// The heading row. `None` once it has been output, or if all the headings are empty.
    headings: Option<[Cell; N]>,
    is_right: [bool; N],
    widths: [usize; N],
}

impl<const N: usize> Columns<N> {
    /// The headings are as for [`table`].
    pub fn new(headings: [&str; N]) -> Self {
        Self {
            headings: heading_row(headings),
            is_right: headings.map(|heading| heading.starts_with('>')),
            widths: [0; N],
        }
    }

    /// Lays out the next rows. The first call also outputs the headings.
    pub fn lay_out(&mut self, mut rows: Vec<[Cell; N]>) -> Text {
        rows.splice(..0, self.headings.take());
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.text.width());
        }
        let mut lines = String::new();
        for row in rows {
            for (column, Cell { text, tone }) in row.into_iter().enumerate() {
                let room = self.widths[column] - text.width();
                let before = if self.is_right[column] { room } else { 0 };
                lines.extend(std::iter::repeat_n(' ', before));
                lines += &if tone == Tone::Plain {
                    text
                } else {
                    tone.paint(text)
                };
                lines.extend(std::iter::repeat_n(' ', room - before + 2));
            }
            lines.truncate(lines.trim_end_matches(' ').len());
            lines.push('\n');
        }
        Text(lines)
    }
}

fn heading_row<const N: usize>(headings: [&str; N]) -> Option<[Cell; N]> {
    let cell = |heading: &str| Cell::from(heading.trim_start_matches('>')).tone(Tone::Strong);
    headings
        .iter()
        .any(|heading| !heading.is_empty())
        .then(|| headings.map(cell))
}

/// Lays out rows in aligned columns. On a terminal the last column wraps. A heading that starts with `>` right-aligns
/// its column, and the heading row is omitted if all the headings are empty.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> Text {
    let rows = Vec::from_iter(rows);
    if rows.len() > MOST_WRAPPED_ROWS {
        return Columns::new(headings).lay_out(rows);
    }
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .style_text_only();
    if let Some(row) = heading_row(headings) {
        table.set_header(row);
    }
    table.add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        if column.index + 1 < N {
            column
                .set_padding((0, 2))
                .set_constraint(ColumnConstraint::ContentWidth);
        } else {
            column
                .set_padding((0, 0))
                .set_constraint(ColumnConstraint::LowerBoundary(comfy_table::Width::Fixed(
                    16,
                )));
        }
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Text(table.trim_fmt() + "\n")
}

/// An error with its details and its hint, after a coloured `tag`.
pub fn explain(tone: Tone, tag: &str, error: &Error) -> Text {
    let text = Text::default()
        .tagged(tone, tag, &error.message)
        .lines(error.details.iter().map(|line| format!("  {line}")));
    error
        .hint
        .iter()
        .fold(text, |text, hint| text.tagged(Tone::Strong, "hint: ", hint))
}
