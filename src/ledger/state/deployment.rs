//! One attempt to deploy a commit, as the order of what was live holds it.

use serde::{Deserialize, Serialize};

use crate::model::{Override, Receipt, Record, RecordId};
use crate::time::Instant;

/// A place in the order of what was live: a time, and a record's `seq` for results that have the same time.
pub type LivePosition = (Instant, u64);

/// One attempt to deploy a commit, or several in a row that were alike. One that succeeded is a *release*.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Instant>,
    /// The place of the first of these attempts in the order of what was live. `last` is that of the last.
    pub first: Instant,
    pub last: Instant,
    /// The `seq` of the last attempt's record.
    pub(super) seq: u64,
    pub is_success: bool,
    /// The commit that the command made `commit` on, if it made that commit itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_on: Option<String>,
    /// Whether tracked files differed from the commit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    /// A digest of those edits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edits: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rollback: bool,
    /// Whether the attempt was made without the remote's knowledge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_offline: bool,
    /// The live commits that the writer knew to descend from this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) undoes: Vec<String>,
    /// Whether the writer could not know what was live, and may have meant to go back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) may_return: bool,
    /// Whether the release brought back a rolled-back change that nobody had mended or vouched for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_revival: bool,
    /// The last attempt's receipt, if that has `meta`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_in: Option<RecordId>,
}

impl Deployment {
    /// The attempt that `receipt` is about, placed by the date of its record.
    pub(super) fn of(record: &Record, receipt: &Receipt) -> Self {
        Self {
            commit: receipt.origin.commit.clone(),
            committed_at: receipt.origin.committed_at,
            first: record.at,
            last: record.at,
            is_success: receipt.is_success(),
            dirty: receipt.origin.dirty,
            is_rollback: receipt.work.rollback.is_some(),
            is_offline: receipt.origin.offline,
            undoes: receipt.work.undoes.clone(),
            may_return: receipt.origin.offline
                && (receipt.origin.claim.is_none()
                    || receipt.work.overrides.contains(&Override::Outdated)),
            is_revival: receipt.work.revives,
            meta_in: (!receipt.notes.meta.is_empty()).then_some(record.id),
            seq: record.seq,
            made_on: receipt.origin.made_on.clone(),
            edits: receipt.origin.edits.clone(),
        }
    }

    /// The commit that the release rules judge. One that the command made may never be pushed, so it counts as the one
    /// that it was made on.
    pub fn stands_for(&self) -> Option<&str> {
        self.made_on.as_deref().or(self.commit.as_deref())
    }

    pub fn position(&self) -> LivePosition {
        (self.last, self.seq)
    }

    /// Whether `other` is a repeat, which the history need not list by itself.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let as_if_at_once = Self {
            first: self.first,
            last: self.last,
            seq: self.seq,
            meta_in: self.meta_in,
            ..other.clone()
        };
        !self.could_return() && *self == as_if_at_once
    }

    pub(super) fn could_return(&self) -> bool {
        self.is_rollback || self.may_return || !self.undoes.is_empty()
    }
}
