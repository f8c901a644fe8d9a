//! Whether a run that has started, and has no result, is still going.

use crate::config::Channel;
use crate::ledger::state::{ChannelState, OpenRun, SKEW};
use crate::model::{ClaimId, RunId};
use crate::time::Instant;

/// What only this clone knows of a channel's runs.
#[derive(Debug, Default)]
pub struct LocalRuns {
    /// Whether a process in this clone holds the channel's lock now.
    pub is_locked: bool,
    /// The claims of the last attempts that were made in this clone.
    pub own_claims: Vec<ClaimId>,
    /// Whether other clones write to the journal too.
    pub is_shared: bool,
}

/// Whether a run is still going.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    /// The run is this clone's, and holds the channel's lock.
    Alive,
    /// Nothing shows whether the run is alive, so it is taken to be until this time.
    PresumedUntil(Instant),
    Over,
}

impl LocalRuns {
    /// The view of a clone that has made no run. A verdict takes this view, so that every clone gives the same one.
    pub fn of_any_clone() -> Self {
        Self {
            is_shared: true,
            ..Self::default()
        }
    }

    /// Whether the open run `id` is still going.
    pub fn liveness(
        &self,
        channel: &Channel,
        state: &ChannelState,
        id: &RunId,
        now: Instant,
    ) -> Liveness {
        let Some(run) = state.open_runs.get(id) else {
            return Liveness::Over;
        };
        let mut until = state.believe(run.at, now) + run.time_limit(channel.timeout);
        if run.attempt.is_some() {
            // Attempts take turns, so only the last one can be going.
            let is_last = state.open_attempt().is_some_and(|(last, _)| last == id);
            if is_last && self.has_made(run) && self.is_locked {
                return Liveness::Alive;
            } else if !is_last || self.has_made(run) {
                return Liveness::Over;
            }
            // If a timeout would lead to deploying again, the other machine's clock is given the benefit of the doubt.
            if channel.retry.rerun_unknown {
                until = until + SKEW;
            }
        } else if run.dismissed {
            return Liveness::Over;
        }
        if now <= until {
            Liveness::PresumedUntil(until)
        } else {
            Liveness::Over
        }
    }

    /// The runs that are still going.
    pub fn running<'a>(
        &'a self,
        channel: &'a Channel,
        state: &'a ChannelState,
        now: Instant,
    ) -> impl Iterator<Item = &'a OpenRun> {
        let open = state.open_runs.iter();
        open.filter(move |(id, _)| self.liveness(channel, state, id, now) != Liveness::Over)
            .map(|(_, run)| run)
    }

    fn has_made(&self, attempt: &OpenRun) -> bool {
        match &attempt.claim {
            Some(claim) => self.own_claims.contains(claim),
            None => !self.is_shared,
        }
    }
}
