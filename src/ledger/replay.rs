//! Folding the file into state, in (seq, id) order, without holding the file in memory.
//!
//! File order is nearly always that order, so the first pass assumes it. If it meets records that
//! a sync appended late, or a receipt being voided, a second pass folds with that knowledge.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::journal::scan::{self, Found, Piece};
use crate::journal::{Medium, Place, line};
use crate::model::{Body, FoldKey, Record, RecordId};
use crate::state::State;
use crate::time::Instant;

/// The result of folding the file up to some record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    /// The last intact record in the file.
    pub last: Option<Mark>,
    /// The greatest key in the file.
    pub high: FoldKey,
    pub damage: Option<Damage>,
    /// The highest format met, if this release cannot read it.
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
    pub(super) first: Place,
    /// Where the last of it ends.
    pub end: u64,
}

/// What folding the file gave.
#[derive(Default)]
pub struct Replay {
    pub fold: Fold,
    /// An earlier point that a later replay can resume from.
    pub settled: Option<Fold>,
    pub unfinished: Option<Place>,
    /// Whether the fold had to start again from the beginning of the file.
    pub rebuilt: bool,
}

/// What makes file order the wrong order.
#[derive(Default)]
struct Disorder {
    late: Vec<(FoldKey, Place)>,
    voided: BTreeSet<RecordId>,
    /// The end of the last record that voids.
    voids_end: u64,
}

impl Fold {
    /// Where the records that it has not seen begin.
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
    /// Adds a damaged piece, which comes after all that are known.
    pub(super) fn note(known: &mut Option<Self>, piece: &Piece) {
        let first = Self {
            lines: 0,
            first_line: piece.line,
            last_line: 0,
            first: piece.place,
            end: 0,
        };
        let damage = known.get_or_insert(first);
        damage.lines += u64::from(damage.last_line != piece.line);
        (damage.last_line, damage.end) = (piece.line, piece.place.end());
    }
}

/// Folds the file's first `len` bytes, resuming from `base`. `settled` ends after `settle_after`.
pub fn replay(
    file: &dyn Medium,
    len: u64,
    base: &Fold,
    settle_after: u64,
    now: Instant,
) -> Result<Replay> {
    let (first, mut disorder) = pass(file, len, base, &Disorder::default(), settle_after, now)?;
    disorder.late.sort_unstable();
    disorder.late.dedup_by_key(|(key, _)| *key);
    let earliest = disorder.late.first().map(|(key, _)| *key);
    if earliest.is_none() && disorder.voided.is_empty() {
        return Ok(first);
    }
    if base.last.is_some() && (!disorder.voided.is_empty() || earliest <= Some(base.high)) {
        return Ok(Replay {
            rebuilt: true,
            ..replay(file, len, &Fold::default(), settle_after, now)?
        });
    }
    Ok(pass(file, len, base, &disorder, settle_after, now)?.0)
}

fn pass(
    file: &dyn Medium,
    len: u64,
    base: &Fold,
    known: &Disorder,
    settle_after: u64,
    now: Instant,
) -> Result<(Replay, Disorder)> {
    let mut replay = Replay {
        fold: base.clone(),
        ..Replay::default()
    };
    replay.fold.state.voided.extend(&known.voided);
    let mut met = Disorder::default();
    let mut late = known.late.iter().peekable();
    // A fold can be resumed only from beyond everything that it has used.
    let mut used_until = known.voids_end.max(settle_after);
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
            Body::Voided(void) if !fold.state.voided.contains(&void.receipt) => {
                met.voided.insert(void.receipt);
                met.voids_end = piece.place.end();
            }
            _ => {}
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
                    .filter(|_| fold.high < *key && *key < record.key())
                {
                    fold.state.apply(&early, *place, now);
                }
                used_until = used_until.max(place.end());
            }
            fold.push(record, piece.place, piece.line, now);
        }
        if replay.settled.is_none() && piece.place.end() >= used_until {
            replay.settled = Some(fold.clone());
        }
        Ok(())
    })?;
    Ok((replay, met))
}
