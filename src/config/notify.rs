//! `[notify.NAME]`: where notices of incidents and deploys are sent.

use std::collections::BTreeSet;

use serde::Deserialize;
use url::Url;

use wildmatch::WildMatch;

use super::{HeaderVariables, values};
use crate::model::{Level, Subject};
use crate::time::Span;

/// One recipient of notices.
#[derive(Debug, Clone)]
pub struct Notifier {
    pub service: Service,
    pub remind: Option<Span>,
    pub timeout: Span,
    /// Patterns for the subjects that the notifier receives notices about. An empty list means all subjects.
    pub subjects: Vec<WildMatch>,
    pub min_level: Level,
    pub headers: HeaderVariables,
    /// The kinds of event that the notifier receives. The set is empty for a heartbeat.
    pub events: BTreeSet<EventKind>,
}

/// A kind of event that a notifier can subscribe to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, Deserialize)]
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

#[derive(Clone, Copy, PartialEq, Deserialize)]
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NotifierTable {
    r#type: Type,
    #[serde(default, deserialize_with = "values::url")]
    url: Option<Url>,
    url_env: Option<String>,
    #[serde(default, deserialize_with = "values::command")]
    command: Vec<String>,
    token_env: Option<String>,
    project: Option<String>,
    column: Option<String>,
    remind: Option<Span>,
    timeout: Option<Span>,
    #[serde(default, deserialize_with = "values::patterns")]
    subjects: Vec<WildMatch>,
    min_level: Option<Level>,
    events: Option<BTreeSet<EventKind>>,
    #[serde(default)]
    headers_env: HeaderVariables,
}

impl NotifierTable {
    /// Fills in the defaults, and refuses keys that do not belong to the type.
    pub fn validate(self) -> Result<Notifier, String> {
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
                [Type::Heartbeat, Type::Kittyclaw].contains(&kind) && self.events.is_some(),
            ),
            ("remind", kind == Type::Heartbeat && self.remind.is_some()),
            (
                "subjects",
                kind == Type::Heartbeat && !self.subjects.is_empty(),
            ),
            (
                "min_level",
                kind == Type::Heartbeat && self.min_level.is_some(),
            ),
            (
                "headers_env",
                ![Type::Webhook, Type::Heartbeat].contains(&kind) && !self.headers_env.0.is_empty(),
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
        let url = || match (self.url, self.url_env) {
            (Some(url), None) => Ok(Secret::Url(url)),
            (None, Some(name)) => Ok(Secret::Env(name)),
            _ => Err("give exactly one of `url` and `url_env`"),
        };
        let service = match kind {
            Type::Command if self.command.is_empty() => return Err("`command` is missing".into()),
            Type::Command => Service::Command(self.command),
            Type::Webhook => Service::Webhook(url()?),
            Type::Slack => Service::Slack(url()?),
            Type::Discord => Service::Discord(url()?),
            Type::Ntfy => Service::Ntfy {
                url: url()?,
                token_env: self.token_env,
            },
            Type::Kittyclaw => Service::Board {
                url: url()?,
                project: self.project.ok_or("`project` is missing")?,
                column: self.column.unwrap_or_else(|| "Backlog".into()),
            },
            Type::Heartbeat => Service::Heartbeat(url()?),
        };
        if self.remind == Some(Span::ZERO) {
            return Err("`remind` must be longer than zero; leave it out for no reminders".into());
        }
        if self.events.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err("`events` is empty, so it would be told of nothing".into());
        }
        Ok(Notifier {
            events: self.events.unwrap_or_else(|| {
                (kind != Type::Heartbeat)
                    .then_some(EventKind::Incident)
                    .into_iter()
                    .collect()
            }),
            service,
            remind: self.remind,
            subjects: self.subjects,
            min_level: self.min_level.unwrap_or(Level::Warn),
            headers: self.headers_env,
            timeout: self.timeout.unwrap_or(Span::seconds(10)),
        })
    }
}

impl Notifier {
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
