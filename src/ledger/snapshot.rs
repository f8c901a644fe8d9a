//! The journal as it stood at one moment: its folded state, and its damage.

use std::cell::Cell;
use std::sync::Arc;

use super::checkpoint::Checkpoints;
use super::index::Index;
use super::replay::{self, Damage, Fold, Replay};
use super::sync::Cursor;
use super::{Busy, Ledger};
use crate::error::{Error, Result};
use crate::ledger::journal::{Lineage, Medium, Place, Storage, line};
use crate::ledger::state::State;
use crate::model::{Author, Body, Record};
use crate::time::Instant;

/// The journal at one moment. Records that are appended later are not seen.
pub struct Snapshot {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) file: Option<Arc<dyn Medium>>,
    /// The index, opened by the first search that needs it.
    pub(super) index: Cell<Option<Index>>,
    pub(super) search_met_damage: Cell<bool>,
    pub(super) busy: Busy,
    len: u64,
    pub(super) fold: Fold,
    pub(super) lineage: Lineage,
    pub(super) is_rechecked: bool,
    /// How many records are damaged on the remote, with no good copy here.
    pub remote_losses: usize,
    /// A last line that was never completed.
    pub(super) unfinished: Option<Place>,
    /// The current time for decisions made on this snapshot.
    pub now: Instant,
}

/// A record with its line, which may hold keys that this release does not know.
#[derive(Debug, Clone)]
pub struct Stored {
    pub record: Record,
    pub line: String,
    /// Whether the record counts for nothing, because it was voided or the seal rejects it.
    pub is_void: bool,
}

impl Snapshot {
    /// Folds the first `len` bytes of `file`. A writer holds the lock, and keeps the checkpoint close to the end. A
    /// reader moves the checkpoint only to spare the next reader a long replay.
    pub(super) fn fold(
        ledger: &Ledger,
        file: Option<(Arc<dyn Medium>, u64)>,
        is_writer: bool,
    ) -> Result<Self> {
        let storage = &ledger.storage;
        let now = ledger.clock.now();
        let (replay, lineage) = match &file {
            Some((file, len)) => {
                let _shown = (ledger.busy)("reading the journal");
                let lineage = if is_writer {
                    Lineage::under_lock(&**storage, &**file)?
                } else {
                    Lineage::of(&**storage, &**file)?
                };
                let checkpoints = Checkpoints {
                    storage: &**storage,
                    file: &**file,
                    lineage: lineage.id,
                    len: *len,
                    renames: &ledger.renames.borrow(),
                    now,
                };
                (checkpoints.resume(is_writer)?, lineage)
            }
            None => (
                Replay {
                    fold: Fold::empty(&ledger.renames.borrow()),
                    ..Replay::default()
                },
                Lineage::default(),
            ),
        };
        let (file, len) = file.unzip();
        Ok(Self {
            storage: storage.clone(),
            file,
            index: Cell::default(),
            search_met_damage: Cell::default(),
            busy: ledger.busy.clone(),
            len: len.unwrap_or(0),
            fold: replay.fold,
            lineage,
            is_rechecked: false,
            remote_losses: Cursor::losses(&**storage, ledger.link.as_ref()),
            unfinished: replay.unfinished,
            now,
        })
    }

    /// The state to use for a verdict. Fails if the journal has a record of a later format, which could change any
    /// verdict.
    pub fn state(&self) -> Result<&State> {
        match self.fold.newer {
            None => Ok(&self.fold.state),
            Some(format) => Err(Error::new(format!(
                "the journal has records of format {format}, which is too new"
            ))
            .hint("upgrade kittyclaw; `receipt write` still works meanwhile")),
        }
    }

    /// Fails if the journal has a record that only a later release can read.
    pub fn require_known_format(&self) -> Result<()> {
        self.state().map(drop)
    }

    /// As much of the state as this release understands: for recording, never for a verdict.
    pub fn known_state(&self) -> &State {
        &self.fold.state
    }

    /// The damage that the fold has met. There may be more behind the checkpoint, until [`Self::recheck`].
    pub fn damage(&self) -> Option<Damage> {
        self.fold.damage
    }

    /// Whether the fold, or a search since, has met damage.
    pub fn is_damaged(&self) -> bool {
        self.fold.damage.is_some() || self.search_met_damage.get()
    }

    /// Checksums the file, and folds it again if a failing disk has changed it without changing its timestamps. A
    /// deploy, post or consume that relies on an empty search result calls this method first.
    pub fn recheck(&mut self) -> Result<()> {
        let is_due = !std::mem::replace(&mut self.is_rechecked, true);
        let has_changed = |file: &&dyn Medium| is_due && !self.lineage.is_in(*file);
        let Some(file) = self.file.as_deref().filter(has_changed) else {
            return Ok(());
        };
        self.lineage = Lineage::begin(&*self.storage, file)?;
        self.index.take();
        let _shown = (self.busy)("reading the journal");
        let replay = replay::replay(
            file,
            self.len,
            &Fold::empty(&self.fold.state.renames),
            &[],
            self.now,
        )?;
        self.fold = replay.expect("no record reaches back into nothing").fold;
        Ok(())
    }

    /// A record of this journal as readers are to take it: under its channel's present name, and marked if it is void.
    pub(super) fn hand_out(&self, mut stored: Stored) -> Stored {
        stored.is_void = self.fold.state.is_void(&stored.record);
        self.rename(&mut stored.record);
        stored
    }

    /// Gives a receipt or a step its channel's present name.
    pub(super) fn rename(&self, record: &mut Record) {
        if let Body::Receipt(receipt) | Body::Step(receipt) = &mut record.body
            && let Some(present) = self.fold.state.renames.get(&receipt.channel)
        {
            receipt.channel = present.clone();
        }
    }

    /// The record at a place that the state names.
    pub fn record_at(&self, place: Place) -> Option<Stored> {
        let line = place.read(self.file.as_deref()?).ok()?;
        Some(self.hand_out(Stored::new(line::decode(&line)?, &line)))
    }

    /// The record on the file's first line.
    pub fn first_record(&self) -> Option<Stored> {
        let start = self
            .file
            .as_deref()?
            .read_at(0, crate::sys::limit::RECORD.bytes + 1)
            .ok()?;
        self.record_at(Place {
            offset: 0,
            len: memchr::memchr(b'\n', &start)? as u32,
        })
    }

    /// The offset at which the file ended. A later snapshot can be searched from there for new records.
    pub fn end(&self) -> u64 {
        self.unfinished.map_or(self.len, |place| place.offset)
    }
}

impl Stored {
    /// The author that the record names. No fold needs the author, so it is parsed only on request.
    pub fn author(&self) -> Author {
        serde_json::from_str(&self.line).unwrap_or_default()
    }

    /// Pairs a record with the line that it was read from.
    pub fn new(record: Record, line: &[u8]) -> Self {
        Self {
            record,
            line: String::from_utf8_lossy(line).into_owned(),
            is_void: false,
        }
    }
}

/// Serializes a stored record as its original line.
impl serde::Serialize for Stored {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &serde_json::value::RawValue =
            serde_json::from_str(&self.line).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}
