//! Splitting a journal's bytes into records, damage and an unfinished last line.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Medium, line};
use crate::error::{Context, Result};
use crate::model::{Record, RecordId};
use crate::sys::{limit, parallel};

/// The size of a block in bytes: several times the largest record, and small enough to stay in a core's cache.
const BLOCK: usize = 256 << 10;
/// The line length used to preallocate a block's list of pieces. Few records are shorter, so the list seldom grows.
const USUAL_LINE: usize = 300;

/// Where a record lies in the file, without its newline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub offset: u64,
    pub len: u32,
}

impl Place {
    /// The offset just after the record.
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.len)
    }

    /// Reads the bytes at this place in `file`.
    pub fn read(self, file: &dyn Medium) -> Result<Vec<u8>> {
        file.read_at(self.offset, self.len as usize)
            .context(|| "cannot read the journal")
    }

    /// The id of the record at this place in `file`, if an intact record is there.
    pub fn id_in(self, file: &dyn Medium) -> Option<RecordId> {
        line::decode_link(&self.read(file).ok()?).map(|record| record.id)
    }
}

/// The classification of a line, or of part of a line.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every piece is a record")]
pub enum Found {
    Record(Record),
    Damage,
    /// A last line that was never completed, and so never acknowledged.
    Unfinished,
}

/// A record or a stretch of damage, and where it is.
#[derive(Debug)]
pub struct Piece {
    pub place: Place,
    /// The line number, from 1.
    pub line: u64,
    pub found: Found,
}

/// A range of the file's bytes that never splits a record.
pub struct Block {
    offset: u64,
    first_line: u64,
    bytes: Vec<u8>,
    starts_line: bool,
    is_last: bool,
}

/// Reads `range` in blocks. The range must start at the beginning or the end of a record, on line `first_line`.
pub fn blocks(
    file: &dyn Medium,
    range: Range<u64>,
    mut first_line: u64,
) -> impl Iterator<Item = Result<Block>> {
    let mut offset = range.start;
    let mut starts_line = offset == 0;
    std::iter::from_fn(move || {
        let wanted = range
            .end
            .checked_sub(offset)
            .filter(|left| *left > 0)?
            .min(BLOCK as u64) as usize;
        let mut bytes = match file.read_at(offset, wanted) {
            Ok(bytes) => bytes,
            Err(error) => return Some(Err(error).context(|| "cannot read the journal")),
        };
        let is_last = bytes.len() < wanted || offset + wanted as u64 == range.end;
        if !is_last {
            let last_record = || memmem::rfind(&bytes, line::START).filter(|start| *start > 0);
            bytes.truncate(
                memrchr(b'\n', &bytes)
                    .map(|newline| newline + 1)
                    .or_else(last_record)
                    .unwrap_or(wanted),
            );
        }
        let block = Block {
            offset,
            first_line,
            bytes,
            starts_line,
            is_last,
        };
        offset = if is_last {
            range.end
        } else {
            offset + block.bytes.len() as u64
        };
        first_line += memchr_iter(b'\n', &block.bytes).count() as u64;
        starts_line = block.bytes.ends_with(b"\n");
        Some(Ok(block))
    })
}

/// Visits each piece in file order. Hashing and parsing happen on every core.
pub fn scan(
    blocks: impl Iterator<Item = Result<Block>>,
    decode: impl Fn(&[u8]) -> Option<Record> + Sync,
    mut visit: impl FnMut(&Piece, &[u8]) -> Result<()>,
) -> Result<()> {
    let cut = |(): &mut (), block: Block| Ok((block.cut(&decode), block));
    parallel::pipeline(
        &mut [(); parallel::MOST_THREADS],
        blocks,
        cut,
        |(pieces, block)| {
            pieces
                .iter()
                .try_for_each(|piece| visit(piece, block.bytes_of(piece)))
        },
    )
}

/// Visits the intact records on each line that has an accepted match of `needle`. `is_wanted` accepts a match, given
/// the bytes that follow the match and their offset. No other line is hashed or parsed.
pub fn search(
    file: &dyn Medium,
    range: Range<u64>,
    needle: &str,
    is_wanted: impl Fn(&[u8], u64) -> bool + Sync,
    mut visit: impl FnMut(Record),
) -> Result<()> {
    let finder = memmem::Finder::new(needle);
    let find = |(): &mut (), block: Block| {
        let mut pieces = Vec::new();
        let mut from = 0;
        while let Some(hit) = finder.find(&block.bytes[from..]).map(|hit| from + hit) {
            from = hit + needle.len();
            if !is_wanted(&block.bytes[from..], block.offset + from as u64) {
                continue;
            }
            let start = memrchr(b'\n', &block.bytes[..hit]).map_or(0, |newline| newline + 1);
            from = memchr(b'\n', &block.bytes[hit..])
                .map_or(block.bytes.len(), |newline| hit + newline + 1);
            pieces.extend(block.pieces(start..from, &line::decode));
        }
        Ok(pieces)
    };
    parallel::pipeline(
        &mut [(); parallel::MOST_THREADS],
        blocks(file, range, 1),
        find,
        |pieces| {
            for piece in pieces.drain(..) {
                if let Found::Record(record) = piece.found {
                    visit(record);
                }
            }
            Ok(())
        },
    )
}

impl Block {
    /// A block of bytes that arrived complete from elsewhere, so that an incomplete last line counts as damage.
    pub fn whole(bytes: Vec<u8>) -> Self {
        Self {
            offset: 0,
            first_line: 1,
            bytes,
            starts_line: true,
            is_last: false,
        }
    }

    /// Splits the block into records and stretches of damage.
    pub fn cut(&self, decode: impl Fn(&[u8]) -> Option<Record>) -> Vec<Piece> {
        self.pieces(0..self.bytes.len(), &decode)
    }

    fn bytes_of(&self, piece: &Piece) -> &[u8] {
        &self.bytes[(piece.place.offset - self.offset) as usize..][..piece.place.len as usize]
    }

    fn pieces(&self, range: Range<usize>, decode: &impl Fn(&[u8]) -> Option<Record>) -> Vec<Piece> {
        let mut pieces = Vec::with_capacity(range.len() / USUAL_LINE);
        let mut start = range.start;
        let mut line = self.first_line;
        while start < range.end {
            let newline = memchr(b'\n', &self.bytes[start..range.end]).map(|at| start + at);
            let raw = &self.bytes[start..newline.unwrap_or(range.end)];
            let text = raw.strip_suffix(b"\r").unwrap_or(raw);
            let mut push = |part: Range<usize>, found| {
                let place = Place {
                    offset: self.offset + (start + part.start) as u64,
                    len: part.len() as u32,
                };
                pieces.push(Piece { place, line, found });
            };
            if let Some(record) = decode(text) {
                push(0..text.len(), Found::Record(record));
            } else if !text.is_empty() {
                let intact = salvage(text, decode);
                if intact.is_empty()
                    && newline.is_none()
                    && self.is_last
                    && (start > 0 || self.starts_line)
                {
                    push(0..raw.len(), Found::Unfinished);
                    break;
                }
                let mut done = 0;
                for (part, record) in intact {
                    if done < part.start {
                        push(done..part.start, Found::Damage);
                    }
                    done = part.end;
                    push(part, Found::Record(record));
                }
                if done < text.len() {
                    push(done..text.len(), Found::Damage);
                }
            }
            start = start + raw.len() + 1;
            line += 1;
        }
        pieces
    }
}

/// The intact records inside a bad line. A corrupted newline joins two records, and neither must be lost.
fn salvage(text: &[u8], decode: &impl Fn(&[u8]) -> Option<Record>) -> Vec<(Range<usize>, Record)> {
    let mut intact: Vec<(Range<usize>, Record)> = Vec::new();
    for start in memmem::find_iter(text, line::START) {
        let rest = &text[start..text.len().min(start + limit::RECORD.bytes)];
        if line::claimed_id(rest).is_none()
            || intact.last().is_some_and(|(last, _)| start < last.end)
        {
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        let len = values
            .next()
            .and_then(Result::ok)
            .map(|_| values.byte_offset());
        intact.extend(len.and_then(|len| Some((start..start + len, decode(&rest[..len])?))));
    }
    intact
}
