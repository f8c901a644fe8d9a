//! Deserializers that validate each value as it is read, so that an error points at the value's own line.

use std::collections::BTreeSet;

use serde::de::{Deserialize, Deserializer, Error};
use url::Url;

use crate::sys::http;
use crate::time::{self, Date, Form, Schedule, UTC, Zone};

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

/// Reads a string, or a list of strings, as a list.
pub fn one_or_many<'de, D: Deserializer<'de>, T: From<String>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(one) => vec![one.into()],
        Strings::Many(many) => many.into_iter().map(T::from).collect(),
    })
}

/// Reads one field name or a list of them. An integer is a column number, counted from 1.
pub fn any_field_names<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    let name = |value| match value {
        toml::Value::String(name) => Ok(name),
        toml::Value::Integer(column @ 1..) => Ok(column.to_string()),
        _ => Err(Error::custom(
            "expected a field's name, or a column's number from 1",
        )),
    };
    match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(many) => many.into_iter().map(name).collect(),
        one => name(one).map(|name| vec![name]),
    }
}

/// As [`any_field_names`], but refuses an empty list.
pub fn field_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Some(any_field_names(deserializer)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::custom("the list is empty"))
}

/// As [`any_field_names`], but requires exactly one name.
pub fn field_name<'de, D: Deserializer<'de>, T: From<String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let names = <[_; 1]>::try_from(any_field_names(deserializer)?);
    names
        .map(|[name]| name.into())
        .map_err(|_| Error::custom("expected one field's name"))
}

/// Reads a schedule from a cron expression or time of day, or from a list of them.
pub fn schedule<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Schedule>, D::Error> {
    required_schedule(deserializer).map(Some)
}

/// As [`schedule`], for a required key.
pub fn required_schedule<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Schedule, D::Error> {
    Schedule::any_of(&one_or_many::<D, String>(deserializer)?).map_err(Error::custom)
}

/// Reads a list of dates, with or without quotes.
pub fn dates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<Date>, D::Error> {
    let read = |value: toml::Value| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        match time::parse(&text, UTC).map_err(Error::custom)? {
            written if written.form == Form::Date => Ok(written.instant.in_zone(UTC).date()),
            _ => Err(Error::custom(format!(
                "{text:?} is not a day; write it as \"2026-12-25\""
            ))),
        }
    };
    Vec::deserialize(deserializer)?
        .into_iter()
        .map(read)
        .collect()
}

/// As [`zone`], for a key that may be absent.
pub fn some_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Zone>, D::Error> {
    zone(deserializer).map(Some)
}

/// Reads the IANA name of a time zone, in any letter case.
pub fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Zone, D::Error> {
    String::deserialize(deserializer)?
        .trim()
        .parse()
        .map_err(Error::custom)
}

/// Reads a command as a list of the program and its arguments.
pub fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Strings::deserialize(deserializer)? {
        Strings::Many(words) if !words.is_empty() => Ok(words),
        _ => Err(Error::custom(
            "no shell reads a command: write it as a list, such as [\"npm\", \"run\", \"deploy\"]",
        )),
    }
}

/// Reads one wildcard pattern or a non-empty list of them. `*` matches any text.
pub fn patterns<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<wildmatch::WildMatch>, D::Error> {
    let all: Vec<_> = one_or_many::<D, String>(deserializer)?
        .iter()
        .map(|pattern| wildmatch::WildMatch::new(pattern))
        .collect();
    Some(all)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::custom("the list is empty; leave the key out for all"))
}

/// Whether `name` has only characters that are valid in the name of an environment variable.
pub fn is_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Reads one HTTP URL.
pub fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    required_url(deserializer).map(Some)
}

/// As [`url`], for a required key.
pub fn required_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    http::parse_url(&String::deserialize(deserializer)?).map_err(Error::custom)
}
