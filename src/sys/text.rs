//! Preparing users' text for display.

use std::borrow::Cow;
use std::fmt::Display;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Escapes the characters that would control a terminal or reorder a line.
pub fn visible(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    Cow::Owned(shown)
}

/// The start of `text` on one line, in at most `columns` terminal cells.
pub fn excerpt(text: &str, columns: usize) -> String {
    let line = clip(text, columns * 32)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let line = visible(&line);
    if line.width() <= columns {
        return line.into_owned();
    }
    let mut used = 0;
    let fits = |cluster: &&str| {
        used += cluster.width();
        used < columns
    };
    line.graphemes(true).take_while(fits).chain(["…"]).collect()
}

/// `text` in at most `bytes` bytes, with an ellipsis where it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()));
    Cow::Owned(format!("{}…", &text[..end]))
}

/// A number with its noun in the singular or plural: "1 row", "2 rows".
pub fn count(n: impl Display, noun: &str) -> String {
    let n = n.to_string();
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

/// The items, with `separator` between them.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// `word`, quoted for a command that the user may paste into a shell.
pub fn shell_word(word: &str) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(word)
        .map_or_else(|_| word.into(), Cow::into_owned)
}

/// A file's text, in the encoding that its byte-order mark names or else UTF-8. The error is the number of the first
/// line that cannot be decoded.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(first_garbled_line(&text)),
    }
}

/// The number of the first line in which decoding had to replace something.
pub fn first_garbled_line(text: &str) -> usize {
    line_at(text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0))
}

/// The error message for a file that cannot be decoded.
pub const NOT_UTF8: &str = "not UTF-8; save the file as UTF-8";

/// The number, from 1, of the line that holds byte `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// Converts mostly increasing offsets to line numbers, without counting from the start each time.
pub struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    /// A counter at the start of `text`.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
        }
    }

    /// The number, from 1, of the line that holds byte `offset`. The counter never moves back, so for an earlier offset
    /// it returns the furthest line reached so far.
    pub fn at(&mut self, offset: usize) -> usize {
        let passed = self
            .text
            .as_bytes()
            .get(self.offset..offset)
            .unwrap_or_default();
        self.line += memchr::memchr_iter(b'\n', passed).count();
        self.offset += passed.len();
        self.line
    }
}
