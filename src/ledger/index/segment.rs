//! The sorted entries of one stretch of the journal. A segment is never changed, only made again.
//!
//! Its file is a header and then pages of entries. Each ends with a checksum, so a search reads and
//! checks only the few pages that it needs.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{IndexEntry, SortKey};
use crate::error::Result;
use crate::ledger::journal::scan::{self, Found};
use crate::ledger::journal::{Cache, LineageId, Medium, Place, Storage, line};
use crate::model::RecordId;

/// The segment schema version. Change it with any change to the entries or to the file format.
const SCHEMA: u32 = 4;
const HEADER: usize = 252;
const PER_PAGE: usize = 64;
const CHECKSUM: usize = 4;

/// The error for a segment file that does not match the journal.
pub struct Outdated;

#[derive(Serialize, Deserialize)]
struct Header {
    schema: u32,
    lineage: LineageId,
    stretch: Range<u64>,
    entries: usize,
    /// The stretch's last record, which must still be in its place. The lineage vouches for the rest.
    last: Option<(RecordId, Place)>,
}

enum Pages {
    InMemory(Vec<IndexEntry>),
    InFile {
        file: Arc<dyn Medium>,
        /// The header's checksum, which seeds each page's checksum.
        seed: u32,
        /// The page that was read last, and its number.
        current: (usize, Vec<u8>),
    },
}

/// The entries of one stretch of the journal.
pub struct Segment {
    header: Header,
    pages: Pages,
}

fn checksum(seed: u32, bytes: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new_with_initial(seed);
    crc.update(bytes);
    crc.finalize()
}

/// Reads `len` bytes and the checksum after them; `None` if the read fails or the checksum does not match.
fn read_checked(file: &dyn Medium, offset: usize, len: usize, seed: u32) -> Option<(Vec<u8>, u32)> {
    let mut bytes = file.read_at(offset as u64, len + CHECKSUM).ok()?;
    let sum = checksum(seed, bytes.get(..len)?);
    (bytes.split_off(len) == sum.to_le_bytes()).then_some((bytes, sum))
}

impl Segment {
    /// Builds the segment for a stretch of the journal. Also returns whether the whole stretch was intact.
    pub fn derive(
        journal: &dyn Medium,
        lineage: LineageId,
        stretch: Range<u64>,
    ) -> Result<(Self, bool)> {
        let mut entries = Vec::new();
        let mut last = None;
        let mut is_intact = true;
        scan::scan(
            scan::blocks(journal, stretch.clone(), 1),
            line::decode,
            |piece, _| {
                match &piece.found {
                    Found::Record(record) => {
                        entries.extend(IndexEntry::all_of(record, piece.place));
                        last = Some((record.id, piece.place));
                    }
                    Found::Damage | Found::Unfinished => is_intact = false,
                }
                Ok(())
            },
        )?;
        entries.sort_unstable();
        let header = Header {
            schema: SCHEMA,
            lineage,
            stretch,
            entries: entries.len(),
            last,
        };
        Ok((
            Self {
                header,
                pages: Pages::InMemory(entries),
            },
            is_intact,
        ))
    }

    /// The saved segment of this name, if it is of this lineage and its last record is still intact.
    pub fn load(
        storage: &dyn Storage,
        name: &Cache,
        journal: &dyn Medium,
        lineage: LineageId,
    ) -> Option<Self> {
        let file = storage.open_cache(name)?;
        let (text, seed) = read_checked(&*file, 0, HEADER, 0)?;
        let header: Header = serde_json::from_slice(&text).ok()?;
        let holds = header.schema == SCHEMA
            && header.lineage == lineage
            && header
                .last
                .is_some_and(|(id, place)| place.id_in(journal) == Some(id));
        let current = (usize::MAX, Vec::new());
        holds.then_some(Self {
            header,
            pages: Pages::InFile {
                file,
                seed,
                current,
            },
        })
    }

    /// Saves a segment that has just been derived.
    pub fn save(&self, storage: &dyn Storage, name: &Cache) {
        let Pages::InMemory(entries) = &self.pages else {
            return;
        };
        let mut bytes = serde_json::to_vec(&self.header).unwrap_or_default();
        bytes.resize(HEADER, b' ');
        let seed = checksum(0, &bytes);
        bytes.extend(seed.to_le_bytes());
        for (number, page) in (0..).zip(entries.chunks(PER_PAGE)) {
            let start = bytes.len();
            page.iter().for_each(|entry| entry.encode(&mut bytes));
            bytes.extend(checksum(seed ^ number, &bytes[start..]).to_le_bytes());
        }
        storage.save(name, &bytes);
    }

    /// The byte range of the journal that the segment covers.
    pub fn stretch(&self) -> Range<u64> {
        self.header.stretch.clone()
    }

    /// Whether this command derived the segment from the journal, so that deriving it again would gain nothing.
    pub fn is_fresh(&self) -> bool {
        matches!(self.pages, Pages::InMemory(_))
    }

    /// The entry at index `number`; `None` past the last entry.
    pub fn get(&mut self, number: usize) -> Result<Option<IndexEntry>, Outdated> {
        let (file, seed, current) = match &mut self.pages {
            _ if number >= self.header.entries => return Ok(None),
            Pages::InMemory(entries) => return Ok(Some(entries[number])),
            Pages::InFile {
                file,
                seed,
                current,
            } => (file, *seed, current),
        };
        let page = number / PER_PAGE;
        if current.0 != page {
            let offset = HEADER + CHECKSUM + page * (PER_PAGE * IndexEntry::SIZE + CHECKSUM);
            let len = PER_PAGE.min(self.header.entries - page * PER_PAGE) * IndexEntry::SIZE;
            *current = (
                page,
                read_checked(&**file, offset, len, seed ^ page as u32)
                    .ok_or(Outdated)?
                    .0,
            );
        }
        Ok(Some(IndexEntry::decode(
            &current.1.as_chunks().0[number % PER_PAGE],
        )))
    }

    /// How many entries come before `position`.
    pub fn count_before(&mut self, position: SortKey) -> Result<usize, Outdated> {
        let mut low = 0;
        let mut high = self.header.entries;
        while low < high {
            let middle = low.midpoint(high);
            if self
                .get(middle)?
                .is_some_and(|entry| entry.position < position)
            {
                low = middle + 1
            } else {
                high = middle
            }
        }
        Ok(low)
    }
}
