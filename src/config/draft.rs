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
    value: Guess,
    /// Why the value was chosen, or why none was.
    note: String,
}

#[derive(Debug, Clone)]
enum Guess {
    Sure(Value),
    Unsure(Value),
    /// The line is left as a comment with this example, for the user to fill in.
    Open(String),
}

impl Setting {
    fn value(&self) -> Option<&Value> {
        match &self.value {
            Guess::Sure(value) | Guess::Unsure(value) => Some(value),
            Guess::Open(_) => None,
        }
    }

    fn line(&self) -> String {
        let key = self.key;
        let note = visible(&self.note);
        match &self.value {
            Guess::Sure(value) => format!("{key} = {value}  # guessed: {note}\n"),
            Guess::Unsure(value) => format!("{key} = {value}  # guessed, unsure: {note}\n"),
            Guess::Open(example) => format!("# {key} = {example}  # {note}\n"),
        }
    }
}

impl Settings {
    /// Sets `key`, in place of any earlier guess at it.
    pub fn guess(&mut self, key: &'static str, value: impl Into<Value>, why: impl Display) {
        self.put(Setting {
            key,
            value: Guess::Sure(value.into()),
            note: why.to_string(),
        });
    }

    /// As [`Self::guess`], but marks the value as unsure because the evidence is weak.
    pub fn suppose(&mut self, key: &'static str, value: impl Into<Value>, why: impl Display) {
        self.put(Setting {
            key,
            value: Guess::Unsure(value.into()),
            note: why.to_string(),
        });
    }

    /// Leaves `key` as a comment with an example, for the user to fill in.
    pub fn leave(&mut self, key: &'static str, example: &str, why: &str) {
        self.put(Setting {
            key,
            value: Guess::Open(example.into()),
            note: why.into(),
        });
    }

    /// Marks `key` as unsure, if it is set and was not in doubt already, and adds `why` to its note.
    pub fn doubt(&mut self, key: &str, why: impl Display) {
        if let Some(setting) = self.0.iter_mut().find(|setting| setting.key == key)
            && let Guess::Sure(value) = &setting.value
        {
            setting.value = Guess::Unsure(value.clone());
            setting.note = format!("{}, but {why}", setting.note);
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
        self.0.iter().find(|setting| setting.key == key)?.value()
    }

    /// Whether `key` has a value.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// How many lines have a value.
    pub fn count(&self) -> usize {
        self.0
            .iter()
            .filter(|setting| setting.value().is_some())
            .count()
    }

    /// A sentence for each line that is in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter_map(|Setting { key, value, note }| match value {
                Guess::Sure(_) => None,
                Guess::Unsure(value) => Some(format!("{key} = {value}: {note}")),
                Guess::Open(_) => Some(format!("{key} is not set: {note}")),
            })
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
        format!(
            "\n[{section}.{key}]\n{}",
            self.0.iter().map(Setting::line).collect::<String>()
        )
    }

    /// The queue that these lines describe, as parsed by the real config parser. `None` if the lines are invalid.
    pub fn queue(&self) -> Option<Queue> {
        Config::parse(self.table("queue", DEFAULT_QUEUE).as_bytes(), "")
            .ok()?
            .queues
            .remove(DEFAULT_QUEUE)
            .map(Queue::with_listed_statuses_only)
    }
}
