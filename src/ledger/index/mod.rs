//! A cache that finds records by date, id, run or kind, so that a lookup's cost does not grow with history.
//!
//! The journal is cut into stretches, large at its start and small at its end, and each has a
//! [`Segment`]. Where the cuts fall depends only on the journal's length, so a missing segment is
//! simply derived by the first lookup that wants it. Appending a record never updates it.
//!
//! It only says where to look. Each record that it names is read from the journal and hashed, and a
//! segment that is wrong about one is derived again.

pub mod entry;
mod segment;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use self::entry::{IndexEntry, SortKey};
use self::segment::{Outdated, Segment};
use super::Stored;
use crate::error::{Context, Error, Result};
use crate::ledger::journal::{Cache, LineageId, Medium, Storage, line};

/// The size of the shortest stretch, in bytes. The remainder at the journal's end is read each time.
const SHORTEST: u64 = if cfg!(test) { 1 << 9 } else { 32 << 10 };
/// The ratio between one stretch size and the next smaller size.
const FACTOR: u64 = 4;
/// The number of stretch sizes. Six make the largest stretch 32 MiB, whose entries are sorted in memory.
const SIZES: u32 = if cfg!(test) { 3 } else { 6 };

/// The direction in which to iterate over the entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexOrder {
    Forward,
    Backward,
}

/// The index of one snapshot of the journal.
pub struct Index {
    storage: Arc<dyn Storage>,
    journal: Arc<dyn Medium>,
    lineage: LineageId,
    /// The segments in file order, each with its cache name. The last segment is not cached, so it has no name.
    segments: Vec<(Option<Cache>, Segment)>,
    /// Whether a stretch that the index had to read was damaged.
    pub has_met_damage: bool,
}

enum Fault {
    /// The segment with this number no longer matches the journal.
    Outdated(usize),
    Other(Error),
}

/// The cache name and cut offset of each stretch of a journal of `len` bytes. The shorter stretches reuse a few names,
/// so that no stale cache file is left behind.
fn cuts(len: u64) -> Vec<(Cache, u64)> {
    let mut cuts = Vec::new();
    let mut offset = 0;
    for level in (0..SIZES).rev() {
        let size = SHORTEST * FACTOR.pow(level);
        for number in 0..(len - offset) / size {
            offset += size;
            cuts.push((Cache::index(level, number), offset));
        }
    }
    cuts
}

/// The offset of the first line that starts in `range`, or else the end of `range`.
fn next_line(journal: &dyn Medium, range: Range<u64>) -> Result<u64> {
    const STEP: usize = 4096;
    for offset in (range.start - 1..range.end).step_by(STEP) {
        let bytes = journal
            .read_at(offset, STEP)
            .context(|| "cannot read the journal")?;
        if let Some(newline) = memchr::memchr(b'\n', &bytes) {
            return Ok(range.end.min(offset + newline as u64 + 1));
        }
    }
    Ok(range.end)
}

impl Index {
    /// The index of the journal's first `len` bytes.
    pub fn open(
        storage: Arc<dyn Storage>,
        journal: Arc<dyn Medium>,
        lineage: LineageId,
        len: u64,
    ) -> Result<Self> {
        let mut index = Self {
            storage,
            journal,
            lineage,
            segments: Vec::new(),
            has_met_damage: false,
        };
        let mut start = 0;
        for (name, cut) in cuts(len) {
            let stretch = start..next_line(&*index.journal, cut..len)?;
            start = stretch.end;
            let segment = match index.load(&name, &stretch) {
                Some(segment) => segment,
                // A new segment is read back from its file, so that only one segment is in memory at a time.
                None => index
                    .derive(&name, stretch.clone())
                    .map(|fresh| index.load(&name, &stretch).unwrap_or(fresh))?,
            };
            index.segments.push((Some(name), segment));
        }
        let (rest, _) = Segment::derive(&*index.journal, lineage, start..len)?;
        index.segments.push((None, rest));
        Ok(index)
    }

    fn load(&self, name: &Cache, stretch: &Range<u64>) -> Option<Segment> {
        Segment::load(&*self.storage, name, &*self.journal, self.lineage)
            .filter(|segment| segment.stretch() == *stretch)
    }

    fn derive(&mut self, name: &Cache, stretch: Range<u64>) -> Result<Segment> {
        let (segment, is_intact) = Segment::derive(&*self.journal, self.lineage, stretch)?;
        self.has_met_damage |= !is_intact;
        // A damaged stretch is not cached, since a saved segment would hide the damage from the next search.
        if is_intact {
            segment.save(&*self.storage, name)
        } else {
            self.storage.discard(name)
        }
        Ok(segment)
    }

    /// Visits the records that have an entry in `range` that passes `prefilter`. Records with the same sort key are visited
    /// in id order, and a line that the journal repeats is visited once.
    pub fn walk(
        &mut self,
        mut range: RangeInclusive<SortKey>,
        direction: IndexOrder,
        prefilter: &dyn Fn(IndexEntry) -> bool,
        visit: &mut dyn FnMut(Stored) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        loop {
            match self.merge(&mut range, direction, prefilter, visit) {
                Ok(()) => return Ok(()),
                Err(Fault::Other(error)) => return Err(error),
                Err(Fault::Outdated(number)) => {
                    let (name, stale) = &self.segments[number];
                    let name = name.clone().expect("only a saved segment can be outdated");
                    self.segments[number].1 = self.derive(&name, stale.stretch())?;
                }
            }
        }
    }

    /// Visits the entries of all segments in merged order. `range` shrinks along the way, so that the caller can resume
    /// after a fault.
    fn merge(
        &mut self,
        range: &mut RangeInclusive<SortKey>,
        direction: IndexOrder,
        prefilter: &dyn Fn(IndexEntry) -> bool,
        visit: &mut dyn FnMut(Stored) -> Result<ControlFlow<()>>,
    ) -> Result<(), Fault> {
        let is_forward = direction == IndexOrder::Forward;
        let step = if is_forward { 1 } else { -1 };
        let wanted = range.clone();
        // The next entry of a segment, keyed by its order in the merge.
        let head = |(_, segment): &mut (_, Segment), number, at: usize| {
            let entry = segment
                .get(at)
                .map_err(|Outdated| Fault::Outdated(number))?;
            let turn = |entry: IndexEntry| {
                if is_forward {
                    entry.position
                } else {
                    !entry.position
                }
            };
            Ok(entry
                .filter(|entry| wanted.contains(&entry.position))
                .map(|entry| Reverse((turn(entry), number, at, entry))))
        };
        let mut heads = BinaryHeap::new();
        for (number, segment) in self.segments.iter_mut().enumerate() {
            let first = match direction {
                IndexOrder::Forward => segment.1.count_before(*wanted.start()),
                IndexOrder::Backward => segment
                    .1
                    .count_before(wanted.end() + 1)
                    .map(|count| count.wrapping_sub(1)),
            };
            heads.extend(head(
                segment,
                number,
                first.map_err(|Outdated| Fault::Outdated(number))?,
            )?);
        }

        let mut equals = Vec::new();
        while let Some(Reverse((turn, number, at, entry))) = heads.pop() {
            heads.extend(head(
                &mut self.segments[number],
                number,
                at.wrapping_add_signed(step),
            )?);
            if prefilter(entry) {
                equals.extend(self.record(entry, number)?);
            }
            if heads
                .peek()
                .is_some_and(|Reverse((next, ..))| *next == turn)
            {
                continue;
            }
            equals.sort_by_key(|stored: &Stored| stored.record.id);
            equals.dedup_by_key(|stored| stored.record.id);
            if !is_forward {
                equals.reverse();
            }
            for stored in equals.drain(..) {
                if visit(stored).map_err(Fault::Other)?.is_break() {
                    return Ok(());
                }
            }
            *range = match direction {
                IndexOrder::Forward => entry.position + 1..=*wanted.end(),
                IndexOrder::Backward => *wanted.start()..=entry.position.saturating_sub(1),
            };
        }
        Ok(())
    }

    /// The record that an entry of segment `number` points to, if the journal really holds it there.
    fn record(&self, entry: IndexEntry, number: usize) -> Result<Option<Stored>, Fault> {
        let bytes = entry.place().read(&*self.journal).map_err(Fault::Other)?;
        let is_named =
            |record: &_| IndexEntry::all_of(record, entry.place()).any(|own| own == entry);
        match line::decode(&bytes).filter(is_named) {
            Some(record) => Ok(Some(Stored::new(record, &bytes))),
            // The record's writer has since rolled it back, because it could not be synced to disk.
            None if self.segments[number].1.is_fresh() => Ok(None),
            None => Err(Fault::Outdated(number)),
        }
    }
}
