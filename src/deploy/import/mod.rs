//! Imports older logs into the journal, keeping each entry's original time.
//!
//! Entries are sorted and compared with the journal in memory, at about fifty bytes each. Their text is
//! spooled to a temporary file.

mod failure_signs;
mod mapping;

mod source;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use self::mapping::{Details, IMPORTED, Reading};
pub use self::mapping::{Mapping, Pattern};
use crate::error::{Context, Error, Result};
use crate::ledger::Snapshot;
use crate::ledger::journal::Place;
use crate::model::{ChannelName, Notes, Origin, Receipt, RunId, Status};
use crate::sys::secrets::{Masker, stand_in};
use crate::sys::{digest, disk};
use crate::time::Instant;

/// The log that is imported by default, relative to git's common directory.
pub const DEFAULT_LOG: &str = "kittyclaw/daily-deploy-success.jsonl";

/// A line that could not be read as a receipt, and why. The strings are shared between lines, because one wrong flag
/// can make every line fail with the same message.
#[derive(Debug, Clone, Serialize)]
pub struct BadLine {
    pub file: Arc<str>,
    pub line: u64,
    pub message: Arc<str>,
}

/// The key that identifies duplicate entries: a digest of the run id and, if the log names the run, of the line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    run: [u8; 16],
    line: Option<[u8; 8]>,
}

impl Identity {
    fn of(run: &RunId, original: Option<&str>) -> Self {
        fn short<const N: usize>(text: &str) -> [u8; N] {
            let digest = digest::sha256(&[text.as_bytes()]);
            std::array::from_fn(|index| digest[index])
        }
        // A line that names no run has got an id that is already a digest of the line.
        if run.starts_with(IMPORTED) {
            return Self {
                run: short(run),
                line: None,
            };
        }
        // A stored run id or line may still have its secrets, and must match the same one without them.
        Self {
            run: short(&stand_in(run)),
            line: original.map(|line| short(&Masker::current().log_line(line))),
        }
    }
}

struct Entry {
    identity: Identity,
    at: Instant,
    status: Status,
    /// Whether the entry is a failure only because `--success` did not list its status.
    is_unlisted: bool,
    has_commit: bool,
    is_in_journal: bool,
    /// The position of the entry's `Details` in the temporary file.
    details: Place,
}

/// The entries read so far.
pub struct Batch {
    entries: Vec<Entry>,
    spool: BufWriter<File>,
    spooled: u64,
    has_success: bool,
    /// Whether any entry names a commit.
    pub has_commit: bool,
    /// The lines that count as failures only because `--success` did not list their status. They are collected only
    /// until the first success is read.
    unlisted: Vec<BadLine>,
    unreadable: Vec<BadLine>,
    skipped: usize,
}

/// The deduplicated entries of all the logs.
pub struct SortedEntries {
    /// The entries, sorted by identity.
    entries: Vec<Entry>,
    /// Indices of `entries`, oldest first.
    order: Vec<usize>,
    spool: File,
    /// The journal offset up to which the entries have been compared.
    compared: u64,
    /// Whether the caller gave a zone or time format. If so, an entry whose receipt was voided is imported again when
    /// its time now differs.
    pub corrects_times: bool,
    /// How many lines were read as receipts, repeats included.
    pub lines: usize,
    /// How many lines the pattern or the conditions left out.
    pub skipped: usize,
    pub unreadable: Vec<BadLine>,
}

fn cannot_spool() -> String {
    format!(
        "cannot use a temporary file in {}, which TMPDIR sets",
        std::env::temp_dir().display()
    )
}

impl Batch {
    /// A batch with no entries.
    pub fn new() -> Result<Self> {
        let spool = BufWriter::new(tempfile::tempfile().context(cannot_spool)?);
        Ok(Self {
            entries: Vec::new(),
            spool,
            spooled: 0,
            has_success: false,
            has_commit: false,
            unlisted: Vec::new(),
            unreadable: Vec::new(),
            skipped: 0,
        })
    }

    /// Reads one file, where `-` is standard input. `progress` is called for each line.
    pub fn read_file(
        &mut self,
        path: &Path,
        mapping: &Mapping<'_>,
        progress: &dyn Fn(),
    ) -> Result<()> {
        if path == Path::new("-") {
            return self.read(io::stdin().lock(), "standard input", mapping, progress);
        }
        let name = path.to_string_lossy();
        self.read(
            File::open(path).context(|| format!("cannot read {name}"))?,
            &name,
            mapping,
            progress,
        )
    }

    fn read(
        &mut self,
        log: impl Read,
        name: &str,
        mapping: &Mapping<'_>,
        progress: &dyn Fn(),
    ) -> Result<()> {
        let mut last = BadLine {
            file: name.into(),
            line: 0,
            message: "".into(),
        };
        let mut blame = |line, message: &str| {
            last.line = line;
            if *last.message != *message {
                last.message = message.into();
            }
            last.clone()
        };
        let mut visit = |line, text: Result<&str, String>| {
            progress();
            match text.and_then(|text| mapping.read(text)) {
                Ok(Some(reading)) => {
                    if !self.has_success
                        && let Some(cause) = &reading.unlisted
                    {
                        self.unlisted.push(blame(line, cause));
                    }
                    self.keep(&reading)?;
                }
                Ok(None) => self.skipped += 1,
                Err(cause) => self.unreadable.push(blame(line, &cause)),
            }
            Ok(())
        };
        source::read(log, mapping, &mut visit).map_err(|error: Error| error.within(name))
    }

    fn keep(&mut self, reading: &Reading) -> io::Result<()> {
        let bytes = serde_json::to_vec(&reading.details)?;
        self.spool.write_all(&bytes)?;
        self.entries.push(Entry {
            identity: Identity::of(&reading.details.run, Some(&reading.details.original)),
            at: reading.at,
            status: reading.status,
            is_unlisted: reading.unlisted.is_some(),
            has_commit: reading.details.commit.is_some(),
            is_in_journal: false,
            details: Place {
                offset: self.spooled,
                len: bytes.len() as u32,
            },
        });
        self.spooled += bytes.len() as u64;
        self.has_commit |= reading.details.commit.is_some();
        self.has_success |= reading.status == Status::Success;
        Ok(())
    }

    /// Deduplicates and sorts the entries. If no entry was a success, those with an unlisted status are reported as
    /// unreadable instead of imported.
    pub fn finish(self) -> Result<SortedEntries> {
        let Self {
            mut entries,
            mut unreadable,
            ..
        } = self;
        // A mistyped `--success` would otherwise record a whole log as failures, permanently.
        if !self.has_success {
            entries.retain(|entry| !entry.is_unlisted);
            unreadable.extend(self.unlisted);
        }
        let lines = entries.len();
        entries.sort_unstable_by_key(|entry| (entry.identity, entry.details));
        entries.dedup_by_key(|entry| entry.identity);
        let mut order: Vec<_> = (0..entries.len()).collect();
        order.sort_unstable_by_key(|index| (entries[*index].at, entries[*index].details));
        let spool = self.spool.into_inner().context(cannot_spool)?;
        Ok(SortedEntries {
            entries,
            order,
            spool,
            compared: 0,
            corrects_times: false,
            lines,
            skipped: self.skipped,
            unreadable,
        })
    }
}

impl SortedEntries {
    /// Marks the entries that are already in the journal. Only the records added since the last call are read.
    pub fn compare(&mut self, snapshot: &Snapshot, channel: Option<&ChannelName>) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        snapshot.receipts_from(channel, self.compared, |record, receipt, is_void| {
            let known = Identity::of(&receipt.run, receipt.notes.original.as_deref());
            // An earlier import may have masked other parts of the line, which leaves its time and status to go by.
            let may_be_masked = receipt
                .notes
                .original
                .as_ref()
                .is_some_and(|line| line.contains("***") || line.contains("://"));
            let first = self
                .entries
                .partition_point(|entry| entry.identity.run < known.run);
            for entry in self.entries[first..]
                .iter_mut()
                .take_while(|entry| entry.identity.run == known.run)
            {
                // A run that kittyclaw itself recorded matches every imported line with that run id.
                let is_same = known.line.is_none()
                    || known.line == entry.identity.line
                    || may_be_masked
                        && entry.at.to_millis() == record.at
                        && entry.status == receipt.status;
                // A line whose receipt was voided may be imported again, but only if it now gives a different receipt.
                let is_corrected = is_void
                    && (entry.status != receipt.status
                        || self.corrects_times && entry.at != record.at
                        || entry.has_commit && receipt.origin.commit.is_none());
                entry.is_in_journal |= is_same && !is_corrected;
            }
        })?;
        self.compared = snapshot.end();
        Ok(())
    }

    /// How many distinct entries there are.
    pub fn count(&self) -> usize {
        self.order.len()
    }

    /// The number of distinct entries that are not yet in the journal.
    pub fn lacking(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| !entry.is_in_journal)
            .count()
    }

    /// The receipt and time of the entry at `position`, counted from the oldest. `None` if the journal
    /// already has the entry.
    pub fn receipt(
        &self,
        position: usize,
        channel: &ChannelName,
    ) -> Result<Option<(Instant, Receipt)>> {
        let entry = &self.entries[self.order[position]];
        if entry.is_in_journal {
            return Ok(None);
        }
        let bytes = disk::read_at(
            &self.spool,
            entry.details.offset,
            entry.details.len as usize,
        )
        .context(cannot_spool)?;
        let Details {
            run,
            commit,
            original,
        } = serde_json::from_slice(&bytes).context(cannot_spool)?;
        let receipt = Receipt {
            channel: channel.clone(),
            run,
            status: entry.status,
            origin: Origin {
                commit,
                ..Origin::default()
            },
            notes: Notes {
                original: Some(original),
                ..Notes::default()
            },
            ..Receipt::default()
        };
        Ok(Some((entry.at, receipt)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arbitrary_bytes_are_each_imported_or_listed() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mapping = Mapping::lenient(Instant::from_unix(1_800_000_000));
        let mut batch = Batch::new().unwrap();
        for lines in 1..=3000 {
            let mut bytes =
                br#"{"ts":"2026-08-30 11:30","status":"Success","n":[{"a":"\u00e9"}]}"#.to_vec();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(1..bytes.len());
                bytes[at] = Some(rng.u8(..)).filter(|byte| *byte != b'\n').unwrap_or(0);
            }
            // The valid first line makes the log parse as JSON Lines, however the second line was corrupted.
            batch
                .read(b"{}\n".chain(&bytes[..]), "log", &mapping, &|| ())
                .unwrap();
            assert_eq!(batch.entries.len() + batch.unreadable.len(), 2 * lines);
        }
    }

    #[test]
    fn a_line_that_was_stored_with_its_password_is_still_a_duplicate() {
        let of = |line| Identity::of(&"r7".into(), Some(line));
        assert!(of("r7 password=walnut ok") == of("r7 password=*** ok"));
        assert!(of("r7 password=walnut ok") != of("r7 password=*** failed"));
    }
}
