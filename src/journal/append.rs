//! Deciding and appending under one lock. `Ok` means that the records are on disk.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;

use super::line::{self, Content};
use super::scan::Place;
use super::{Journal, Snapshot, Stored};
use crate::error::{Context, Error, Result};
use crate::model::record::{Body, Record};
use crate::sys::disk;
use crate::sys::lock::Lock;
use crate::time::Instant;

/// A record before it has its place in the chain.
#[derive(Debug, Clone)]
pub struct Draft {
    pub body: Body,
    /// When it happened, if that is not now.
    pub at: Option<Instant>,
}

impl From<Body> for Draft {
    fn from(body: Body) -> Self {
        Self { body, at: None }
    }
}

/// A snapshot that nobody else can append to. Never hold one across a child process or the network.
pub struct Writer<'a> {
    journal: &'a Journal,
    snapshot: Snapshot,
    unfinished: Option<Place>,
    _lock: Lock,
}

impl Journal {
    pub(super) fn acquire(&self) -> Result<Lock> {
        Lock::acquire(&self.beside("lock"), self.sharing)
    }

    pub fn lock(&self) -> Result<Writer<'_>> {
        let lock = self.acquire()?;
        let cannot = || format!("cannot open {}", self.path.display());
        let file = self.sharing.open(&self.path).context(cannot)?;
        // The clock is read under the lock, so that racing checks judge in the order of their times.
        let (len, now) = (file.metadata().context(cannot)?.len(), self.clock.now());
        let replay = self.catch_up(&file, len, now)?;
        if let Some(settled) = &replay.settled {
            self.save_checkpoint(settled);
        }
        let snapshot = Snapshot {
            file: Some(file),
            len,
            fold: replay.fold,
            now,
        };
        Ok(Writer {
            journal: self,
            snapshot,
            unfinished: replay.unfinished,
            _lock: lock,
        })
    }

    /// Keeps bytes that are about to leave the journal.
    pub(super) fn quarantine(&self, lines: &[u8]) -> Result<()> {
        let path = self.beside("quarantine");
        let keep = || {
            let file = self.sharing.open(&path)?;
            disk::write(&file, lines)?;
            disk::sync(&file)?;
            disk::sync_dir(disk::parent(&path))
        };
        keep().context(|| format!("cannot write {}", path.display()))
    }
}

impl Deref for Writer<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Writer<'_> {
    pub(super) fn file(&self) -> &File {
        self.snapshot
            .file
            .as_ref()
            .expect("a writer creates the file")
    }

    pub fn append_one(&mut self, draft: impl Into<Draft>) -> Result<Stored> {
        Ok(self
            .append([draft.into()])?
            .pop()
            .expect("one draft makes one record"))
    }

    /// Appends all of the drafts in one write, and folds them into the state.
    pub fn append(&mut self, drafts: impl IntoIterator<Item = Draft>) -> Result<Vec<Stored>> {
        let now = self.now;
        let (mut seq, mut prev) = (self.fold.high.0, self.fold.last.map(|last| last.id));
        let mut stored = Vec::new();
        let mut bytes = Vec::new();
        for Draft { body, at } in drafts {
            let (at, recorded_at) = (at.unwrap_or(now).to_millis(), at.map(|_| now));
            seq += 1;
            let (id, line) = line::encode(&Content {
                seq,
                prev,
                at,
                recorded_at,
                body: &body,
            })?;
            writeln!(bytes, "{line}").expect("a vector accepts every write");
            stored.push(Stored {
                record: Record {
                    id,
                    seq,
                    prev,
                    at,
                    recorded_at,
                    body,
                },
                line,
            });
            prev = Some(id);
        }
        let mut offset = self.append_lines(&bytes)?;
        for Stored { record, line } in &stored {
            let place = Place {
                offset,
                len: line.len() as u32,
            };
            let number = self.fold.last.map_or(1, |last| last.line + 1);
            self.snapshot.fold.push(record, place, number, now);
            offset = place.end() + 1;
        }
        Ok(stored)
    }

    /// Appends whole lines as they are, and returns the offset of the first.
    pub(super) fn append_lines(&mut self, lines: &[u8]) -> Result<u64> {
        if lines.is_empty() {
            return Ok(self.len);
        }
        let path = self.journal.path.display();
        let cannot = || format!("cannot append to {path}");
        if let Some(unfinished) = self.unfinished {
            let bytes = unfinished.read(self.file())?;
            self.journal.quarantine(&[&bytes[..], b"\n"].concat())?;
            disk::truncate(self.file(), unfinished.offset).context(cannot)?;
            (self.snapshot.len, self.unfinished) = (unfinished.offset, None);
        }
        let start = self.len;
        let mid_line =
            start > 0 && disk::read_at(self.file(), start - 1, 1).context(cannot)? != b"\n";
        let bytes = [if mid_line { &b"\n"[..] } else { b"" }, lines].concat();
        if let Err(error) = disk::write(self.file(), &bytes)
            .context(cannot)
            .and_then(|()| self.sync())
        {
            // After a failed sync the kernel may show bytes that it will never write. Taking them
            // back makes a repeat of the command write them again instead of trusting them.
            let _ = disk::truncate(self.file(), start);
            return Err(error);
        }
        self.snapshot.len += bytes.len() as u64;
        Ok(start + u64::from(mid_line))
    }

    /// Also for a record that is found already written: its writer may have died before syncing.
    pub fn sync(&self) -> Result<()> {
        let dir = disk::parent(&self.journal.path);
        let sync = || {
            disk::sync(self.file())?;
            disk::sync_dir(dir)?;
            // Until the journal is some way along, its folder may itself be new.
            if self.len < 4096 {
                disk::sync_dir(disk::parent(dir))
            } else {
                Ok(())
            }
        };
        sync().map_err(|cause| {
            Error::new(format!(
                "outcome unknown: cannot sync {} to disk: {cause}",
                self.journal.path.display()
            ))
            .hint("check the disk, then repeat this command alone, not the work that it records")
        })
    }
}
