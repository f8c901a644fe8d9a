//! The lines of a config that is being guessed.

use std::fmt::Display;

use toml::Value;

use crate::config::{Config, DEFAULT_QUEUE, Queue};
use crate::sys::json;
use crate::sys::text::visible;

/// One table's lines, in order.
#[derive(Debug, Clone, Default)]
pub struct Settings(Vec<Setting>);

#[derive(Debug, Clone)]
struct Setting {
    key: &'static str,
    /// The guessed value. `None` leaves the line for the user to fill in, and `note` then holds an example.
    value: Option<Value>,
    note: String,
    is_sure: bool,
}

impl Settings {
    /// Sets `key`, in place of any earlier guess at it.
    pub fn guess(&mut self, key: &'static str, value: impl Into<Value>, why: impl Display) {
        self.put(Setting {
            key,
            value: Some(value.into()),
            note: why.to_string(),
            is_sure: true,
        });
    }

    /// As [`Self::guess`], but marks the value as unsure because the evidence is weak.
    pub fn suppose(&mut self, key: &'static str, value: impl Into<Value>, why: impl Display) {
        self.put(Setting {
            key,
            value: Some(value.into()),
            note: why.to_string(),
            is_sure: false,
        });
    }

    /// Leaves `key` as a comment with an example, for the user to fill in.
    pub fn leave(&mut self, key: &'static str, example: &str, why: &str) {
        self.put(Setting {
            key,
            value: None,
            note: format!("{example}  # {why}"),
            is_sure: false,
        });
    }

    /// Marks `key` as unsure, if it is set and was not in doubt already, and adds `why` to its note.
    pub fn doubt(&mut self, key: &str, why: impl Display) {
        let mut sure = self.0.iter_mut().filter(|setting| setting.is_sure);
        if let Some(setting) = sure.find(|setting| setting.key == key) {
            setting.note = format!("{}, but {why}", setting.note);
            setting.is_sure = false;
        }
    }

    fn put(&mut self, setting: Setting) {
        match self.0.iter_mut().find(|known| known.key == setting.key) {
            Some(known) => *known = setting,
            None => self.0.push(setting),
        }
    }

    /// Takes `key` out.
    pub fn remove(&mut self, key: &str) {
        self.0.retain(|setting| setting.key != key);
    }

    /// The value of `key`, if it has one.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0
            .iter()
            .find(|setting| setting.key == key)?
            .value
            .as_ref()
    }

    /// Whether `key` has a value.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// How many lines have a value.
    pub fn count(&self) -> usize {
        self.0
            .iter()
            .filter(|setting| setting.value.is_some())
            .count()
    }

    /// A sentence for each line that is in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|setting| !setting.is_sure).map(
            |Setting {
                 key, value, note, ..
             }| match value {
                Some(value) => format!("{key} = {value}: {note}"),
                None => format!(
                    "{key} is not set: {}",
                    note.rsplit("# ").next().unwrap_or_default()
                ),
            },
        )
    }

    /// The table's text.
    pub fn table(&self, section: &str, name: &str) -> String {
        let is_bare = !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        // A JSON string is a valid TOML key, and unlike the toml crate's own quoting it always stays on one line.
        let key = if is_bare {
            name.into()
        } else {
            json::quote(name).replace('\u{7f}', "\\u007f")
        };
        let line = |Setting {
                        key,
                        value,
                        note,
                        is_sure,
                    }: &Setting| match value {
            Some(value) => format!(
                "{key} = {value}  # guessed{}: {}\n",
                if *is_sure { "" } else { ", unsure" },
                visible(note)
            ),
            None => format!("# {key} = {note}\n"),
        };
        format!(
            "\n[{section}.{key}]\n{}",
            self.0.iter().map(line).collect::<String>()
        )
    }

    /// The queue that these lines describe, as parsed by the real config parser. `None` if the lines are invalid.
    pub fn queue(&self) -> Option<Queue> {
        Config::parse(self.table("queue", DEFAULT_QUEUE).as_bytes(), "")
            .ok()?
            .queues
            .remove(DEFAULT_QUEUE)
    }
}
