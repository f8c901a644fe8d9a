//! An index entry: a key by which a record is found, and the record's location in the journal.

use std::ops::RangeInclusive;

use crate::ledger::journal::Place;
use crate::model::{Body, Record, RecordId, RetryEvent, RunId, Status};
use crate::time::Instant;

/// An index key followed by a record's `seq`, so that the entries of one key sort in fold order.
pub type SortKey = u128;

/// The kind of value that a key is derived from. The kind occupies the key's first three bits.
#[derive(Clone, Copy)]
enum Kind {
    Date,
    Id,
    Run,
    Remark,
    Incident,
    /// The date of a record that a timeline shows, other than a receipt.
    Event,
}

const VALUE_BITS: u32 = 61;

fn position(kind: Kind, value: u64, seq: u64) -> SortKey {
    SortKey::from((kind as u64) << VALUE_BITS | value) << 64 | SortKey::from(seq)
}

fn between(kind: Kind, first: u64, last: u64) -> RangeInclusive<SortKey> {
    position(kind, first, 0)..=position(kind, last, u64::MAX)
}

fn of_id(id: RecordId) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| id.0[index])) >> (64 - VALUE_BITS)
}

fn of_name(name: &str) -> u64 {
    crc32fast::hash(name.as_bytes()).into()
}

/// The key range of the receipts from a first date and `seq` up to a last date.
pub fn dated((first, seq): (Instant, u64), last: Instant) -> RangeInclusive<SortKey> {
    position(Kind::Date, first.unix_millis(), seq)
        ..=position(Kind::Date, last.unix_millis(), u64::MAX)
}

/// A key range that includes every receipt and step whose id begins with `prefix`; `None` if no id can begin that way.
pub fn with_id_prefix(prefix: &str) -> Option<RangeInclusive<SortKey>> {
    let [first, last] =
        [format!("{prefix:0<64}"), format!("{prefix:f<64}")].map(|id| id.parse().ok());
    Some(between(Kind::Id, of_id(first?), of_id(last?)))
}

/// A key range that includes every receipt and step of a run, and possibly others.
pub fn of_run(run: &RunId) -> RangeInclusive<SortKey> {
    between(Kind::Run, of_name(run), of_name(run))
}

/// A key range that includes every record that consumes or voids a receipt, and possibly others.
pub fn remarks_on(id: RecordId) -> RangeInclusive<SortKey> {
    between(Kind::Remark, of_id(id), of_id(id))
}

/// The key range of the incident records.
pub fn incidents() -> RangeInclusive<SortKey> {
    between(Kind::Incident, 0, 0)
}

/// The key range of the incident and guard records in `dates`.
pub fn events(dates: &RangeInclusive<Instant>) -> RangeInclusive<SortKey> {
    between(
        Kind::Event,
        dates.start().unix_millis(),
        dates.end().unix_millis(),
    )
}

/// One key of one record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    pub position: SortKey,
    offset: u64,
    len: u32,
    /// A digest of a receipt's channel and status, which lets a listing skip most other receipts without reading them.
    traits: u32,
}

fn traits(channel: &str, status: Status) -> u32 {
    crc32fast::hash(channel.as_bytes()) << 8 | status as u32
}

impl IndexEntry {
    /// The size of an encoded entry, in bytes.
    pub const SIZE: usize = 32;

    /// All the entries of a record.
    pub fn all_of(record: &Record, Place { offset, len }: Place) -> impl Iterator<Item = Self> {
        let event = Some((Kind::Event, record.at.unix_millis()));
        let keys = match &record.body {
            Body::Receipt(receipt) => [
                Some((Kind::Date, record.at.unix_millis())),
                Some((Kind::Id, of_id(record.id))),
                Some((Kind::Run, of_name(&receipt.run))),
            ],
            Body::Step(step) => [
                Some((Kind::Id, of_id(record.id))),
                Some((Kind::Run, of_name(&step.run))),
                None,
            ],
            Body::Consumed(remark) | Body::Voided(remark) => {
                [Some((Kind::Remark, of_id(remark.receipt))), None, None]
            }
            Body::Incident(_) => [Some((Kind::Incident, 0)), event, None],
            Body::Freeze(_) | Body::Seal(_) | Body::Pause(_) => [event, None, None],
            Body::Retry(retry)
                if matches!(retry.event, RetryEvent::Reset | RetryEvent::Stopped) =>
            {
                [event, None, None]
            }
            _ => [None; 3],
        };
        let traits = record
            .receipt()
            .map_or(0, |receipt| traits(&receipt.channel, receipt.status));
        keys.into_iter().flatten().map(move |(kind, value)| Self {
            position: position(kind, value, record.seq),
            offset,
            len,
            traits,
        })
    }

    /// The location of the entry's record in the journal.
    pub fn place(self) -> Place {
        Place {
            offset: self.offset,
            len: self.len,
        }
    }

    /// A filter that accepts every receipt with the given channel and status (`None` matches any). False positives are
    /// possible.
    pub fn prefilter(
        channel: Option<&str>,
        status: Option<Status>,
    ) -> impl Fn(Self) -> bool + use<> {
        let mask = channel.map_or(0, |_| !0xff) | status.map_or(0, |_| 0xff);
        let wanted = traits(channel.unwrap_or_default(), status.unwrap_or_default());
        move |entry| (entry.traits ^ wanted) & mask == 0
    }

    /// Appends the encoded entry to `bytes`.
    pub fn encode(self, bytes: &mut Vec<u8>) {
        let rest =
            u128::from(self.offset) << 64 | u128::from(self.len) << 32 | u128::from(self.traits);
        bytes.extend([self.position, rest].map(u128::to_le_bytes).as_flattened());
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let [position, rest] = [0, 1].map(|half| u128::from_le_bytes(bytes.as_chunks().0[half]));
        Self {
            position,
            offset: (rest >> 64) as u64,
            len: (rest >> 32) as u32,
            traits: rest as u32,
        }
    }
}
