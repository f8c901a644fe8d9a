//! Keeping the remote's volumes and this clone's object cache in shape, at the end of an exchange.

use super::{Exchange, MOST_REJECTIONS, PushState, SyncFailure};
use crate::error::Result;
use crate::git::Reach;
use crate::ledger::sync::commits::{self, Walk};
use crate::ledger::sync::volumes::{self, BATCH, Volumes};

impl Exchange<'_> {
    /// Adds volumes to the remote and packs the cache. Nothing depends on this maintenance, so a failure is not
    /// reported. A clone that has pushed nothing may lack push permission, so it adds volumes only if `is_asked`, or if
    /// it had to read every commit.
    pub fn tidy(&mut self, is_asked: bool) {
        if is_asked
            || self.lacks_volumes
            || self
                .offers
                .iter()
                .any(|(_, state)| *state == PushState::Taken)
        {
            let _ = self.add_volumes();
        }
        if self.cursor.is_level {
            self.remote.pack(&|| {
                let (volumes, walk) = self.volumes_and_later_commits()?;
                Ok(volumes.and(walk.commits.last().copied()))
            });
        }
    }

    /// The remote's volumes, and its commits that are not in them.
    fn volumes_and_later_commits(&self) -> Result<(Option<Volumes>, Walk)> {
        let of_tip = Volumes::newest(self.remote, self.tip.as_slice())?;
        let walk = commits::walk(
            self.remote,
            self.tip,
            of_tip.as_ref().map(|volumes| volumes.end),
        )?;
        Ok((
            of_tip.filter(|volumes| walk.next == Some(volumes.end)),
            walk,
        ))
    }

    fn add_volumes(&mut self) -> Result<(), SyncFailure> {
        let remote = self.remote;
        let (mut earlier, mut walk) = self.volumes_and_later_commits()?;
        // Without sound volumes to build on, they are written anew from the first commit, if that can be had.
        if self.lacks_volumes || earlier.is_none() && walk.next.is_some() {
            // A clone that found no volumes has fetched every commit already.
            if !self.lacks_volumes {
                remote.fetch(Reach::All, self.timeout)?;
            }
            earlier = None;
            walk = commits::walk(remote, self.tip, None)?;
            if walk.next.is_some() {
                return Ok(());
            }
        }
        if walk.commits.len() < BATCH {
            return Ok(());
        }
        let volumes = Some(volumes::write(remote, earlier, &walk.commits)?);
        // The volumes remain valid on top of whatever other clones have pushed meanwhile.
        for _ in 0..MOST_REJECTIONS {
            let commit = commits::write(remote, self.tip, b"", volumes, self.ledger.now())?;
            if self.comparison.unshared().next().is_some() || self.offer(commit, b"")? {
                break;
            }
        }
        Ok(())
    }
}
