//! `[notify.NAME]`: where notices of incidents and deploys are sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

use super::{HeaderVariables, canonical, defaults, values};
use crate::model::{Level, Subject};
use crate::time::Span;

/// One recipient of notices.
///
/// The private fields are keys whose meaning depends on `type`. Validation moves them into the last three fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notifier {
    #[serde(skip_serializing)]
    r#type: Type,
    #[serde(default, deserialize_with = "values::url", skip_serializing)]
    url: Option<Url>,
    url_env: Option<String>,
    #[serde(default, deserialize_with = "values::command")]
    command: Vec<String>,
    token_env: Option<String>,
    project: Option<String>,
    column: Option<String>,
    pub remind: Option<Span>,
    #[serde(default = "defaults::seconds::<10>")]
    pub timeout: Span,
    /// Patterns for the subjects that the notifier receives notices about. An empty list means all subjects.
    #[serde(
        default,
        deserialize_with = "values::patterns",
        serialize_with = "canonical::patterns"
    )]
    pub subjects: Vec<WildMatch>,
    #[serde(rename(deserialize = "min_level"))]
    given_min_level: Option<Level>,
    #[serde(rename(deserialize = "events"))]
    given_events: Option<BTreeSet<EventKind>>,
    #[serde(default, rename = "headers_env")]
    pub headers: HeaderVariables,

    #[serde(skip, default = "no_service")]
    pub service: Service,
    #[serde(skip_deserializing, default = "warn")]
    pub min_level: Level,
    /// The kinds of event that the notifier receives. The set is empty for a heartbeat.
    #[serde(skip_deserializing)]
    pub events: BTreeSet<EventKind>,
}

fn no_service() -> Service {
    Service::Command(Vec::new())
}

fn warn() -> Level {
    Level::Warn
}

/// A kind of event that a notifier can subscribe to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Incident,
    /// Each success and each rollback.
    Deploy,
}

/// How a notifier is reached.
#[derive(Debug, Clone)]
pub enum Service {
    Command(Vec<String>),
    Webhook(Secret),
    Slack(Secret),
    Discord(Secret),
    Ntfy {
        url: Secret,
        token_env: Option<String>,
    },
    Board {
        url: Secret,
        project: String,
        column: String,
    },
    Heartbeat(Secret),
}

/// A URL that must never be printed or recorded.
#[derive(Clone)]
pub enum Secret {
    Url(Url),
    Env(String),
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    Command,
    Webhook,
    Slack,
    Discord,
    Ntfy,
    Kittyclaw,
    Heartbeat,
}

impl Notifier {
    /// Fills in the defaults, and refuses keys that do not belong to the type.
    pub(super) fn validate(mut self) -> Result<Self, String> {
        let kind = self.r#type;
        let misplaced = [
            (
                "url",
                kind == Type::Command && (self.url.is_some() || self.url_env.is_some()),
            ),
            ("command", kind != Type::Command && !self.command.is_empty()),
            ("token_env", kind != Type::Ntfy && self.token_env.is_some()),
            ("project", kind != Type::Kittyclaw && self.project.is_some()),
            ("column", kind != Type::Kittyclaw && self.column.is_some()),
            (
                "events",
                [Type::Heartbeat, Type::Kittyclaw].contains(&kind) && self.given_events.is_some(),
            ),
            ("remind", kind == Type::Heartbeat && self.remind.is_some()),
            (
                "subjects",
                kind == Type::Heartbeat && !self.subjects.is_empty(),
            ),
            (
                "min_level",
                kind == Type::Heartbeat && self.given_min_level.is_some(),
            ),
            (
                "headers_env",
                ![Type::Webhook, Type::Heartbeat].contains(&kind) && !self.headers.0.is_empty(),
            ),
        ];
        if let Some((key, _)) = misplaced.iter().find(|(_, misplaced)| *misplaced) {
            return Err(format!("`{key}` does not apply to this type"));
        }
        if !self
            .url_env
            .iter()
            .chain(&self.token_env)
            .all(|name| values::is_variable(name))
        {
            return Err(
                "`url_env` and `token_env` take the name of an environment variable, without `$`"
                    .into(),
            );
        }
        let url = match (self.url.take(), self.url_env.take()) {
            (Some(url), None) => Ok(Secret::Url(url)),
            (None, Some(name)) => Ok(Secret::Env(name)),
            _ => Err("give exactly one of `url` and `url_env`"),
        };
        self.service = match kind {
            Type::Command if self.command.is_empty() => return Err("`command` is missing".into()),
            Type::Command => Service::Command(std::mem::take(&mut self.command)),
            Type::Webhook => Service::Webhook(url?),
            Type::Slack => Service::Slack(url?),
            Type::Discord => Service::Discord(url?),
            Type::Ntfy => Service::Ntfy {
                url: url?,
                token_env: self.token_env.take(),
            },
            Type::Kittyclaw => Service::Board {
                url: url?,
                project: self.project.take().ok_or("`project` is missing")?,
                column: self.column.take().unwrap_or_else(|| "Backlog".into()),
            },
            Type::Heartbeat => Service::Heartbeat(url?),
        };
        if self.remind == Some(Span::ZERO) {
            return Err("`remind` must be longer than zero; leave it out for no reminders".into());
        }
        if self.given_events.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err("`events` is empty, so it would be told of nothing".into());
        }
        self.events = match self.given_events.take() {
            Some(events) => events,
            None if kind == Type::Heartbeat => BTreeSet::new(),
            None => BTreeSet::from([EventKind::Incident]),
        };
        self.min_level = self.given_min_level.take().unwrap_or(self.min_level);
        Ok(self)
    }

    /// A notifier with every default, and with no service.
    pub fn blank() -> Self {
        serde_json::from_str(r#"{"type":"command"}"#).expect("every other key has a default")
    }

    /// The environment variables that the notifier needs.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        let url = match self.url() {
            Some(Secret::Env(name)) => Some(name),
            _ => None,
        };
        let token = match &self.service {
            Service::Ntfy { token_env, .. } => token_env.as_ref(),
            _ => None,
        };
        url.into_iter().chain(token).chain(self.headers.0.values())
    }

    /// The URL that the notifier sends requests to. `None` for a command notifier.
    pub fn url(&self) -> Option<&Secret> {
        match &self.service {
            Service::Command(_) => None,
            Service::Webhook(url)
            | Service::Slack(url)
            | Service::Discord(url)
            | Service::Heartbeat(url) => Some(url),
            Service::Ntfy { url, .. } | Service::Board { url, .. } => Some(url),
        }
    }

    /// Whether the notifier should receive an incident with this subject and level.
    pub fn wants(&self, subject: &Subject, level: Level) -> bool {
        self.hears(EventKind::Incident, subject) && level >= self.min_level
    }

    /// Whether the notifier subscribes to events of this kind about `subject`.
    pub fn hears(&self, kind: EventKind, subject: &Subject) -> bool {
        let is_its = self.subjects.is_empty()
            || self
                .subjects
                .iter()
                .any(|pattern| pattern.matches(&subject.to_string()));
        is_its && self.events.contains(&kind)
    }

    /// Whether the notifier posts to a chat-like feed, where a burst of notices should be combined into one message.
    pub fn is_chat(&self) -> bool {
        matches!(
            self.service,
            Service::Slack(_) | Service::Discord(_) | Service::Ntfy { .. }
        )
    }
}
