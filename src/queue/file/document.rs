//! A queue's rows, and where each lies in its file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use foldhash::HashMap;

use crate::config::Queue;
use crate::error::{Error, Refusal};
use crate::git::filters;
use crate::queue::file::row::{Content, Post, Row};
use crate::queue::file::sent_list::SentIds;
use crate::queue::format::{self, Converted, Extracted, Layout};
use crate::sys::json;
use crate::sys::rows::Unreadable;
use crate::sys::text::{LineCounter, NOT_UTF8, first_garbled_line};

/// The maximum number of distinct unreadable rows that are cached while a file is parsed.
const MOST_SHARED: usize = 1 << 14;

/// A queue's rows, and enough of the file's bytes to write it back unchanged.
#[derive(Debug, Clone)]
pub struct Document {
    /// The JSON text that the rows' spans point into.
    pub(in crate::queue) text: String,
    /// The file's original text, if the rows were converted from it to JSON.
    pub(in crate::queue) original: Option<String>,
    pub rows: Vec<Row>,
    /// In a folder, the name of each row's file.
    files: Vec<String>,
    pub(in crate::queue) layout: Layout,
    encoding: &'static Encoding,
    has_bom: bool,
    /// Whether some bytes failed to decode, in which case writing the text back would change them.
    pub(in crate::queue) lossy: bool,
}

impl Unreadable {
    /// The error to show, with the queue's path.
    pub fn error(&self, queue: &Queue) -> Error {
        Error::new(format!("{}:{}: {}", queue.path, self.line, self.cause))
    }
}

impl Default for Document {
    fn default() -> Self {
        Self {
            text: String::new(),
            original: None,
            rows: Vec::new(),
            files: Vec::new(),
            layout: Layout::Lines,
            encoding: UTF_8,
            has_bom: false,
            lossy: false,
        }
    }
}

impl Document {
    /// Parses a queue's file. An unreadable row is not an error, but a file that cannot be split into rows is.
    pub fn parse(bytes: &[u8], queue: &Queue) -> Result<Self, Unreadable> {
        Self::parse_with(bytes, queue, |source| Content::parse(source, queue))
    }

    /// As [`Self::parse`], with `read` parsing each row, so that a caller can cache rows across many
    /// versions of a file.
    pub(in crate::queue) fn parse_with(
        bytes: &[u8],
        queue: &Queue,
        mut read: impl FnMut(&str) -> Content,
    ) -> Result<Self, Unreadable> {
        if let Some(cause) = filters::unfiltered(bytes) {
            return Err(Unreadable {
                line: 1,
                cause: cause.into(),
            });
        }
        let (text, encoding, lossy) = UTF_8.decode(bytes);
        // Identical unreadable rows share one error, because the error takes far more memory than a row such as `{}`.
        let mut bad = HashMap::<Box<str>, Content>::default();
        let mut read = |source: &str| {
            if let Some(content) = bad.get(source) {
                return content.clone();
            }
            let content = if lossy && source.contains(char::REPLACEMENT_CHARACTER) {
                Content::bad(source, NOT_UTF8.into())
            } else {
                read(source)
            };
            if let Content::Bad(_) = content {
                if bad.len() == MOST_SHARED {
                    bad.clear();
                }
                bad.insert(source.into(), content.clone());
            }
            content
        };
        let (layout, sources) = match format::extract(&text, queue)? {
            Extracted::InPlace(layout, sources) => (layout, sources),
            Extracted::Converted(layout, rows) => {
                let rows = Self::converted(rows, read);
                let has_bom = Encoding::for_bom(bytes).is_some();
                return Ok(Self {
                    original: Some(text.into_owned()),
                    layout,
                    encoding,
                    has_bom,
                    lossy,
                    ..rows
                });
            }
        };
        let mut lines = LineCounter::new(&text);
        let row = |source: &str| {
            let span = json::span(&text, source);
            Row {
                line: lines.at(span.start),
                span,
                content: read(source),
            }
        };
        let rows = sources.into_iter().map(row).collect();
        let has_bom = Encoding::for_bom(bytes).is_some();
        Ok(Self {
            text: Cow::into_owned(text),
            original: None,
            rows,
            files: Vec::new(),
            layout,
            encoding,
            has_bom,
            lossy,
        })
    }

    /// A document of already parsed rows, without any source text.
    pub fn of(contents: impl Iterator<Item = Content>) -> Self {
        let rows = contents
            .zip(1..)
            .map(|(content, line)| Row {
                line,
                span: 0..0,
                content,
            })
            .collect();
        Self {
            rows,
            layout: Layout::Foreign,
            ..Self::default()
        }
    }

    /// A document of rows that were converted to JSON. Its layout is `Folder`, which the caller overrides for a file.
    pub(in crate::queue) fn converted(
        rows: impl IntoIterator<Item = Converted>,
        mut read: impl FnMut(&str) -> Content,
    ) -> Self {
        let mut document = Self {
            layout: Layout::Folder,
            ..Self::default()
        };
        for Converted { line, file, json } in rows {
            let start = document.text.len();
            let content = match json {
                Ok(source) => {
                    document.text += &source;
                    read(&source)
                }
                Err(cause) => Content::bad(&format!("{file:?}{line}"), cause),
            };
            document.rows.push(Row {
                line,
                span: start..document.text.len(),
                content,
            });
            document.files.extend(file);
        }
        document
    }

    /// Flags the rows that the bot's own list says it has sent.
    pub(in crate::queue) fn without(mut self, sent: &SentIds) -> Self {
        for (index, row) in self.rows.iter_mut().enumerate() {
            if let Some(post) = row
                .post()
                .filter(|post| sent.lists(post, self.files.get(index).map(String::as_str)))
            {
                row.content = Content::flagged(&post.id, true);
            }
        }
        self
    }

    /// The reason why kittyclaw cannot remove or mark this queue's sent rows, if there is one. In such a queue, only
    /// the receipts record what kittyclaw has sent.
    pub fn why_read_only(&self, queue: &Queue) -> Option<&'static str> {
        match self.layout {
            _ if queue.sent.is_some() => Some("the bot keeps its own list of what it has sent"),
            Layout::Lines | Layout::Array(_) | Layout::Table => None,
            Layout::Tree if queue.mark.is_empty() => {
                Some("in YAML and TOML a row can only be given a `mark`")
            }
            Layout::Folder if queue.mark.is_empty() && queue.move_to.is_none() => {
                Some("a folder's file can only be given a `mark`, or be moved by `move_to`")
            }
            Layout::Tree | Layout::Folder => None,
            Layout::Foreign => Some("its rows are not a list of objects"),
        }
    }

    /// The reason why the planner cannot add, remove or relabel this queue's rows, if there is one.
    pub fn why_unplannable(&self, queue: &Queue) -> Option<&'static str> {
        match self.layout {
            Layout::Tree | Layout::Folder => {
                Some("rows are planned only in JSON Lines, a JSON array, CSV and TSV")
            }
            _ => self.why_read_only(queue),
        }
    }

    /// As [`Self::why_unplannable`], and also if a new label could not be written. Every planning command needs that.
    pub fn why_not_relabelled(&self, queue: &Queue) -> Option<&'static str> {
        match self.why_unplannable(queue) {
            None if queue.fields.planned_for.len() > 1 => {
                Some("its label is made of several fields")
            }
            why => why,
        }
    }

    /// Refuses a file in which some bytes did not decode, since writing it back would change them.
    pub fn require_exact(&self, queue: &Queue) -> Result<(), Error> {
        let message = || {
            format!(
                "{} cannot be rewritten: line {} is {NOT_UTF8}",
                queue.path,
                first_garbled_line(self.file_text())
            )
        };
        if self.lossy {
            Err(Error::refused(Refusal::ReadOnly, message()))
        } else {
            Ok(())
        }
    }

    /// The document as it reads under `queue`, which has one network's length limit. A row that fits every network fits
    /// that one, so only the rows that are too long are read again.
    pub fn read_as(&self, queue: &Queue) -> Cow<'_, Self> {
        let mut document = Cow::Borrowed(self);
        for (index, _) in self.posts().filter(|(_, post)| post.excess.is_some()) {
            document.to_mut().rows[index].content = Content::parse(self.source(index), queue);
        }
        document
    }

    /// The text of the file.
    pub(in crate::queue) fn file_text(&self) -> &str {
        self.original.as_deref().unwrap_or(&self.text)
    }

    /// `text` in this file's encoding.
    pub(in crate::queue) fn encode(&self, text: &str) -> Vec<u8> {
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
        self.encode(self.file_text())
    }

    /// The row at `index` as JSON. In a JSON or JSON Lines file, this is a slice of the file's own text.
    pub fn source(&self, index: usize) -> &str {
        &self.text[self.rows[index].span.clone()]
    }

    /// In a folder, the name of the file of the row at `index`.
    pub fn file(&self, index: usize) -> Option<&str> {
        self.files.get(index).map(String::as_str)
    }

    /// Where the row at `index` is: `stock.jsonl:7`, or `queue/monday.md`.
    pub fn place(&self, index: usize, queue: &Queue) -> String {
        match self.file(index) {
            Some(name) => format!("{}/{name}", queue.path),
            None => format!("{}:{}", queue.path, self.rows[index].line),
        }
    }

    /// The row's location and summary, such as
    /// `stock.jsonl:7  p47  Tue 2026-09-08 03:00  "Three ways to read a diff…"`.
    pub fn cite(&self, index: usize, queue: &Queue) -> String {
        let gist = self.rows[index]
            .post()
            .map(|post| format!("  {}", post.gist(queue)));
        self.place(index, queue) + &gist.unwrap_or_default()
    }

    /// The rows that are not flagged as sent, with their indices, in file order.
    pub fn posts(&self) -> impl Iterator<Item = (usize, &Post)> {
        self.rows
            .iter()
            .enumerate()
            .filter_map(|(index, row)| Some((index, row.post()?)))
    }

    /// The indices of the rows that cannot be read, each with the cause.
    pub fn bad_rows(&self) -> impl Iterator<Item = (usize, &str)> {
        self.rows
            .iter()
            .enumerate()
            .filter_map(|(index, row)| Some((index, row.bad()?.cause.as_str())))
    }

    /// Whether the document has rows and all of them are unreadable.
    pub fn is_all_bad(&self) -> bool {
        !self.rows.is_empty() && self.rows.iter().all(|row| row.bad().is_some())
    }
}
