//! What a decision works with: the journal as it stands, and the records that it wants to add.

use std::ops::Deref;

use super::masking::mask_text;
use super::{Snapshot, Stored};
use crate::error::Result;
use crate::ledger::journal::Place;
use crate::ledger::journal::line::{self, Draft, Writer};
use crate::model::{Body, Record};
use crate::sys::secrets::Masker;
use crate::time::Instant;

/// A snapshot that records can be added to. They reach the journal together, and only if the
/// decision returns `Ok`. The state shows them at once; searches do not.
pub struct Transaction {
    pub(super) snapshot: Snapshot,
    /// The lines of the added records.
    pub(super) staged: Vec<u8>,
    pub(super) rests_on_earlier: bool,
    pub(super) offline: bool,
    /// Whether the transaction is a dry run, which writes nothing and so asks for no signature.
    pub(super) is_rehearsal: bool,
    writer: Writer,
}

impl Deref for Transaction {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Transaction {
    pub(super) fn on(snapshot: Snapshot, writer: Writer, offline: bool) -> Self {
        Self {
            writer,
            is_rehearsal: false,
            snapshot,
            staged: Vec::new(),
            rests_on_earlier: false,
            offline,
        }
    }

    /// As [`Snapshot::recheck`]. The first call must come before any record is added.
    pub fn recheck(&mut self) -> Result<()> {
        debug_assert!(self.staged.is_empty() || self.is_rechecked);
        self.snapshot.recheck()
    }

    /// Whether this decision should have been checked against the remote, but was not.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// Drops the records that have been added, so that nothing is written. The state still shows them.
    pub fn abandon(&mut self) {
        self.staged.clear();
    }

    /// How many bytes the added records take.
    pub fn size(&self) -> usize {
        self.staged.len()
    }

    /// Adds a record that is dated now.
    pub fn add(&mut self, body: Body) -> Result<Stored> {
        self.add_dated(body, None)
    }

    /// Adds a record dated `at`, or else now, with the secrets in its text masked. A record that the policy would
    /// reject is refused, and leaves the transaction unchanged.
    pub fn add_dated(&mut self, mut body: Body, at: Option<Instant>) -> Result<Stored> {
        mask_text(&mut body, &Masker::current());
        if let Body::Retry(retry) = &mut body
            && let Some(subject) = &mut retry.subject
        {
            *subject = self.snapshot.stored_subject(&retry.channel, subject);
        }
        let fold = &mut self.snapshot.fold;
        let now = self.snapshot.now;
        let seq = fold.high.0 + 1;
        let prev = fold.last.map(|last| last.id);
        let recorded_at = at.map(|_| now);
        let at = at.unwrap_or(now).to_millis();
        let (id, line) = line::encode(
            &Draft {
                seq,
                prev,
                at,
                recorded_at,
                body: &body,
            },
            &self.writer,
        )?;
        let endorsement = self
            .writer
            .signer
            .as_ref()
            .and_then(|_| line::decode(line.as_bytes())?.endorsement);
        let record = Record {
            id,
            seq,
            prev,
            at,
            recorded_at,
            body,
            endorsement,
        };
        if let Some(rejection) = fold.state.rejection(&record)
            && !self.is_rehearsal
        {
            return Err(rejection.refusal());
        }
        let place = Place {
            offset: fold.end() + 1,
            len: line.len() as u32,
        };
        fold.push(
            &record,
            place,
            fold.last.map_or(1, |last| last.line + 1),
            now,
        );

        self.staged.extend([line.as_bytes(), b"\n"].concat());
        Ok(Stored {
            record,
            line,
            is_void: false,
        })
    }

    /// Makes the records added from now on sort after those numbered up to `seq`.
    pub(super) fn follow(&mut self, seq: u64) {
        let high = &mut self.snapshot.fold.high;
        high.0 = high.0.max(seq);
    }

    /// Returns an existing record as the transaction's result. The record's writer may have died before it reached the
    /// disk, so the journal is synced to disk before the transaction ends.
    pub fn repeat(&mut self, earlier: &Stored) -> Stored {
        self.rests_on_earlier = true;
        earlier.clone()
    }
}
