//! Values that check themselves as they are read, so that an error names their own line.

use serde::de::{Deserialize, Deserializer, Error};
use url::Url;

use crate::sys::http;
use crate::time::{Schedule, Zone};

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

/// Reads a string, or a list of strings, as a list.
pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many,
    })
}

/// As [`one_or_many`], but refuses an empty list.
pub fn at_least_one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Some(one_or_many(deserializer)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::custom("the list is empty"))
}

/// A cron expression, or a list of times of day.
pub fn schedule<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Schedule>, D::Error> {
    let schedule = match Strings::deserialize(deserializer)? {
        Strings::One(time) if time.contains(':') => Schedule::daily_at(&[time]),
        Strings::One(expression) => Schedule::cron(&expression),
        Strings::Many(times) => Schedule::daily_at(&times),
    };
    schedule.map(Some).map_err(Error::custom)
}

/// Reads the IANA name of a time zone, in any letter case.
pub fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Zone, D::Error> {
    let name = String::deserialize(deserializer)?;
    Zone::from_str_insensitive(name.trim()).map_err(|_| {
        Error::custom(format!(
            "{name:?} is not a time zone; use an IANA name such as \"Asia/Tokyo\""
        ))
    })
}

/// A program and its arguments.
pub fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Strings::deserialize(deserializer)? {
        Strings::Many(words) if !words.is_empty() => Ok(words),
        _ => Err(Error::custom(
            "no shell reads a command: write it as a list, such as [\"npm\", \"run\", \"deploy\"]",
        )),
    }
}

/// Reads one HTTP URL, or a list of them.
pub fn urls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Url>, D::Error> {
    one_or_many(deserializer)?
        .iter()
        .map(|text| http::parse_url(text).map_err(Error::custom))
        .collect()
}

/// Reads one HTTP URL.
pub fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    http::parse_url(&String::deserialize(deserializer)?)
        .map(Some)
        .map_err(Error::custom)
}
