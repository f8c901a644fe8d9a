//! One conversation with the remote: pulling what is new there, and offering what is new here.
//!
//! An exchange looks only at what lies beyond its [`Cursor`]. Whenever that does not fit, or the
//! remote holds damage, both sides are compared in full.

mod push;
mod upkeep;

use std::time::Duration;

use serde::Serialize;

use super::commits::{self, Contents, Walk};
use super::comparison::Comparison;
use super::volumes::{Volumes, WINDOW};
use super::{Cursor, Link, Remote};
use crate::error::{Error, Result};
use crate::git::{DEFAULT_REF, ObjectId, Reach};
use crate::ledger::Ledger;
use crate::ledger::journal::{self, Appender, Guard, Note};
use crate::sys::text::count;

/// The limit on consecutive rejected pushes while the remote's tip is unchanged. Another push may be holding the
/// remote's lock, but not for long.
const MOST_REJECTIONS: u32 = 5;

/// The number of records that an exchange fetched and pushed, and its warnings.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Traffic {
    pub remote: String,
    pub fetched: usize,
    pub pushed: usize,
    pub warnings: Vec<String>,
}

/// Why an exchange ended early.
#[derive(Debug, Clone)]
pub(in crate::ledger) struct SyncFailure {
    pub error: Error,
    /// Whether the remote's answer makes it unsafe to continue offline: its journal is gone, or other clones are
    /// contending for it.
    pub forbids_offline: bool,
}

impl From<Error> for SyncFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            forbids_offline: false,
        }
    }
}

/// What has become of a commit that was offered.
#[derive(Clone, Copy, PartialEq)]
enum PushState {
    Taken,
    /// The commit's push may still arrive, as long as the remote's tip is the one stored here.
    InFlight(Option<ObjectId>),
    /// Git reported a rejection. The commit still counts as taken if a pull finds it on the remote.
    Rejected,
}

/// An exchange in progress. Only one process in a clone has one at a time.
pub(in crate::ledger) struct Exchange<'a> {
    ledger: &'a Ledger,
    link: &'a Link,
    remote: &'a dyn Remote,
    /// The remaining timeout of the exchange. Work that makes progress does not count against it.
    timeout: Duration,
    cursor: Cursor,
    /// The remote's newest commit, as far as this clone knows. Its records have all been compared.
    pub tip: Option<ObjectId>,
    comparison: Comparison<'a>,
    offers: Vec<(ObjectId, PushState)>,
    /// Whether the remote's volumes were missing or unusable, so that this clone read every commit.
    lacks_volumes: bool,
    /// The number of failed pushes, and the number of consecutive failures after which the remote had not moved.
    failures: u32,
    rejections: u32,
    has_warned_of_losses: bool,
    pub traffic: Traffic,
    _lock: Guard,
}

impl<'a> Exchange<'a> {
    /// Begins an exchange by pulling. The pull is skipped if the cursor `is_fresh`, since a push will show whether the
    /// remote has moved.
    pub fn begin(
        ledger: &'a Ledger,
        link: &'a Link,
        timeout: Duration,
        is_fresh: bool,
    ) -> Result<Self, SyncFailure> {
        let storage = &*ledger.storage;
        let remote = &*link.remote;
        let busy = || Error::new("another sync in this clone did not finish in time");
        let lock = storage.lock_sync(timeout)?.ok_or_else(busy)?;
        let cursor = Cursor::load(storage, link)
            .filter(|cursor| cursor.lineage.is_some())
            .unwrap_or_default();
        let mut exchange = Self {
            ledger,
            link,
            remote,
            timeout,
            tip: cursor.commit.as_ref().and_then(|hex| hex.parse().ok()),
            comparison: Comparison::after(storage, cursor.record),
            cursor,
            offers: Vec::new(),
            lacks_volumes: false,
            failures: 0,
            rejections: 0,
            has_warned_of_losses: false,
            traffic: Traffic {
                remote: remote.name(),
                ..Traffic::default()
            },
            _lock: lock,
        };
        // A push can build on the last known tip only if all of that was compared, and the cache still has it.
        let knows_tip = || {
            exchange.cursor.is_level
                && exchange
                    .tip
                    .is_some_and(|tip| Contents::of(remote, tip).is_ok())
        };
        if is_fresh && knows_tip() {
            exchange.lock_and_merge()?;
        } else {
            exchange.pull(timeout)?;
        }
        Ok(exchange)
    }

    /// Fetches the commits that the remote has gained, and appends their records.
    fn pull(&mut self, limit: Duration) -> Result<(), SyncFailure> {
        let mut tip = self.fetch(limit)?;
        let shared = self.cursor.commit.is_some().then_some(self.cursor.record);
        if self.read(tip, limit).is_err() {
            // The objects are only a cache, so a fault in them is mended by fetching them again.
            self.remote.forget();
            tip = self.fetch(limit)?;
            self.read(tip, limit)?;
        }
        self.lock_and_merge()?;
        let shared_end = shared.flatten().map_or(0, |(_, place)| place.end());
        if shared.is_some()
            && (tip.is_none()
                || self
                    .comparison
                    .unshared()
                    .any(|place| place.end() <= shared_end))
        {
            self.traffic.warnings.push(format!(
                "the journal on {} was rewound or deleted; this clone sends what it has, and what other clones did since it last synced is missing until they sync too",
                self.remote.name()
            ));
        }
        Ok(())
    }

    fn fetch(&self, limit: Duration) -> Result<Option<ObjectId>, SyncFailure> {
        let tip = self.remote.fetch(Reach::Recent(WINDOW), limit)?;
        if tip.is_none() && !self.link.may_create {
            let error = Error::new(format!("{} does not exist there", self.remote.reference()))
                .hint("if no clone has synced yet, begin the journal with `kittyclaw journal sync --create`; otherwise run `kittyclaw journal sync` in the clone that synced last");
            return Err(SyncFailure {
                error,
                forbids_offline: true,
            });
        }
        Ok(tip)
    }

    /// Compares the records of the commits up to `tip`.
    fn read(&mut self, tip: Option<ObjectId>, limit: Duration) -> Result<()> {
        let remote = self.remote;
        let reference = self.remote.reference();
        let walk = commits::walk(remote, tip, self.tip)?;
        // A commit on top of a branch of code would replace all of its files.
        if reference != DEFAULT_REF && !walk.is_of_journal(remote, self.tip)? {
            return Err(
                Error::new(format!("{reference} holds files that are not a journal"))
                    .hint("give `sync_ref` a branch of its own, which does not exist yet"),
            );
        }
        for (_, state) in self
            .offers
            .iter_mut()
            .filter(|(offer, _)| walk.commits.contains(offer))
        {
            *state = PushState::Taken;
        }
        if walk.next != self.tip || !walk.merged.is_empty() {
            self.read_all(walk, limit)?;
        } else {
            commits::read(remote, &walk.commits, &mut self.comparison)?;
            if self.comparison.unanswered().next().is_some() && self.cursor.commit.is_some() {
                // Compare in full, since this clone may hold an old, intact copy of the damaged record.
                self.read_all(commits::walk(remote, tip, None)?, limit)?;
            }
        }
        self.tip = tip;
        Ok(())
    }

    /// Compares both sides in full. `walk` has the remote's commits as far back as the cache does.
    fn read_all(&mut self, mut walk: Walk, limit: Duration) -> Result<()> {
        let remote = self.remote;
        let tip = walk.commits.first().copied();
        self.start_over();
        if walk.next.is_some() || !walk.merged.is_empty() {
            if walk.merged.is_empty() && self.read_through_volumes(&walk)? {
                return Ok(());
            }
            self.start_over();
            remote.fetch(Reach::All, limit)?;
            walk = commits::walk(remote, tip, None)?;
        }
        if walk.next.is_some() {
            return Err(Error::new(format!(
                "{} was rewritten during the fetch, or lacks its first commits",
                remote.reference()
            )));
        }
        commits::read(remote, &walk.commits, &mut self.comparison)?;
        commits::read(
            remote,
            &commits::off_chain(remote, &walk)?,
            &mut self.comparison,
        )
    }

    /// Reads the volumes, and the commits of `walk` that follow them. Returns whether those held every record.
    fn read_through_volumes(&mut self, walk: &Walk) -> Result<bool> {
        let volumes = Volumes::newest(self.remote, &walk.commits)?;
        let read = volumes.and_then(|volumes| {
            let newer = walk.newer_than(volumes.end)?;
            Some((newer, volumes.read(self.remote, &mut self.comparison).ok()?))
        });
        self.lacks_volumes |= read.is_none();
        match read {
            Some((newer, has_merge)) if !has_merge => {
                commits::read(self.remote, newer, &mut self.comparison).map(|()| true)
            }
            Some(_) | None => Ok(false),
        }
    }

    fn start_over(&mut self) {
        self.traffic.fetched += self.comparison.fetched;
        self.comparison = Comparison::after(&*self.ledger.storage, None);
        (self.cursor.commit, self.cursor.record, self.tip) = Default::default();
    }

    /// Appends what only the remote holds, and takes note of what only this clone holds.
    pub fn merge(&mut self, appender: &mut Appender<'_>) -> Result<()> {
        self.comparison.merge(appender)?;
        self.traffic.fetched += std::mem::take(&mut self.comparison.fetched);
        self.cursor.losses = self.note_losses()?;
        self.cursor.lineage = Some(appender.lineage()?);
        self.save_cursor();
        Ok(())
    }

    /// Takes the journal's lock just for a merge.
    pub fn lock_and_merge(&mut self) -> Result<()> {
        self.merge(&mut Appender::lock(&*self.ledger.storage)?)
    }

    /// Saves the cursor, and first moves it if both sides now hold the same records.
    fn save_cursor(&mut self) {
        self.cursor.has_met_ref |= self.tip.is_some();
        let tip = self.tip.map(|tip| tip.to_string());
        if self.comparison.unshared().next().is_none() {
            self.cursor.commit = tip.clone();
            self.cursor.record = self.comparison.last;
            self.comparison = Comparison::after(&*self.ledger.storage, self.cursor.record);
        }
        self.cursor.is_level = self.cursor.commit == tip;
        self.cursor.save(&*self.ledger.storage, self.link);
    }

    /// Saves the ids of damaged remote records for `repair` and for decisions, and returns their number.
    fn note_losses(&mut self) -> Result<usize> {
        let storage = &*self.ledger.storage;
        let earlier = journal::remote_losses(storage);
        let mut losses: Vec<_> = earlier
            .iter()
            .copied()
            .filter(|id| self.comparison.lacks(*id))
            .collect();
        losses.extend(self.comparison.unanswered().map(|damage| damage.id));
        losses.sort_unstable();
        losses.dedup();
        if losses != earlier {
            Note::remote_damage().write(storage, &losses);
        }
        if losses.is_empty() {
            return Ok(0);
        }
        let place = self.comparison.unanswered().next().and_then(|damage| {
            let commit = damage.commit?.to_hex_with_len(12).to_string();
            Some(match damage.line {
                0 => format!(" (commit {commit} has no records.jsonl)"),
                line => format!(" (commit {commit}, records.jsonl:{line})"),
            })
        });
        let warning = format!(
            "left out {} on {}{}; sync a clone that has a good copy, or give it up with `kittyclaw journal repair`",
            count(losses.len(), "damaged record"),
            self.traffic.remote,
            place.unwrap_or_default()
        );
        if journal::remote_losses(storage) != losses {
            // The list of losses could not be saved, so a decision would proceed as if nothing were lost.
            return Err(Error::new(warning));
        }
        if !std::mem::replace(&mut self.has_warned_of_losses, true) {
            self.traffic.warnings.push(warning);
        }
        Ok(losses.len())
    }
}
