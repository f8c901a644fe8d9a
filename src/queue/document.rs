//! A queue file: its text, and where each row lies in it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::value::RawValue;

use super::row::{self, Content, Post, Row};
use crate::config::Queue;
use crate::error::Error;
use crate::sys::json::{self, Object};
use crate::sys::text::NOT_UTF8;

/// A queue's file: its rows, and enough of its bytes to write it back unchanged.
#[derive(Debug, Clone)]
pub struct Document {
    pub(super) text: String,
    pub rows: Vec<Row>,
    pub(super) layout: Layout,
    encoding: &'static Encoding,
    has_bom: bool,
    /// Some bytes did not decode, so writing the text back would change them.
    pub(super) lossy: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Layout {
    Lines,
    /// With the offset just inside its `[`, unless the file is blank.
    Array(Option<usize>),
}

/// Why a whole file cannot be read.
#[derive(Debug, Clone)]
pub struct Unreadable {
    pub line: usize,
    pub cause: String,
}

impl Unreadable {
    /// The error to show, with the queue's path.
    pub fn error(&self, queue: &Queue) -> Error {
        Error::new(format!("{}:{}: {}", queue.path, self.line, self.cause))
    }
}

impl From<Error> for Unreadable {
    fn from(error: Error) -> Self {
        Self {
            line: 1,
            cause: error.message,
        }
    }
}

impl Default for Document {
    fn default() -> Self {
        Self {
            text: String::new(),
            rows: Vec::new(),
            layout: Layout::Lines,
            encoding: UTF_8,
            has_bom: false,
            lossy: false,
        }
    }
}

impl Document {
    /// Reads a queue's file. A bad row does not fail it; a file that has no rows to speak of does.
    pub fn parse(bytes: &[u8], queue: &Queue) -> Result<Self, Unreadable> {
        Self::parse_with(bytes, queue, |source| Content::parse(source, queue))
    }

    /// `read` gives a row's meaning, so that a caller with many versions of a file can remember it.
    pub(super) fn parse_with(
        bytes: &[u8],
        queue: &Queue,
        mut read: impl FnMut(&str) -> Content,
    ) -> Result<Self, Unreadable> {
        let (text, encoding, lossy) = UTF_8.decode(bytes);
        let (layout, sources) = if queue.is_array() {
            array(&text, queue)?
        } else {
            (Layout::Lines, lines(&text))
        };
        if !queue.is_array() && text.trim_start().starts_with('[') && json::elements(&text).is_ok()
        {
            return Err(Unreadable {
                line: 1,
                cause: "it is one JSON array, so its name must end in .json".into(),
            });
        }
        let (mut line, mut counted) = (1, 0);
        let row = |source: &str| {
            let span = json::span(&text, source);
            line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..span.start]).count();
            counted = span.start;
            let garbled = lossy && source.contains('\u{fffd}');
            let content = if garbled {
                Content::bad(source, NOT_UTF8.into())
            } else {
                read(source)
            };
            Row {
                line,
                span,
                content,
            }
        };
        let rows = sources.into_iter().map(row).collect();
        let has_bom = Encoding::for_bom(bytes).is_some();
        Ok(Self {
            text: Cow::into_owned(text),
            rows,
            layout,
            encoding,
            has_bom,
            lossy,
        })
    }

    /// `text` in this file's encoding.
    pub(super) fn encode(&self, text: &str) -> Vec<u8> {
        let text = [if self.has_bom { "\u{feff}" } else { "" }, text].concat();
        match self.encoding {
            encoding if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            encoding if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            _ => text.into_bytes(),
        }
    }

    /// The file as it is to be saved, in its own encoding.
    pub fn bytes(&self) -> Vec<u8> {
        self.encode(&self.text)
    }

    /// The text of the row at `index`, as the file has it.
    pub fn source(&self, index: usize) -> &str {
        &self.text[self.rows[index].span.clone()]
    }

    /// The pending rows with their indices, in file order.
    pub fn posts(&self) -> impl Iterator<Item = (usize, &Post)> {
        self.rows
            .iter()
            .enumerate()
            .filter_map(|(index, row)| Some((index, row.post()?)))
    }

    /// The rows that cannot be read, each with the cause.
    pub fn bad_rows(&self) -> impl Iterator<Item = (&Row, &str)> {
        self.rows
            .iter()
            .filter_map(|row| Some((row, row.bad()?.cause.as_str())))
    }
}

pub(super) fn lines(text: &str) -> Vec<&str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let mut start = 0;
    ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim())
        .filter(|line| !line.is_empty())
        .collect()
}

fn array<'a>(text: &'a str, queue: &Queue) -> Result<(Layout, Vec<&'a str>), Unreadable> {
    if text.trim().is_empty() {
        return Ok((Layout::Array(None), Vec::new()));
    }
    let whole = serde_json::from_str::<&RawValue>(text)
        .map(RawValue::get)
        .map_err(
            |error| match text.lines().position(row::is_conflict_marker) {
                Some(index) => Unreadable {
                    line: index + 1,
                    cause: row::CONFLICT.into(),
                },
                None => Unreadable {
                    line: error.line(),
                    cause: json::explain(&error),
                },
            },
        )?;
    let wrong = |cause: String| Unreadable { line: 1, cause };
    let array = match &queue.rows {
        Some(key) if !whole.starts_with('[') => Object::parse(whole)
            .map_err(wrong)?
            .get(key)
            .ok_or_else(|| wrong(format!("no `{key}` at the top level")))?,
        _ => whole,
    };
    let rows = json::elements(array).map_err(|_| {
        wrong("the rows are not an array here; set `rows` to the key that holds them".into())
    })?;
    Ok((Layout::Array(Some(json::span(text, array).start + 1)), rows))
}
