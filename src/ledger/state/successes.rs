//! The latest success of each of a channel's targets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ledger::journal::Place;
use crate::model::{Receipt, Record, RecordId};
use crate::time::Instant;

/// For each target, the most recently ended success and the most recently started one. The two differ only when runs
/// overlap.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LatestSuccesses {
    /// The latest successes that name no target, and so count for every target.
    for_all: Option<[Success; 2]>,
    by_target: BTreeMap<String, [Success; 2]>,
}

/// One successful receipt.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Success {
    pub at: Instant,
    /// When the work began.
    pub began: Instant,
    pub id: RecordId,
    pub place: Place,
}

impl LatestSuccesses {
    pub(super) fn add(&mut self, record: &Record, receipt: &Receipt, place: Place) {
        let new = Success {
            at: record.at,
            began: receipt.began(record.at),
            id: record.id,
            place,
        };
        let keep_latest = |[ended, began]: &mut [Success; 2]| {
            if new.at >= ended.at {
                *ended = new;
            }
            if new.began >= began.began {
                *began = new;
            }
        };
        if receipt.work.targets.is_empty() {
            keep_latest(self.for_all.get_or_insert([new; 2]));
        }
        for target in &receipt.work.targets {
            keep_latest(
                self.by_target
                    .entry(target.name.clone())
                    .or_insert([new; 2]),
            );
        }
    }

    /// The latest successes of every target.
    pub fn all(&self) -> impl Iterator<Item = &Success> {
        self.for_all.iter().chain(self.by_target.values()).flatten()
    }

    /// The latest successes that count for `target`.
    pub fn of(&self, target: &str) -> impl Iterator<Item = &Success> {
        self.for_all
            .iter()
            .chain(self.by_target.get(target))
            .flatten()
    }

    /// When the latest success of any target ended.
    pub fn last(&self) -> Option<Instant> {
        self.all().map(|success| success.at).max()
    }
}
