//! One conversation with the remote: pulling what is new there, and offering what is new here.
//!
//! An exchange looks only at what lies beyond its [`Cursor`]. Whenever that does not fit, or the
//! remote holds damage, both sides are compared in full.

use std::time::Duration;

use foldhash::HashSet;
use serde::Serialize;

use super::cursor::Cursor;
use super::fetched::Fetched;
use super::{Ledger, Link};
use crate::error::{Error, Result};
use crate::git::ObjectId;
use crate::journal::scan::{self, Found};
use crate::journal::{self, Appender, Guard, Note, Place, line};
use crate::model::RecordId;
use crate::sys::text::count;

/// A rejection while the remote stands still may be another push holding its lock, but not for long.
const MOST_REJECTIONS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The time allowed for finding out what became of a push that used up the time limit.
const LAST_LOOK: Duration = Duration::from_secs(5);

/// What an exchange moved.
#[derive(Debug, Default, Serialize)]
pub struct Traffic {
    pub remote: String,
    pub fetched: usize,
    pub pushed: usize,
    pub warnings: Vec<String>,
}

/// Why an exchange ended early.
#[derive(Debug, Clone)]
pub(super) struct Setback {
    pub error: Error,
    /// Whether the remote answered in a way that speaks against going on without it: its journal
    /// is gone, or other clones are busy with it.
    pub is_warning_sign: bool,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self {
            error,
            is_warning_sign: false,
        }
    }
}

/// The records that only this clone holds.
#[derive(Default)]
pub(super) struct Outgoing {
    pub bytes: Vec<u8>,
    /// The last record in the local file.
    last: Option<(RecordId, Place)>,
}

/// An exchange in progress. Only one process in a clone has one at a time.
pub(super) struct Exchange<'a> {
    ledger: &'a Ledger,
    link: &'a Link,
    /// By the clock's `elapsed`.
    deadline: Duration,
    cursor: Cursor,
    /// The remote's newest commit, as far as this clone knows.
    pub tip: Option<ObjectId>,
    fetched: Fetched,
    /// The pushes that failed, and those of them in a row after which the remote had not moved.
    failures: u32,
    rejections: u32,
    has_warned_of_losses: bool,
    pub traffic: Traffic,
    _lock: Guard,
}

impl<'a> Exchange<'a> {
    /// Begins an exchange that may take `limit`, by pulling.
    pub(super) fn begin(
        ledger: &'a Ledger,
        link: &'a Link,
        limit: Duration,
    ) -> Result<Self, Setback> {
        let (storage, deadline) = (&*ledger.storage, ledger.clock.elapsed() + limit);
        let busy = || Error::new("another sync in this clone did not finish in time");
        let lock = storage.lock_sync(limit)?.ok_or_else(busy)?;
        let cursor = Cursor::load(storage, link)
            .filter(|cursor| cursor.record.is_some() && cursor.lineage.is_some())
            .unwrap_or_default();
        let mut exchange = Self {
            ledger,
            link,
            deadline,
            tip: cursor.commit.as_ref().and_then(|hex| hex.parse().ok()),
            cursor,
            fetched: Fetched::default(),
            failures: 0,
            rejections: 0,
            has_warned_of_losses: false,
            traffic: Traffic {
                remote: link.remote.name(),
                ..Traffic::default()
            },
            _lock: lock,
        };
        exchange.pull()?;
        Ok(exchange)
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.ledger.clock.elapsed())
    }

    /// Reads the commits that the remote has gained.
    fn pull(&mut self) -> Result<(), Setback> {
        let remote = &self.link.remote;
        let tip = remote.tip(self.time_left())?;
        if tip.is_none() && !self.link.may_create {
            let error = Error::new(format!("{} does not exist there", remote.reference()))
                .hint("if it was deleted, run `kittyclaw journal sync` in the clone that synced last; if there has never been a journal, begin one with `kittyclaw journal sync --create`");
            return Err(Setback {
                error,
                is_warning_sign: true,
            });
        }
        if let Some(tip) = tip.filter(|tip| Some(*tip) != self.tip) {
            remote.fetch(tip, self.time_left())?;
        }
        if !self.read_commits(tip)? {
            self.traffic.warnings.push(format!(
                "the journal on {} was rewound; sending what it lacks",
                remote.name()
            ));
        }
        if self.fetched.unanswered().next().is_some() && self.cursor.commit.is_some() {
            // This clone may hold a good copy from long ago.
            (self.cursor, self.fetched, self.tip) = Default::default();
            self.read_commits(tip)?;
        }
        Ok(())
    }

    /// Reads the commits up to `tip`, and says whether they follow on from the ones read before.
    fn read_commits(&mut self, tip: Option<ObjectId>) -> Result<bool> {
        let commits = tip.map_or(Ok(Vec::new()), |tip| {
            self.link.remote.commits(tip, self.tip)
        })?;
        let follows_on = commits.last().map_or(tip, |oldest| oldest.parent) == self.tip;
        if !follows_on {
            (self.cursor, self.fetched) = Default::default();
        }
        for commit in commits.into_iter().rev() {
            self.fetched.add(commit.id, commit.records)?;
        }
        self.tip = tip;
        Ok(follows_on)
    }

    /// Whether the remote holds this commit.
    pub(super) fn has(&self, commit: ObjectId) -> bool {
        self.fetched.commits.contains(&commit)
    }

    /// Appends what only the remote holds, and gathers what only this clone holds.
    pub(super) fn merge(&mut self, appender: &mut Appender<'_>) -> Result<Outgoing> {
        let (file, last) = (appender.file.clone(), self.cursor.record);
        if last.is_some_and(|(id, place)| place.id_in(&*file) != Some(id)) {
            return Err(Error::new("the journal was repaired during the sync").hint("sync again"));
        }
        let mut outgoing = Outgoing {
            bytes: Vec::new(),
            last,
        };
        let (fetched, mut held, mut unfinished) = (&mut self.fetched, HashSet::default(), None);
        let unshared = last.map_or(0, |(_, place)| place.end())..appender.len;
        scan::scan(
            scan::blocks(&*file, unshared, 1),
            line::decode_repair,
            |piece, bytes| {
                match &piece.found {
                    Found::Record(record) => {
                        outgoing.last = Some((record.id, piece.place));
                        fetched.given_up.extend(record.given_up());
                        if held.insert(record.id) && !fetched.ids.contains(&record.id) {
                            outgoing.bytes.extend([bytes, b"\n"].concat());
                        }
                    }
                    Found::Unfinished => unfinished = Some(piece.place),
                    Found::Damage => {}
                }
                Ok(())
            },
        )?;
        fetched.damage.retain(|(id, _)| !held.contains(id));

        let new: Vec<_> = fetched
            .lines
            .iter()
            .filter(|(id, _)| !held.contains(id))
            .collect();
        let bytes: Vec<u8> = new
            .iter()
            .flat_map(|(_, line)| line.iter().chain(b"\n"))
            .copied()
            .collect();
        let end = appender.append(&bytes, unfinished)? + bytes.len() as u64;
        if let Some((id, line)) = new.last() {
            let place = Place {
                offset: end - 1 - line.len() as u64,
                len: line.len() as u32,
            };
            outgoing.last = Some((*id, place));
        }
        self.traffic.fetched += new.len();
        self.cursor.losses = self.note_losses()?;
        self.cursor.lineage = Some(appender.lineage()?);
        if outgoing.bytes.is_empty() {
            self.advance(&outgoing);
        } else {
            self.cursor.save(&*self.ledger.storage, self.link);
        }
        Ok(outgoing)
    }

    /// Takes the journal's lock just for a merge.
    pub(super) fn lock_and_merge(&mut self) -> Result<Outgoing> {
        self.merge(&mut Appender::lock(&*self.ledger.storage)?)
    }

    /// Makes a commit of `lines` on top of what has been pulled.
    pub(super) fn commit(&self, lines: &[u8]) -> Result<ObjectId> {
        self.link
            .remote
            .commit(self.tip, lines, self.ledger.clock.now())
    }

    /// Offers a commit of `lines`, and says whether the remote took it. If it did not, what the
    /// remote has gained meanwhile has been pulled, and it is worth trying again.
    pub(super) fn offer(&mut self, commit: ObjectId, lines: &[u8]) -> Result<bool, Setback> {
        let parent = self.tip;
        let Err(error) = self.link.remote.push(commit, self.time_left()) else {
            self.fetched.add(commit, Some(lines.to_vec()))?;
            self.tip = Some(commit);
            return Ok(true);
        };
        let longest = FIRST_PAUSE
            .saturating_mul(1 << self.failures.min(16))
            .min(LONGEST_PAUSE);
        self.ledger.clock.pause(longest.min(self.time_left()));
        self.failures += 1;

        // Only the answer may have been lost, so the remote is asked even if time has run out.
        let deadline = self.deadline;
        let is_over = self.time_left().is_zero();
        self.deadline =
            deadline.max(self.ledger.clock.elapsed() + LAST_LOOK.min(self.link.timeout / 4));
        let pulled = self.pull();
        self.deadline = deadline;
        let is_contended = self.failures > self.rejections + 1 || self.tip != parent;
        pulled.map_err(|setback| Setback {
            is_warning_sign: setback.is_warning_sign || is_contended,
            ..setback
        })?;
        if self.has(commit) {
            return Ok(true);
        }

        self.rejections = if self.tip == parent {
            self.rejections + 1
        } else {
            0
        };
        let is_over = is_over || self.time_left().is_zero();
        match (is_over, is_contended) {
            (true, true) => {
                let error =
                    Error::new("other clones kept pushing first, until `sync_timeout` ran out");
                Err(Setback {
                    error,
                    is_warning_sign: true,
                })
            }
            (true, false) => Err(error.into()),
            (false, _) if self.rejections < MOST_REJECTIONS => Ok(false),
            (false, _) => {
                let hint = format!(
                    "allow pushes to {}, then sync again",
                    self.link.remote.reference()
                );
                let error = Error {
                    message: "the push was rejected".into(),
                    ..error
                }
                .hint(hint);
                Err(Setback {
                    error,
                    is_warning_sign: is_contended,
                })
            }
        }
    }

    /// Pushes until the remote holds all that this clone does.
    pub(super) fn publish(&mut self, mut outgoing: Outgoing) -> Result<(), Setback> {
        while !outgoing.bytes.is_empty() {
            let commit = self.commit(&outgoing.bytes)?;
            let is_taken = self.offer(commit, &outgoing.bytes)?;
            if is_taken {
                self.traffic.pushed += memchr::memchr_iter(b'\n', &outgoing.bytes).count();
            }
            if is_taken && self.tip == Some(commit) {
                self.advance(&outgoing);
                break;
            }
            outgoing = self.lock_and_merge()?;
        }
        Ok(())
    }

    /// Moves the cursor, once both sides hold the same records up to the end of `outgoing`.
    fn advance(&mut self, outgoing: &Outgoing) {
        self.cursor.commit = self.tip.map(|tip| tip.to_string());
        self.cursor.record = outgoing.last;
        (self.fetched.lines, self.fetched.ids) = Default::default();
        self.fetched.damage.clear();
        self.cursor.save(&*self.ledger.storage, self.link);
    }

    /// Leaves the ids of damaged remote records where `repair` and decisions find them, and counts them.
    fn note_losses(&mut self) -> Result<usize> {
        let storage = &*self.ledger.storage;
        let earlier = journal::remote_losses(storage);
        let mut losses: Vec<_> = earlier
            .iter()
            .copied()
            .filter(|id| self.fetched.lacks(id))
            .collect();
        losses.extend(self.fetched.unanswered().map(|(id, _)| *id));
        losses.sort_unstable();
        losses.dedup();
        if losses != earlier {
            Note::remote_damage().write(storage, &losses);
        }
        let first = self
            .fetched
            .unanswered()
            .next()
            .map(|(_, place)| format!(" ({place})"));
        let warning = format!(
            "left out {} on {}{}; sync a clone that has a good copy, or give it up with `kittyclaw journal repair`",
            count(losses.len(), "damaged record"),
            self.traffic.remote,
            first.unwrap_or_default()
        );
        if !losses.is_empty() && journal::remote_losses(storage) != losses {
            // A decision would go on as if nothing were lost.
            return Err(Error::new(warning));
        }
        if !losses.is_empty() && !std::mem::replace(&mut self.has_warned_of_losses, true) {
            self.traffic.warnings.push(warning);
        }
        Ok(losses.len())
    }
}
