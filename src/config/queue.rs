//! `[queue.NAME]`: a file of posts, and how to read its rows.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

use super::selection::{self, Expiry, OrderKey, PerSlot, SentList, Undated};
use super::{canonical, defaults, values};
use crate::error::{Error, Result};
use crate::git;
use crate::sys::text::shell_word;
use crate::time::{self, DateOrder, Schedule, Span, WrittenTime, Zone};

/// The settings of one queue of posts.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of settings")]
pub struct Queue {
    /// The queue's file or folder, relative to the worktree root.
    #[serde(default = "usual_path")]
    pub path: String,
    #[serde(default, rename = "timezone", deserialize_with = "values::zone")]
    pub zone: Zone,
    #[serde(default, deserialize_with = "values::schedule")]
    pub slots: Option<Schedule>,
    #[serde(default, deserialize_with = "values::some_zone")]
    pub slots_timezone: Option<Zone>,
    #[serde(default)]
    pub per_slot: PerSlot,
    #[serde(default = "by_label", deserialize_with = "selection::order")]
    pub order: Vec<OrderKey>,
    #[serde(default)]
    pub undated: Undated,
    pub expire_after: Option<Expiry>,
    /// How long to warn of a row that has expired unsent.
    #[serde(default = "a_day", deserialize_with = "selection::span_or_false")]
    pub warn_expired: Option<Span>,
    pub min_runway: Option<Span>,
    #[serde(default = "defaults::hours::<20>")]
    pub warn_lag: Span,
    #[serde(default = "defaults::hours::<48>")]
    pub alert_lag: Span,
    #[serde(default = "defaults::days::<3>")]
    pub timely_max_age: Span,
    #[serde(default = "defaults::yes")]
    pub alternation: bool,
    #[serde(default)]
    pub fields: Fields,
    /// For each field, the values that mean a row has been sent, as text.
    #[serde(default, deserialize_with = "flags")]
    pub posted: BTreeMap<String, Vec<String>>,
    /// For each field, the only values that a pending row may have.
    #[serde(default, deserialize_with = "flags")]
    pub pending: BTreeMap<String, Vec<String>>,
    pub sent: Option<SentList>,
    #[serde(default)]
    pub mark: Assignments,
    /// The folder that a sent post's file is moved to, relative to the worktree root.
    pub move_to: Option<String>,
    pub date_order: Option<DateOrder>,
    /// The networks that each row is posted to. An empty list means a single, unnamed network.
    #[serde(default, deserialize_with = "networks")]
    pub targets: Vec<Network>,
    #[serde(default)]
    pub new_row: Assignments,
    pub rows: Option<String>,
    pub max_length: Option<usize>,
    #[serde(default)]
    pub count: Count,
    #[serde(default = "usual_placeholders", serialize_with = "canonical::set")]
    pub placeholders: Vec<String>,
    #[serde(default = "usual_similarity", deserialize_with = "similarity")]
    pub similarity: Option<f64>,
    #[serde(default = "defaults::days::<7>")]
    pub recent: Span,
    #[serde(default)]
    pub delay: Span,
    pub watch_rev: Option<String>,
    /// How long the queue must stay ok before its incident is resolved.
    pub resolve_after: Option<Span>,
    /// The program that `queue send` gives a row to.
    #[serde(default, deserialize_with = "values::command")]
    pub command: Vec<String>,
    /// The timeout for `command`.
    #[serde(default = "defaults::minutes::<5>")]
    pub timeout: Span,
    /// After this many failures in a row, `queue send` sets a row aside.
    #[serde(default = "defaults::positive::<3>")]
    pub max_failures: NonZeroU32,
    /// Whether a status that the config does not list is ignored, instead of being read in its plain sense.
    #[serde(skip)]
    pub has_listed_statuses_only: bool,
    /// The flags that a command needs to pick this queue, each after a space.
    #[serde(skip)]
    pub selecting_flags: String,
}

/// One of a queue's `targets`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a name, or a table with a `name`")]
pub struct Network {
    pub name: String,
    pub count: Option<Count>,
    pub max_length: Option<usize>,
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Network>, D::Error> {
    let read = |value| match value {
        toml::Value::String(name) => Ok(Network {
            name,
            count: None,
            max_length: None,
        }),
        table => Network::deserialize(table).map_err(|error| de::Error::custom(error.message())),
    };
    Vec::deserialize(deserializer)?
        .into_iter()
        .map(read)
        .collect()
}

/// Values to give to a row's fields.
pub type Assignments = BTreeMap<String, serde_json::Value>;

/// The names of the row fields that hold a post's label, text, id and other properties.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table of field names")]
pub struct Fields {
    #[serde(deserialize_with = "values::field_names")]
    pub planned_for: Vec<String>,
    #[serde(deserialize_with = "values::field_names")]
    pub text: Vec<String>,
    #[serde(deserialize_with = "values::field_name")]
    pub id: String,
    #[serde(deserialize_with = "values::field_name")]
    pub repost: String,
    #[serde(deserialize_with = "values::any_field_names")]
    pub media: Vec<String>,
    #[serde(deserialize_with = "values::field_name")]
    pub source_published: String,
    #[serde(deserialize_with = "values::field_name")]
    pub source_url: String,
    #[serde(deserialize_with = "values::field_name")]
    pub not_before: String,
    #[serde(deserialize_with = "values::field_name")]
    pub expires: Option<String>,
    #[serde(deserialize_with = "values::field_name")]
    pub thread: Option<String>,
}

/// The unit in which a post's length is measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    #[default]
    Graphemes,
    Utf16,
    Bytes,
    X,
    Mastodon,
}

/// The file format of a queue or of its list of sent ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Json,
    Csv,
    Yaml,
    Toml,
}

impl Format {
    /// The format that the extension of `path` indicates. An unknown extension means JSON Lines.
    pub fn of(path: &str) -> Self {
        match &*path.rsplit('.').next().unwrap_or_default().to_lowercase() {
            "json" => Self::Json,
            "csv" | "tsv" => Self::Csv,
            "yml" | "yaml" => Self::Yaml,
            "toml" => Self::Toml,
            _ => Self::JsonLines,
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        defaults::of_empty_table()
    }
}

fn usual_path() -> String {
    "content/posts-drafts/stock.jsonl".into()
}

fn by_label() -> Vec<OrderKey> {
    vec!["label".into()]
}

fn a_day() -> Option<Span> {
    Some(Span::days(1))
}

fn usual_placeholders() -> Vec<String> {
    ["TODO", "TBD", "{{"].map(String::from).into()
}

fn usual_similarity() -> Option<f64> {
    Some(0.8)
}

impl Default for Fields {
    fn default() -> Self {
        Self {
            planned_for: vec!["plannedFor".into()],
            text: vec!["text".into()],
            id: "id".into(),
            repost: "repost".into(),
            media: ["media", "image", "images", "video"]
                .map(String::from)
                .into(),
            source_published: "sourcePublishedAt".into(),
            source_url: "sourceUrl".into(),
            not_before: "notBefore".into(),
            expires: None,
            thread: None,
        }
    }
}

impl Queue {
    pub(super) fn validate(mut self) -> Result<Self, String> {
        let inside = |path: &str| match git::tree_path(path) {
            Some(normal) if !path.starts_with('/') => Ok(normal),
            _ => Err("`path` must name a file in the worktree, from its root"),
        };
        self.path = inside(&self.path)?;
        if let Some(list) = &mut self.sent {
            list.path = inside(&list.path)?;
        }
        self.move_to = self
            .move_to
            .as_deref()
            .map(inside)
            .transpose()
            .map_err(|_| "`move_to` must name a folder in the worktree, from its root")?;
        if self.move_to.as_ref() == Some(&self.path) {
            return Err("`move_to` is the queue's own folder".into());
        }
        let names = std::collections::BTreeSet::from_iter(
            self.targets.iter().map(|target| target.name.trim()),
        );
        if names.len() < self.targets.len() || names.contains("") {
            return Err("each of `targets` needs a name of its own".into());
        }
        self.slots = self
            .slots
            .map(|slots| slots.in_zone(self.slots_timezone.unwrap_or(self.zone)));
        self.placeholders
            .retain(|placeholder| !placeholder.trim().is_empty());
        let flags_as_sent = |values: &Assignments| self.is_flagged_by(values);
        if !self.mark.is_empty() && !flags_as_sent(&self.mark) {
            return Err(
                "`mark` sets no value that `posted` lists, so a sent row would stay pending".into(),
            );
        }
        if flags_as_sent(&self.new_row) {
            return Err(
                "`new_row` sets a value that `posted` lists or `pending` lacks, so a new row would count as sent"
                    .into(),
            );
        }
        if self.timeout == Span::ZERO {
            return Err("a `timeout` of zero would stop every post at once".into());
        }
        if self.rows.is_some() && matches!(Format::of(&self.path), Format::JsonLines | Format::Csv)
        {
            return Err("`rows` is for a file named *.json, *.yaml or *.toml".into());
        }
        Ok(Self {
            mark: leaves(self.mark),
            new_row: leaves(self.new_row),
            ..self
        })
    }

    /// The path of the file of displaced posts, such as `stock.timely.jsonl` for `stock.jsonl`.
    pub fn displaced_path(&self) -> String {
        Path::new(&self.path)
            .with_extension("timely.jsonl")
            .display()
            .to_string()
    }

    /// Notes that a command needs `flag` with `value` to pick this queue.
    pub fn select_with(&mut self, flag: &str, value: &str) {
        self.selecting_flags += &format!(" {flag} {}", shell_word(value));
    }

    /// The command line that runs `kittyclaw queue` with `arguments` on this queue, for a hint.
    pub fn command_line(&self, arguments: &str) -> String {
        format!("kittyclaw queue {arguments}{}", self.selecting_flags)
    }

    /// This queue's settings for a single one of its `targets`, with that network's own length limit.
    pub fn on(&self, network: &Network) -> Self {
        // The queue's own `max_length` is in its own unit, so it does not carry over to a network that counts differently.
        let max_length = match network.count {
            Some(_) => network.max_length,
            None => network.max_length.or(self.max_length),
        };
        Self {
            count: network.count.unwrap_or(self.count),
            max_length,
            targets: vec![network.clone()],
            ..self.clone()
        }
    }

    /// Reads a time in one of the queue's rows.
    pub fn read_time(&self, text: &str, zone: Zone) -> Result<WrittenTime, String> {
        let reads_as = |order| time::parse_ordered(text, zone, Some(order)).is_ok();
        time::parse_ordered(text, zone, self.date_order).map_err(|cause| {
            if self.date_order.is_none() && reads_as(DateOrder::Mdy) && reads_as(DateOrder::Dmy) {
                cause + ", or set `date_order` to \"mdy\" or \"dmy\""
            } else {
                cause
            }
        })
    }

    /// The longest that a post may be: `max_length`, or else the service's own limit.
    pub fn longest(&self) -> usize {
        self.max_length.unwrap_or(match self.count {
            Count::X => 280,
            Count::Mastodon => 500,
            Count::Graphemes | Count::Utf16 | Count::Bytes => 300,
        })
    }

    /// The queue's slots, for a command that cannot work without them.
    pub fn require_slots(&self) -> Result<&Schedule> {
        self.slots.as_ref().ok_or_else(|| {
            Error::new(format!("this needs to know when the posts in {} go out", self.path)).hint(
                "set `slots = [\"09:00\", \"18:00\"]` under [queue.NAME] in kittyclaw.toml, or run `kittyclaw init`",
            )
        })
    }
}

/// Flattens nested tables into dotted keys. TOML parses `a.b = 1` as nested tables, but here it names the field `a.b`.
pub(super) fn leaves(table: impl IntoIterator<Item = (String, serde_json::Value)>) -> Assignments {
    let flatten = |(key, value)| match value {
        serde_json::Value::Object(inner) if !inner.is_empty() => leaves(inner)
            .into_iter()
            .map(|(rest, value)| (format!("{key}.{rest}"), value))
            .collect(),
        value => vec![(key, value)],
    };
    table.into_iter().flat_map(flatten).collect()
}

pub(super) fn plain(value: &serde_json::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

fn flags<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let texts = |value: &serde_json::Value| {
        value
            .as_array()
            .map_or(vec![plain(value)], |all| all.iter().map(plain).collect())
    };
    Ok(leaves(Assignments::deserialize(deserializer)?)
        .into_iter()
        .map(|(field, value)| (field, texts(&value)))
        .collect())
}

fn similarity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Bool(true) => Ok(usual_similarity()),
        serde_json::Value::Bool(false) => Ok(None),
        value => (value
            .as_f64()
            .filter(|share| *share > 0.0 && *share <= 1.0)
            .map(Some))
        .ok_or_else(|| de::Error::custom("expected a number above 0 and up to 1, or false")),
    }
}
