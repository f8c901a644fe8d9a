//! Which records this clone and the remote each have, beyond a point up to which both have the same.
//!
//! The remote's records pass through here into the journal a batch at a time, so memory grows only by a
//! few bytes for each record, and not at all with junk.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::commits::Sink;
use crate::error::{Error, Result};
use crate::git::ObjectId;
use crate::ledger::journal::scan::{self, Block, Found};
use crate::ledger::journal::{Appender, Medium, Place, Storage, line};
use crate::model::{Record, RecordId};
use crate::sys::digest;

/// How many bytes of fetched records are appended at once.
const BATCH: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };
/// The limit on individually tracked damaged lines. Beyond it, the damaged lines of each commit count as one.
const MOST_DAMAGE: usize = 10_000;

/// A record id prefix that is long enough to tell records apart.
type Key = [u8; 16];

/// Which sides are known to have a record.
#[derive(Clone, Copy, Default)]
struct Holders {
    here: bool,
    remote: bool,
}

/// A line on the remote that is no intact record.
pub(super) struct RemoteDamage {
    /// The record id that the line claims, or else the line's hash.
    pub id: RecordId,
    pub commit: Option<ObjectId>,
    /// The line number in the commit's records file; zero for a commit that has no such file.
    pub line: u64,
}

pub(super) struct Comparison<'a> {
    storage: &'a dyn Storage,
    /// The last local record that has been looked at.
    pub last: Option<(RecordId, Place)>,
    file: Option<Arc<dyn Medium>>,
    holders: HashMap<Key, Holders>,
    /// The local records that did not come from the remote, in file order.
    own: Vec<(Key, Place)>,
    /// Fetched lines that are yet to be appended, and the record in each.
    batch: Vec<u8>,
    batched: Vec<(RecordId, Range<usize>)>,
    /// The first error from this clone's journal. Once it is set, the remaining fetched lines are skipped.
    fault: Option<Error>,
    /// How many records have been appended.
    pub fetched: usize,
    /// The ids that a repair has given up as lost.
    given_up: HashSet<RecordId>,
    damage: Vec<RemoteDamage>,
    /// The number of lines read from the current commit, and its first damaged line beyond `MOST_DAMAGE`.
    lines: u64,
    unnamed_from: Option<u64>,
}

fn key(id: RecordId) -> Key {
    id.0.as_chunks().0[0]
}

impl<'a> Comparison<'a> {
    /// Starts a comparison after the local record `last`, or with `None` from the start of both journals.
    pub(super) fn after(storage: &'a dyn Storage, last: Option<(RecordId, Place)>) -> Self {
        Self {
            storage,
            last,
            file: None,
            holders: HashMap::default(),
            own: Vec::new(),
            batch: Vec::new(),
            batched: Vec::new(),
            fault: None,
            fetched: 0,
            given_up: HashSet::default(),
            damage: Vec::new(),
            lines: 0,
            unnamed_from: None,
        }
    }

    /// Scans the newly appended local records, and then appends the fetched records.
    pub(super) fn merge(&mut self, appender: &mut Appender<'_>) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let file = self.file.insert(appender.file.clone()).clone();
        if self
            .last
            .is_some_and(|(id, place)| place.id_in(&*file) != Some(id))
        {
            return Err(Error::new("the journal was repaired during the sync").hint("sync again"));
        }
        let unseen = self.last.map_or(0, |(_, place)| place.end())..appender.len;
        let mut unfinished = None;
        scan::scan(
            scan::blocks(&*file, unseen, 1),
            line::decode_repair,
            |piece, _| {
                match &piece.found {
                    Found::Record(record) => {
                        self.last = Some((record.id, piece.place));
                        self.given_up.extend(record.given_up());
                        if !std::mem::replace(
                            &mut self.holders.entry(key(record.id)).or_default().here,
                            true,
                        ) {
                            self.own.push((key(record.id), piece.place));
                        }
                    }
                    Found::Unfinished => unfinished = Some(piece.place),
                    Found::Damage => {}
                }
                Ok(())
            },
        )?;

        self.batched.retain(|(id, _)| !self.holders[&key(*id)].here);
        let lines = self
            .batched
            .iter()
            .flat_map(|(_, range)| [&self.batch[range.clone()], b"\n"]);
        let bytes = Vec::from_iter(lines).concat();
        let end = appender.append(&bytes, unfinished)? + bytes.len() as u64;
        if let Some((id, range)) = self.batched.last() {
            self.last = Some((
                *id,
                Place {
                    offset: end - 1 - range.len() as u64,
                    len: range.len() as u32,
                },
            ));
        }
        self.fetched += self.batched.len();
        for (id, _) in self.batched.drain(..) {
            self.holders.entry(key(id)).or_default().here = true;
        }
        self.batch.clear();
        Ok(())
    }

    /// The locations of the records that only this clone has, as of the last merge.
    pub(super) fn unshared(&self) -> impl Iterator<Item = Place> {
        self.own
            .iter()
            .filter(|(key, _)| !self.holders[key].remote)
            .map(|(_, place)| *place)
    }

    /// The bytes of a local record.
    pub(super) fn read(&self, place: Place) -> Result<Vec<u8>> {
        place.read(self.file.as_deref().expect("a place comes from a merge"))
    }

    /// Takes note that the remote now has every record that was unshared at the last merge.
    pub(super) fn mark_shared(&mut self) {
        for (key, _) in self.own.drain(..) {
            self.holders.entry(key).or_default().remote = true;
        }
    }

    /// Whether the record `id` is missing from both sides and has not been given up as lost.
    pub(super) fn lacks(&self, id: RecordId) -> bool {
        !self.holders.contains_key(&key(id)) && !self.given_up.contains(&id)
    }

    /// The damage that neither a good copy nor a repair has dealt with.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = &RemoteDamage> {
        self.damage.iter().filter(|damage| self.lacks(damage.id))
    }

    fn take(&mut self, record: &Record, bytes: &[u8]) {
        self.given_up.extend(record.given_up());
        let holders = self.holders.entry(key(record.id)).or_default();
        if !std::mem::replace(&mut holders.remote, true) && !holders.here {
            self.batched
                .push((record.id, self.batch.len()..self.batch.len() + bytes.len()));
            self.batch.extend(bytes);
        }
    }

    fn take_damage(&mut self, bytes: &[u8]) {
        if self.damage.len() < MOST_DAMAGE {
            let id = line::claimed_id(bytes).unwrap_or_else(|| RecordId(digest::sha256(&[bytes])));
            self.damage.push(RemoteDamage {
                id,
                commit: None,
                line: self.lines,
            });
        } else {
            self.unnamed_from.get_or_insert(self.lines);
        }
    }
}

impl Sink for Comparison<'_> {
    fn line(&mut self, bytes: &[u8]) {
        self.lines += 1;
        let text = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.is_empty() || self.fault.is_some() {
            return;
        }
        match line::decode_repair(text) {
            Some(record) => self.take(&record, text),
            None if text.len() < line::START.len()
                || memchr::memmem::find(text, line::START).is_none() =>
            {
                self.take_damage(text)
            }
            // A bad line may have intact records inside it.
            None => {
                for piece in Block::whole(text.into()).cut(line::decode_repair) {
                    let bytes = &text[piece.place.offset as usize..piece.place.end() as usize];
                    match &piece.found {
                        Found::Record(record) => self.take(record, bytes),
                        Found::Damage | Found::Unfinished => self.take_damage(bytes),
                    }
                }
            }
        }
        if self.batch.len() >= BATCH {
            self.fault = Appender::lock(self.storage)
                .and_then(|mut appender| self.merge(&mut appender))
                .err();
        }
    }

    fn end(&mut self, commit: ObjectId, has_records: bool) {
        if let Some(line) = self.unnamed_from.take().or((!has_records).then_some(0)) {
            self.damage.push(RemoteDamage {
                id: RecordId(digest::sha256(&[commit.as_bytes()])),
                commit: None,
                line,
            });
        }
        let of_commit = self
            .damage
            .iter_mut()
            .rev()
            .take_while(|damage| damage.commit.is_none());
        of_commit.for_each(|damage| damage.commit = Some(commit));
        self.lines = 0;
    }
}
