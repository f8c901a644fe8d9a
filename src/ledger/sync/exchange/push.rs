//! Offering commits to the remote, and finding out what became of a push that failed.

use std::time::Duration;

use super::{Exchange, MOST_REJECTIONS, PushState, SyncFailure};
use crate::error::{Error, Result};
use crate::git::ObjectId;
use crate::ledger::sync::commits::{self, Contents, Sink};

const FIRST_PAUSE: Duration = Duration::from_millis(50);

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The time allowed for finding out what became of a push that used up the time limit.
const LAST_LOOK: Duration = Duration::from_secs(5);

/// The size, in bytes, at which a commit's records file is closed. More records go into further commits of the same
/// push.
const LARGEST_FILE: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };

impl Exchange<'_> {
    /// Commits the unshared records and then `lines`, on top of what has been pulled. Returns the last commit.
    pub fn commit(&self, lines: &[u8]) -> Result<ObjectId> {
        let volumes = self
            .tip
            .map(|tip| Contents::of(self.remote, tip))
            .transpose()?
            .and_then(|tip| tip.volumes);
        let mut parent = self.tip;
        let mut file = Vec::new();
        let now = self.ledger.now();
        for place in self.comparison.unshared() {
            if file.len() >= LARGEST_FILE {
                parent = Some(commits::write(
                    self.remote,
                    parent,
                    &std::mem::take(&mut file),
                    volumes,
                    now,
                )?);
            }
            file.extend([&self.comparison.read(place)?[..], b"\n"].concat());
        }
        file.extend(lines);
        commits::write(self.remote, parent, &file, volumes, now)
    }

    /// Pushes the commit that [`Self::commit`] made of `lines`, and returns whether the remote accepted it. On `false`,
    /// the remote's new commits have been pulled, and a retry is worthwhile.
    pub fn offer(&mut self, commit: ObjectId, lines: &[u8]) -> Result<bool, SyncFailure> {
        let unshared = self.comparison.unshared().count();
        let began = self.ledger.clock.elapsed();
        let is_taken = match self.remote.push(commit, self.tip, self.timeout) {
            Ok(()) => {
                self.offers.push((commit, PushState::Taken));
                self.tip = Some(commit);
                self.comparison.mark_shared();
                lines
                    .split_inclusive(|byte| *byte == b'\n')
                    .for_each(|line| self.comparison.line(line));
                self.lock_and_merge()?;
                true
            }
            Err(failure) => {
                let state = if failure.may_land {
                    PushState::InFlight(self.tip)
                } else {
                    PushState::Rejected
                };
                self.offers.push((commit, state));
                self.recover(commit, failure.error, began)?
            }
        };
        self.traffic.pushed += if is_taken { unshared } else { 0 };
        Ok(is_taken)
    }

    /// Finds out what became of a push that began at `began` and failed, and says whether it arrived all the same.
    fn recover(
        &mut self,
        commit: ObjectId,
        error: Error,
        began: Duration,
    ) -> Result<bool, SyncFailure> {
        let parent = self.tip;
        let clock = &self.ledger.clock;
        // A pause of random length keeps racing clones from colliding again.
        let longest = FIRST_PAUSE
            .saturating_mul(1 << self.failures.min(16))
            .min(LONGEST_PAUSE);
        clock.pause(longest.min(self.timeout.saturating_sub(clock.elapsed() - began)));
        self.failures += 1;

        // Only the answer may have been lost, so the remote is asked even if time has run out.
        let left = self.timeout.saturating_sub(clock.elapsed() - began);
        let pulled = self.pull(left.max(LAST_LOOK.min(self.link.timeout / 4)));
        self.timeout = self.timeout.saturating_sub(clock.elapsed() - began);

        // `rejections` counts the earlier failures that left the remote where it was. Any other was a race that another
        // clone won. Such a clone may be deploying, so this one must not go on offline.
        let has_moved = self.tip != parent;
        let has_lost_before = self.failures - 1 > self.rejections;
        let is_contended = has_moved || has_lost_before;
        if let Err(failure) = pulled {
            return Err(SyncFailure {
                forbids_offline: failure.forbids_offline || is_contended,
                ..failure
            });
        }
        if self.has(commit) {
            return Ok(true);
        }

        self.rejections = if has_moved { 0 } else { self.rejections + 1 };
        let is_out_of_time = self.timeout.is_zero();
        if !is_out_of_time && self.rejections < MOST_REJECTIONS {
            return Ok(false);
        }
        let error = if !is_out_of_time {
            // Nobody else is pushing, so the remote itself refuses, as a hook or a missing right would.
            let hint = format!(
                "allow pushes to {}, then sync again",
                self.remote.reference()
            );
            Error {
                message: "the push was rejected".into(),
                ..error
            }
            .hint(hint)
        } else if is_contended {
            Error::new("other clones kept pushing first, until `sync_timeout` ran out")
        } else {
            error
        };
        Err(SyncFailure {
            error,
            forbids_offline: is_contended,
        })
    }

    /// Pushes until the remote holds all that this clone did at the last merge.
    pub fn publish(&mut self) -> Result<(), SyncFailure> {
        while self.comparison.unshared().next().is_some() {
            let commit = self.commit(b"")?;
            if self.offer(commit, b"")? {
                break;
            }
        }
        Ok(())
    }

    /// Whether the remote holds this commit.
    pub fn has(&self, commit: ObjectId) -> bool {
        self.offers.contains(&(commit, PushState::Taken))
    }

    /// Whether this commit, whose push seemed to fail, may still reach the remote.
    pub fn may_get(&self, commit: ObjectId) -> bool {
        self.offers
            .contains(&(commit, PushState::InFlight(self.tip)))
    }
}
