//! Whether the guards are sealed, and which records are rejected as a result.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Refusal};
use crate::model::{Body, FoldKey, Record, RecordId, SealChange, SealedRules};
use crate::time::Instant;

/// The state that results from folding the seal records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Seals {
    /// The seal that is in force.
    pub current: Option<Seal>,
    /// Whether the journal has ever had a seal.
    pub has_been_sealed: bool,
    /// The records that would loosen a guard, and that lack a valid signature by a trusted key.
    pub rejected: BTreeMap<RecordId, Rejection>,
    /// The latest time at which any record was written.
    pub horizon: Instant,
    /// The hashes of the content that trusted keys have signed, for detecting copies.
    signed: BTreeSet<RecordId>,
    /// Every seal in the journal, including those that the fold has not reached yet. A clone that has not fetched a
    /// seal writes records that sort before the seal, and the seal must still apply to those records.
    pub(crate) foreseen: Vec<Seal>,
}

/// One sealing of the guards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    pub key: FoldKey,
    pub at: Instant,
    horizon: Instant,
    pub trusted: BTreeSet<String>,
    pub rules: SealedRules,
}

/// Why a record is rejected under a seal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rejection {
    /// The record has no signature, or an invalid signature.
    Unsigned,
    Untrusted,
    Copy,
    /// The record was rejected for one of the other reasons, and a repair has since listed it.
    Noted,
}

impl Seal {
    /// The seal that `record` would establish if no earlier seal existed. `None` unless the record is a sealing with a
    /// valid signature.
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let Body::Seal(SealChange::Sealed {
            rules,
            trust,
            horizon,
        }) = &record.body
        else {
            return None;
        };
        let trusted = trust
            .iter()
            .chain([&record.endorsement.as_ref()?.key])
            .cloned()
            .collect();
        Some(Self {
            key: record.key(),
            at: record.at,
            horizon: record.at.max(*horizon),
            trusted,
            rules: rules.clone(),
        })
    }
}

impl Seals {
    /// The seal that applies to `record`, if any.
    pub fn over(&self, record: &Record) -> Option<&Seal> {
        let has_escaped =
            |seal: &&Seal| seal.key > record.key() && seal.horizon < record.written_at();
        self.current
            .as_ref()
            .or_else(|| self.foreseen.iter().find(has_escaped))
    }

    /// The reason to reject a record, if it is under a seal and lacks a trusted signature of its own.
    pub fn objection(&self, record: &Record) -> Option<Rejection> {
        let trusted = &self.over(record)?.trusted;
        match &record.endorsement {
            None => Some(Rejection::Unsigned),
            Some(endorsement) if !trusted.contains(&endorsement.key) => Some(Rejection::Untrusted),
            Some(endorsement) => self
                .signed
                .contains(&endorsement.content)
                .then_some(Rejection::Copy),
        }
    }

    /// Folds in a record that has not been rejected.
    pub fn apply(&mut self, record: &Record) {
        if self.over(record).is_some() && self.objection(record).is_none() {
            self.signed.extend(
                record
                    .endorsement
                    .iter()
                    .map(|endorsement| endorsement.content),
            );
        }
        self.horizon = self.horizon.max(record.written_at());
        match &record.body {
            Body::Seal(SealChange::Unsealed) => self.current = None,
            Body::Seal(SealChange::Sealed { .. }) => match Seal::of(record) {
                Some(mut seal) => {
                    seal.trusted.extend(
                        self.current
                            .take()
                            .into_iter()
                            .flat_map(|earlier| earlier.trusted),
                    );
                    self.signed.extend(
                        record
                            .endorsement
                            .iter()
                            .map(|endorsement| endorsement.content),
                    );
                    self.current = Some(seal);
                    self.has_been_sealed = true;
                }
                None => _ = self.rejected.insert(record.id, Rejection::Unsigned),
            },
            Body::Repair(repair) => {
                for id in &repair.missing {
                    self.rejected
                        .entry(*id)
                        .and_modify(|why| *why = Rejection::Noted);
                }
            }
            _ => {}
        }
    }
}

impl Rejection {
    /// The message about a rejected record that is in the journal; `None` once a repair has listed the record.
    pub fn describe(self) -> Option<&'static str> {
        match self {
            Self::Unsigned => Some(
                "this would loosen a sealed guard, and is unsigned or wrongly signed, so it counts for nothing",
            ),
            Self::Untrusted => Some(
                "this is signed by a key that the seal does not trust, so it counts for nothing",
            ),
            Self::Copy => Some("this is a copy of a signed record, so it counts for nothing"),
            Self::Noted => None,
        }
    }

    /// The error for a caller that tries to write a record that would be rejected.
    pub fn refusal(self) -> Error {
        let why = if self == Self::Untrusted {
            "that key is not one that the seal trusts"
        } else {
            "this would loosen one"
        };
        Error::refused(Refusal::Sealed, format!("the guards are sealed, and {why}")).hint(
            "do not look for another way; someone who holds a trusted key can do it with --key",
        )
    }
}
