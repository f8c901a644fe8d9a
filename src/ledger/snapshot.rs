//! The journal as it stood at one moment: its folded state, and searches of its records.

use std::sync::Arc;

use super::checkpoint::{self, Prefix};
use super::replay::{self, Damage, Fold};
use crate::error::{Error, Result};
use crate::journal::scan::{self, Found};
use crate::journal::{self, CHECKPOINT, Medium, Place, Storage, line};
use crate::model::{Author, Body, ChannelName, Receipt, Record, RecordId, RunId};
use crate::state::State;
use crate::time::Instant;

/// The journal at one moment. Records that are appended later are not seen.
pub struct Snapshot {
    storage: Arc<dyn Storage>,
    file: Option<Arc<dyn Medium>>,
    len: u64,
    pub(super) fold: Fold,
    /// The part of the file that was taken from the checkpoint, unread.
    unread: Prefix,
    /// A last line that was never completed.
    pub(super) unfinished: Option<Place>,
    /// The time that decisions on this snapshot go by.
    pub now: Instant,
}

/// A record with its line, which may hold keys that this release does not know.
#[derive(Debug, Clone)]
pub struct Stored {
    pub record: Record,
    pub line: String,
}

impl Snapshot {
    /// Folds the first `len` bytes of `file`. Only a caller that holds the journal's lock may let
    /// it `move_checkpoint`.
    pub(super) fn fold(
        storage: &Arc<dyn Storage>,
        file: Option<(Arc<dyn Medium>, u64)>,
        now: Instant,
        move_checkpoint: bool,
    ) -> Result<Self> {
        let mut snapshot = Self {
            storage: storage.clone(),
            file: None,
            len: 0,
            fold: Fold::default(),
            unread: Prefix::default(),
            unfinished: None,
            now,
        };
        let Some((file, len)) = file else {
            return Ok(snapshot);
        };
        let (base, prefix) = checkpoint::load(&**storage, &*file, len, now).unwrap_or_default();
        let replay = replay::replay(&*file, len, &base, len.saturating_sub(checkpoint::LAG), now)?;
        if !replay.rebuilt {
            snapshot.unread = prefix;
        }
        let is_due = replay.rebuilt || len - base.end() >= 2 * checkpoint::LAG;
        if let Some(settled) = replay.settled.filter(|_| move_checkpoint && is_due) {
            checkpoint::save(&**storage, &*file, settled, snapshot.unread);
        }
        Ok(Self {
            file: Some(file),
            len,
            fold: replay.fold,
            unfinished: replay.unfinished,
            ..snapshot
        })
    }

    /// The state to judge by. A record of a later format could change any verdict.
    pub fn state(&self) -> Result<&State> {
        match self.fold.newer {
            None => Ok(&self.fold.state),
            Some(format) => Err(Error::new(format!(
                "the journal has records of format {format}, which is too new"
            ))
            .hint("upgrade kittyclaw; `receipt write` still works meanwhile")),
        }
    }

    /// As much of the state as this release understands: for recording, never for a verdict.
    pub fn known_state(&self) -> &State {
        &self.fold.state
    }

    /// The damage that the fold has met. There may be more behind the checkpoint.
    pub fn damage(&self) -> Option<Damage> {
        self.fold.damage
    }

    /// All the damage in the file, for a decision that rests on a search having found nothing.
    pub fn all_damage(&self) -> Result<Option<Damage>> {
        let Some(file) = self
            .file
            .as_deref()
            .filter(|file| !self.unread.is_in(*file))
        else {
            return Ok(self.damage());
        };
        // The next fold then reads everything, so the watchdog meets the damage too.
        self.storage.discard(CHECKPOINT);
        let mut damage = None;
        scan::scan(
            scan::blocks(file, 0..self.len, 1),
            line::decode_link,
            |piece, _| {
                if matches!(piece.found, Found::Damage) {
                    Damage::note(&mut damage, piece);
                }
                Ok(())
            },
        )?;
        Ok(damage)
    }

    /// How many records are damaged on the remote, with no good copy here.
    pub fn remote_losses(&self) -> usize {
        journal::remote_losses(&*self.storage).len()
    }

    /// Whether the record with this id counts for nothing: it has been withdrawn, or the seal rejects it.
    pub fn is_voided(&self, id: RecordId) -> bool {
        self.fold.state.voided.contains(&id) || self.fold.state.seals.rejected.contains_key(&id)
    }

    /// The record at a place that the state names.
    pub fn record_at(&self, place: Place) -> Option<Stored> {
        let line = place.read(self.file.as_deref()?).ok()?;
        Some(Stored::new(line::decode(&line)?, &line))
    }

    /// Visits, in file order, the records from `offset` on that hold `needle`.
    fn search(&self, offset: u64, needle: &str, visit: impl FnMut(Record, &[u8])) -> Result<()> {
        self.file.as_deref().map_or(Ok(()), |file| {
            scan::search(file, offset..self.len, needle, visit)
        })
    }

    fn collect(&self, needle: &str, keep: impl Fn(&Record) -> bool) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        self.search(0, needle, |record, line| {
            if keep(&record) {
                found.push(Stored::new(record, line));
            }
        })?;
        found.sort_by_key(|stored| stored.record.key());
        found.dedup_by_key(|stored| stored.record.id);
        Ok(found)
    }

    /// A run's receipts and steps on every channel, voided ones too, in fold order.
    pub fn run(&self, run: &RunId) -> Result<Vec<Stored>> {
        let ours = |record: &Record| matches!(&record.body, Body::Receipt(r) | Body::Step(r) if r.run == *run);
        self.collect(&line::needle("run", run), ours)
    }

    /// The records of one kind, in fold order.
    pub fn of_kind(&self, kind: &str) -> Result<Vec<Stored>> {
        self.collect(&line::needle("kind", kind), |_| true)
    }

    /// The records that consume or void a receipt.
    pub fn remarks_on(&self, id: RecordId) -> Result<Vec<Stored>> {
        let about = |record: &Record| {
            matches!(&record.body, Body::Consumed(r) | Body::Voided(r) if r.receipt == id)
                && !self.is_voided(record.id)
        };
        self.collect(&line::needle("receipt", &id.to_string()), about)
    }

    /// The records whose ids begin with these digits.
    pub fn with_id_prefix(&self, prefix: &str) -> Result<Vec<Stored>> {
        self.collect(
            &format!(r#"{{"id":"{}"#, prefix.to_ascii_lowercase()),
            |record| record.id.starts_with(prefix),
        )
    }

    /// Visits, in file order, at least those of a channel's receipts that are dated or labelled
    /// `since` or later, voided ones too. Older stretches of the file are not read.
    pub fn receipts(
        &self,
        channel: Option<&ChannelName>,
        since: Instant,
        visit: impl FnMut(&Record, &Receipt, &[u8]),
    ) -> Result<()> {
        let wanted = |name: &ChannelName| channel.is_none_or(|channel| channel == name);
        let channels = self
            .fold
            .state
            .channels
            .iter()
            .filter(|(name, _)| wanted(name));
        let Some(offset) = channels
            .filter_map(|(_, state)| state.offset_since(since))
            .min()
        else {
            return Ok(());
        };
        self.receipts_from(channel, offset, visit)
    }

    /// Where the file ended. A later snapshot can be searched from there for what is new.
    pub fn end(&self) -> u64 {
        self.unfinished.map_or(self.len, |place| place.offset)
    }

    /// Visits, in file order, a channel's receipts from `offset` on, voided ones too.
    pub fn receipts_from(
        &self,
        channel: Option<&ChannelName>,
        offset: u64,
        mut visit: impl FnMut(&Record, &Receipt, &[u8]),
    ) -> Result<()> {
        let wanted = |name: &ChannelName| channel.is_none_or(|channel| channel == name);
        let needle = channel.map_or_else(
            || line::needle("kind", "receipt"),
            |name| line::needle("channel", name),
        );
        self.search(offset, &needle, |record, line| {
            if let Some(receipt) = record.receipt().filter(|receipt| wanted(&receipt.channel)) {
                visit(&record, receipt, line);
            }
        })
    }
}

impl Stored {
    /// Who the record says that it is from. No fold needs that, so it is read only on request.
    pub fn author(&self) -> Author {
        serde_json::from_str(&self.line).unwrap_or_default()
    }

    /// Pairs a record with the line that it was read from.
    pub fn new(record: Record, line: &[u8]) -> Self {
        Self {
            record,
            line: String::from_utf8_lossy(line).into_owned(),
        }
    }
}

/// The line itself.
impl serde::Serialize for Stored {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &serde_json::value::RawValue =
            serde_json::from_str(&self.line).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}
