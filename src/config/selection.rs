//! The settings of the rule that picks a queue's next row.

use std::num::NonZeroUsize;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::time::Span;

/// A sort key for the rows that are ready to send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OrderKey {
    pub by: OrderBy,
    pub is_descending: bool,
}

/// The property of a row that an [`OrderKey`] sorts by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OrderBy {
    Label,
    File,
    Field(String),
}

/// How a row without a label is treated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undated {
    #[default]
    Unreadable,
    /// The row is ready at once, and counts as the oldest.
    Now,
    /// The row is sent only when no labelled row is ready.
    Last,
}

/// How many rows the job sends at one slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum PerSlot {
    AtMost(NonZeroUsize),
    All,
}

/// How long after its label a row may still go out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Expiry {
    After(Span),
    /// The row may be sent until the end of its label's day.
    Day,
}

/// A second file, in which the bot lists the ids that it has sent.
#[derive(Debug, Clone, serde::Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `path`")]
pub struct SentList {
    /// The list's file, relative to the worktree root.
    pub path: String,
    /// The key that holds the list. `None` if the whole file is the list.
    pub key: Option<String>,
}

impl From<&str> for OrderKey {
    fn from(text: &str) -> Self {
        let name = text.strip_prefix('-');
        let by = match name.unwrap_or(text) {
            "label" => OrderBy::Label,
            "file" => OrderBy::File,
            field => OrderBy::Field(field.into()),
        };
        Self {
            by,
            is_descending: name.is_some(),
        }
    }
}

impl Default for PerSlot {
    fn default() -> Self {
        Self::AtMost(NonZeroUsize::MIN)
    }
}

impl PerSlot {
    /// The number of rows that the planner assigns to one slot.
    pub fn planned_rows(self) -> usize {
        if self == Self::All { 1 } else { self.most() }
    }

    /// The maximum number of rows that a network is sent in one slot while it is behind another.
    pub fn most_when_behind(self) -> usize {
        self.most().saturating_add(1)
    }

    /// The maximum number of rows that are sent in one slot.
    pub fn most(self) -> usize {
        match self {
            Self::AtMost(rows) => rows.get(),
            Self::All => usize::MAX,
        }
    }
}

impl TryFrom<Value> for PerSlot {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if value == "all" {
            return Ok(Self::All);
        }
        let number = value
            .as_u64()
            .and_then(|number| NonZeroUsize::new(number.try_into().ok()?));
        number
            .map(Self::AtMost)
            .ok_or("expected a number above 0, or \"all\"")
    }
}

impl TryFrom<String> for Expiry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("day") {
            Ok(Self::Day)
        } else {
            text.parse()
                .map(Self::After)
                .map_err(|cause| format!("{cause}; or write \"day\""))
        }
    }
}

pub(super) fn order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<OrderKey>, D::Error> {
    Ok(super::values::field_names(deserializer)?
        .iter()
        .map(|key| key.as_str().into())
        .collect())
}

pub(super) fn span_or_false<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Span>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(false) => Ok(None),
        Value::String(text) => text.parse().map(Some).map_err(de::Error::custom),
        _ => Err(de::Error::custom("expected a duration, or false")),
    }
}
