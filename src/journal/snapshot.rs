//! The journal as it stood at one moment: its folded state, and searches of its records.

use std::fs::File;
use std::io::ErrorKind;

use super::replay::{self, Damage, Fold, Replay};
use super::{Journal, checkpoint, line, scan};
use crate::error::{Context, Error, Result};
use crate::model::record::{Body, Id, Receipt, Record};
use crate::state::State;
use crate::time::Instant;

pub struct Snapshot {
    pub(super) file: Option<File>,
    pub(super) len: u64,
    pub(super) fold: Fold,
    pub now: Instant,
}

/// A record with its line, which may hold keys that this release does not know.
#[derive(Debug, Clone)]
pub struct Stored {
    pub record: Record,
    pub line: String,
}

impl Journal {
    /// Takes no lock and writes nothing.
    pub fn read(&self) -> Result<Snapshot> {
        let (file, len) = self.open()?.unzip();
        let (len, now) = (len.unwrap_or(0), self.clock.now());
        let replay = file
            .as_ref()
            .map(|file| self.catch_up(file, len, now))
            .transpose()?;
        Ok(Snapshot {
            file,
            len,
            fold: replay.unwrap_or_default().fold,
            now,
        })
    }

    /// The file and its length, or `None` if nothing has been written yet.
    pub(super) fn open(&self) -> Result<Option<(File, u64)>> {
        match File::open(&self.path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((len, file)) => Ok(Some((file, len))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).context(|| format!("cannot read {}", self.path.display())),
        }
    }

    /// `settled` is set only if the checkpoint is due to move.
    pub(super) fn catch_up(&self, file: &File, len: u64, now: Instant) -> Result<Replay> {
        let base = self.load_checkpoint(file, len, now).unwrap_or_default();
        let mut replay =
            replay::replay(file, len, &base, len.saturating_sub(checkpoint::LAG), now)?;
        if !replay.rebuilt && len - base.end() < 2 * checkpoint::LAG {
            replay.settled = None;
        }
        Ok(replay)
    }
}

impl Snapshot {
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

    pub fn damage(&self) -> Option<Damage> {
        self.fold.damage
    }

    pub fn is_voided(&self, id: Id) -> bool {
        self.fold.state.voided.contains(&id)
    }

    /// Visits, in file order, the records from `offset` on that hold `needle`.
    fn search(&self, offset: u64, needle: &str, visit: impl FnMut(Record, &[u8])) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| {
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
    pub fn run(&self, run: &str) -> Result<Vec<Stored>> {
        let ours = |record: &Record| matches!(&record.body, Body::Receipt(r) | Body::Step(r) if r.run == run);
        self.collect(&line::needle("run", run), ours)
    }

    /// The records of one kind, in fold order.
    pub fn of_kind(&self, kind: &str) -> Result<Vec<Stored>> {
        self.collect(&line::needle("kind", kind), |_| true)
    }

    /// The records that consume or void a receipt.
    pub fn remarks_on(&self, id: Id) -> Result<Vec<Stored>> {
        let about = |record: &Record| matches!(&record.body, Body::Consumed(r) | Body::Voided(r) if r.receipt == id);
        self.collect(&line::needle("receipt", &id.to_string()), about)
    }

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
        channel: Option<&str>,
        since: Instant,
        mut visit: impl FnMut(&Record, &Receipt, &[u8]),
    ) -> Result<()> {
        let wanted = |name: &str| channel.is_none_or(|channel| channel == name);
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
