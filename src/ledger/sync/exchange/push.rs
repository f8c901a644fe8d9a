//! Offering commits to the remote, and finding out what became of a push that failed.

use std::time::Duration;

use super::{Exchange, MOST_REJECTIONS, PushState, Setback};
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
        let (mut parent, mut file, now) = (self.tip, Vec::new(), self.ledger.now());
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
    pub fn offer(&mut self, commit: ObjectId, lines: &[u8]) -> Result<bool, Setback> {
        let (unshared, began) = (
            self.comparison.unshared().count(),
            self.ledger.clock.elapsed(),
        );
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
    ) -> Result<bool, Setback> {
        let (parent, clock) = (self.tip, &self.ledger.clock);
        let longest = FIRST_PAUSE
            .saturating_mul(1 << self.failures.min(16))
            .min(LONGEST_PAUSE);
        clock.pause(longest.min(self.timeout.saturating_sub(clock.elapsed() - began)));
        self.failures += 1;

        // Only the answer may have been lost, so the remote is asked even if time has run out.
        let left = self.timeout.saturating_sub(clock.elapsed() - began);
        let pulled = self.pull(left.max(LAST_LOOK.min(self.link.timeout / 4)));
        self.timeout = self.timeout.saturating_sub(clock.elapsed() - began);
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
        let error = match (self.timeout.is_zero(), is_contended) {
            (true, true) => {
                Error::new("other clones kept pushing first, until `sync_timeout` ran out")
            }
            (true, false) => error,
            (false, _) if self.rejections < MOST_REJECTIONS => return Ok(false),
            (false, _) => Error {
                message: "the push was rejected".into(),
                ..error
            }
            .hint(format!(
                "allow pushes to {}, then sync again",
                self.remote.reference()
            )),
        };
        Err(Setback {
            error,
            is_warning_sign: is_contended,
        })
    }

    /// Pushes until the remote holds all that this clone did at the last merge.
    pub fn publish(&mut self) -> Result<(), Setback> {
        while self.comparison.unshared().next().is_some() && !self.offer(self.commit(b"")?, b"")? {}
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
