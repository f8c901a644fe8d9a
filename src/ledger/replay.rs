//! Folding the file into state, in (seq, id) order, without holding the file in memory.
//!
//! File order is nearly always that order, so the first pass assumes it. If it meets records that
//! a sync appended late, a receipt being voided or a seal, a further pass folds with that knowledge.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::ledger::journal::scan::{self, Found, Piece};
use crate::ledger::journal::{Medium, Place, line};
use crate::ledger::policy::Seal;
use crate::ledger::state::State;
use crate::model::{Body, ChannelName, FoldKey, Record, RecordId};
use crate::time::Instant;

/// A map from each former name of a channel to its current name.
pub type Renames = BTreeMap<ChannelName, ChannelName>;

/// The result of folding the file up to some record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    /// The last intact record in the file.
    pub last: Option<Mark>,
    /// The greatest key in the file.
    pub high: FoldKey,
    pub damage: Option<Damage>,
    /// The highest record format found that is too new for this release, if any.
    pub newer: Option<u64>,
    pub state: State,
}

/// A record, and where it is in the file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub id: RecordId,
    pub place: Place,
    pub line: u64,
}

/// The lines of the file that are not intact records.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub lines: u64,
    pub first_line: u64,
    last_line: u64,
    /// The offset at which the last damaged piece ends.
    pub end: u64,
}

/// The result of replaying the file.
#[derive(Default)]
pub struct Replay {
    pub fold: Fold,
    /// Intermediate folds that a later replay can resume from: the first at or after each stop offset.
    pub settled: Vec<Fold>,
    pub unfinished: Option<Place>,
    /// The ids of the voided receipts that this replay read.
    pub(super) voided_here: BTreeSet<RecordId>,
}

/// The records that prevent a plain fold in file order: late records, voids and seals.
#[derive(Default, PartialEq)]
struct Disorder {
    late: Vec<(FoldKey, Place)>,
    /// Each voided receipt, with the end offset of the record that voids it.
    voided: BTreeMap<RecordId, u64>,
    seals: Vec<Seal>,
    /// The end offset of the last seal record.
    seals_end: u64,
}

impl Disorder {
    /// A copy of `fold` without the voids that are recorded beyond its end.
    fn withheld_from(&self, fold: &Fold) -> Fold {
        let end = fold.end();
        let mut fold = fold.clone();
        let has_met = |id: &RecordId| self.voided.get(id).is_none_or(|void| *void <= end);
        fold.state.voided.retain(has_met);
        fold
    }
}

impl Fold {
    /// The fold of no records, in which channels have these former names.
    pub fn empty(renames: &Renames) -> Self {
        let mut fold = Self::default();
        fold.state.renames.clone_from(renames);
        fold
    }

    /// The offset at which the records not yet folded begin.
    pub fn end(&self) -> u64 {
        self.last.map_or(0, |last| last.place.end())
    }

    /// Folds a record that comes after all the others, in the file and by key.
    pub fn push(&mut self, record: &Record, place: Place, line: u64, now: Instant) {
        self.last = Some(Mark {
            id: record.id,
            place,
            line,
        });
        self.high = record.key();
        self.state.apply(record, place, now);
    }
}

impl Damage {
    /// Adds a damaged piece, which must come after all the damage in `known`.
    fn note(known: &mut Option<Self>, piece: &Piece) {
        let first = Self {
            lines: 0,
            first_line: piece.line,
            last_line: 0,
            end: 0,
        };
        let damage = known.get_or_insert(first);
        damage.lines += u64::from(damage.last_line != piece.line);
        damage.last_line = piece.line;
        damage.end = piece.place.end();
    }
}

/// Folds the file's first `len` bytes, resuming from `base`. `stops` are ascending offsets at which to keep
/// intermediate folds. Returns `None` if a record changes what `base` has folded, which cannot happen if `base` is
/// empty.
pub fn replay(
    file: &dyn Medium,
    len: u64,
    base: &Fold,
    stops: &[u64],
    now: Instant,
) -> Result<Option<Replay>> {
    // The first pass finds the late records and the seals. They determine which voids count, so two more passes may be
    // needed.
    let mut known = Disorder::default();
    loop {
        let (replay, met) = pass(file, len, base, &known, stops, now)?;
        let reaches_back = !met.seals.is_empty()
            || met.late.first().is_some_and(|(key, _)| *key <= base.high)
            || !replay.voided_here.iter().eq(known.voided.keys());
        if base.last.is_some() && reaches_back {
            return Ok(None);
        }
        if met == known {
            return Ok(Some(replay));
        }
        known = met;
    }
}

fn pass(
    file: &dyn Medium,
    len: u64,
    base: &Fold,
    known: &Disorder,
    stops: &[u64],
    now: Instant,
) -> Result<(Replay, Disorder)> {
    let mut replay = Replay {
        fold: base.clone(),
        ..Replay::default()
    };
    replay.fold.state.voided.extend(known.voided.keys());
    replay
        .fold
        .state
        .seals
        .foreseen
        .extend(known.seals.iter().cloned());
    let mut met = Disorder::default();
    let mut voids = Vec::new();
    let mut late = known.late.iter().peekable();
    // A fold can be resumed only from beyond everything that it has used.
    let mut used_until = known.seals_end;
    let blocks = scan::blocks(file, base.end()..len, base.last.map_or(1, |last| last.line));
    scan::scan(blocks, line::decode, |piece, _| {
        let fold = &mut replay.fold;
        let record = match &piece.found {
            Found::Record(record) => record,
            Found::Damage => {
                Damage::note(&mut fold.damage, piece);
                return Ok(());
            }
            Found::Unfinished => {
                replay.unfinished = Some(piece.place);
                return Ok(());
            }
        };
        match &record.body {
            Body::Newer(format) => fold.newer = fold.newer.max(Some(*format)),
            Body::Voided(void) if !base.state.voided.contains(&void.receipt) => {
                voids.push((record.id, (void.receipt, piece.place.end())));
            }
            Body::Seal(_) => {
                met.seals.extend(Seal::of(record));
                met.seals_end = piece.place.end();
            }
            _ => {}
        }
        if let Some(void_end) = known.voided.get(&record.id) {
            used_until = used_until.max(*void_end);
            replay.voided_here.insert(record.id);
        }
        if record.key() <= fold.high {
            met.late.push((record.key(), piece.place));
            fold.last = Some(Mark {
                id: record.id,
                place: piece.place,
                line: piece.line,
            });
        } else {
            while let Some((key, place)) = late.next_if(|(key, _)| *key <= record.key()) {
                // A key equal to either neighbour's is a repeated line.
                if let Some(early) = line::decode(&place.read(file)?)
                    && fold.high < *key
                    && *key < record.key()
                {
                    fold.state.apply(&early, *place, now);
                }
                used_until = used_until.max(place.end());
            }
            fold.push(record, piece.place, piece.line, now);
        }
        while stops
            .get(replay.settled.len())
            .is_some_and(|stop| piece.place.end() >= used_until.max(*stop))
        {
            replay.settled.push(known.withheld_from(fold));
        }
        Ok(())
    })?;
    let rejected = &replay.fold.state.seals.rejected;
    met.voided = voids
        .into_iter()
        .filter(|(void, _)| !rejected.contains_key(void))
        .map(|(_, voided)| voided)
        .collect();
    met.late.sort_unstable();
    met.late.dedup_by_key(|(key, _)| *key);
    met.seals.sort_by_key(|seal| seal.key);
    met.seals.dedup_by_key(|seal| seal.key);
    Ok((replay, met))
}
