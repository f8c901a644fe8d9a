//! What a decision works with: the journal as it stands, and the records that it wants to add.

use std::ops::Deref;

use super::{Snapshot, Stored};
use crate::error::Result;
use crate::ledger::journal::Place;
use crate::ledger::journal::line::{self, Draft, Writer};
use crate::model::{Body, Briefing, ChannelName, Receipt, Record, RunId, SendEvent, WorkSubject};
use crate::sys::secrets::{Masker, stand_in};
use crate::time::Instant;

/// The `meta` keys that say which row of a queue was posted. Masking them would get the row posted again.
const POST_KEYS: [&str; 3] = ["postId", "plannedFor", "postedAt"];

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

    /// As [`Snapshot::run_as_typed`], so that no decision overlooks a run that another writer masked.
    pub fn run(&self, run: &RunId) -> Result<Vec<Stored>> {
        self.snapshot.run_as_typed(run)
    }

    /// Whether this decision should have been checked against the remote, but was not.
    pub fn is_offline(&self) -> bool {
        self.offline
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
        let (fold, now) = (&mut self.snapshot.fold, self.snapshot.now);
        let (seq, prev) = (fold.high.0 + 1, fold.last.map(|last| last.id));
        let (at, recorded_at) = (at.unwrap_or(now).to_millis(), at.map(|_| now));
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
        if let Some(rejection) = fold.state.rejection(&record).filter(|_| !self.is_rehearsal) {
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
        Ok(Stored { record, line })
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

impl Snapshot {
    /// As [`Self::run`], whether each writer stored the id as it was typed or as its stand-in.
    pub fn run_as_typed(&self, typed: &RunId) -> Result<Vec<Stored>> {
        let mut records = self.run(typed)?;
        let masked = RunId::from(stand_in(typed));
        if masked != *typed {
            records.extend(self.run(&masked)?);
            records.sort_by_key(|stored| stored.record.key());
        }
        Ok(records)
    }

    /// The id under which to store the run `typed`: the one that its latest record has, if it has any.
    pub fn stored_run(&self, typed: &RunId) -> Result<RunId> {
        let records = self.run_as_typed(typed)?;
        let latest = records
            .iter()
            .rev()
            .find_map(|stored| stored.record.receipt());
        Ok(match latest {
            Some(receipt) => receipt.run.clone(),
            None => Masker::current().name(typed).into(),
        })
    }

    /// The name under which the attempts on the subject `typed` are counted.
    pub fn stored_subject(&self, channel: &ChannelName, typed: &WorkSubject) -> WorkSubject {
        let state = self.known_state().channel(channel);
        let is_in_use = |name: &str| {
            state
                .all_tries()
                .any(|(subject, _)| subject.is_some_and(|subject| subject == name))
        };
        Masker::current().name_in_use(typed, is_in_use).into()
    }
}

/// Masks the text of a record that is only read by people. A value that is compared, such as a run id, is left alone:
/// the decision needs its stored spelling before it adds the record. A post's text is public, and identifies its row.
fn mask_text(body: &mut Body, masker: &Masker) {
    let message = match body {
        Body::Receipt(receipt) | Body::Step(receipt) => return mask_receipt(receipt, masker),
        Body::Consumed(remark) | Body::Voided(remark) => remark.message.as_mut(),
        Body::Retry(retry) => retry.message.as_mut(),
        Body::Freeze(freeze) => freeze.message.as_mut(),
        Body::Incident(change) => {
            if let Some(details) = &mut change.details {
                mask_briefing(details, masker);
            }
            change.message.as_mut()
        }
        Body::Send(change) => match &mut change.event {
            SendEvent::Failed { message, .. } | SendEvent::Unknown { message } => Some(message),
            SendEvent::Claimed { .. } | SendEvent::Released => None,
        },
        Body::Notice(_)
        | Body::Pause(_)
        | Body::Repair(_)
        | Body::Sighting(_)
        | Body::Timetable(_)
        | Body::Offer(_)
        | Body::Withdrawn(_)
        | Body::Confirmed(_)
        | Body::Seal(_)
        | Body::Unknown
        | Body::Newer(_) => None,
    };
    if let Some(message) = message {
        *message = masker.message(message);
    }
}

/// An imported line and shared output are not masked here, because they must be masked before they are cut to size.
fn mask_receipt(receipt: &mut Receipt, masker: &Masker) {
    let Receipt {
        work,
        observed,
        notes,
        ..
    } = receipt;
    let mut texts = Vec::from_iter(notes.message.iter_mut().chain(&mut observed.url));
    texts.extend(
        work.targets
            .iter_mut()
            .filter_map(|target| target.url.as_mut()),
    );
    for probe in &mut observed.probes {
        texts.push(&mut probe.url);
        texts.extend(&mut probe.error);
    }
    if let Some(announcement) = &mut notes.announce {
        texts.extend(&mut announcement.commits);
    }
    for text in texts {
        *text = masker.message(text);
    }

    let mask_pair = |(key, value): (String, String)| {
        if work.post.is_some() && POST_KEYS.contains(&key.as_str()) {
            (key, value)
        } else {
            (masker.name(&key), masker.value_of(&key, &value))
        }
    };
    notes.meta = std::mem::take(&mut notes.meta)
        .into_iter()
        .map(mask_pair)
        .collect();
}

/// Masks the text of a notice's details.
pub fn mask_briefing(details: &mut Briefing, masker: &Masker) {
    for text in [
        &mut details.message,
        &mut details.output,
        &mut details.advice,
    ]
    .into_iter()
    .flatten()
    {
        *text = masker.message(text);
    }
}
