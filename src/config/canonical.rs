//! The one form in which each kind of value is serialized, however the file spelled it.
//!
//! Seals hold these forms and their digests, so none of them may change.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use wildmatch::WildMatch;

use super::{Expiry, OrderBy, OrderKey, PerSlot};
use crate::time::{Schedule, Span, Zone};

/// Writes a list whose order and repeats mean nothing.
pub fn set<T: Ord + Serialize, S: Serializer>(
    items: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    BTreeSet::from_iter(items).serialize(serializer)
}

/// Writes wildcard patterns as a set of texts.
pub fn patterns<S: Serializer>(all: &[WildMatch], serializer: S) -> Result<S::Ok, S::Error> {
    BTreeSet::from_iter(all.iter().map(WildMatch::pattern)).serialize(serializer)
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration((*self).into()))
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.lines().serialize(serializer)
    }
}

impl Serialize for PerSlot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.most().serialize(serializer)
    }
}

impl Serialize for Expiry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::After(span) => span.serialize(serializer),
            Self::Day => serializer.serialize_str("day"),
        }
    }
}

impl Serialize for OrderKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = match &self.by {
            OrderBy::Label => "label",
            OrderBy::File => "file",
            OrderBy::Field(name) => name,
        };
        (name, self.is_descending).serialize(serializer)
    }
}
