//! `[notify.NAME]`: where notices of incidents and deploys are sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

use super::{HeaderVariables, canonical, defaults, values};
use crate::model::{Level, Subject};
use crate::time::Span;

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const GITHUB_URL: &str = "https://api.github.com";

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

    /// The channels that `subjects` matches only by a former name.
    #[serde(skip)]
    pub(super) renamed_subjects: Vec<Subject>,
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
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
        token_env: Option<String>,
    },
    PagerDuty {
        url: Secret,
        token_env: String,
    },
    GitHub {
        url: Secret,
        /// `None` stands for the project that the remote's URL names.
        project: Option<GitHubProject>,
        token_env: String,
    },
    Heartbeat(Secret),
}

impl Service {
    /// Whether the service has a way to show this kind of event.
    pub fn takes(&self, kind: EventKind) -> bool {
        match self {
            Self::Command(_)
            | Self::Webhook(_)
            | Self::Slack(_)
            | Self::Discord(_)
            | Self::Ntfy { .. } => true,
            Self::Board { .. } | Self::PagerDuty { .. } => kind == EventKind::Incident,
            Self::GitHub { .. } => kind == EventKind::Deploy,
            Self::Heartbeat(_) => false,
        }
    }

    /// Whether the service goes on paging until it is told that someone has acknowledged the incident.
    pub fn takes_acknowledgements(&self) -> bool {
        matches!(self, Self::PagerDuty { .. })
    }
}

/// A repository on GitHub.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GitHubProject {
    pub owner: String,
    pub name: String,
}

impl GitHubProject {
    /// `None` if either part is not a name that GitHub allows.
    pub fn new(owner: &str, name: &str) -> Option<Self> {
        let is_name = |part: &str| {
            !["", ".", ".."].contains(&part)
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        (is_name(owner) && is_name(name)).then(|| Self {
            owner: owner.into(),
            name: name.into(),
        })
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        text.split_once('/')
            .and_then(|(owner, name)| Self::new(owner, name))
            .ok_or("`project` takes the form \"owner/repo\"")
    }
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
    Pagerduty,
    Github,
    Heartbeat,
}

impl Type {
    /// The address of a service that has a well-known one.
    fn default_url(self) -> Option<Url> {
        let url = match self {
            Self::Pagerduty => PAGERDUTY_URL,
            Self::Github => GITHUB_URL,
            _ => return None,
        };
        Some(url.parse().expect("the constant is a URL"))
    }
}

impl Notifier {
    /// Fills in the defaults, and refuses keys that do not belong to the type.
    pub(super) fn validate(mut self) -> Result<Self, String> {
        let kind = self.r#type;
        let takes_token =
            [Type::Ntfy, Type::Kittyclaw, Type::Pagerduty, Type::Github].contains(&kind);
        let takes_incidents = ![Type::Heartbeat, Type::Github].contains(&kind);
        let misplaced = [
            (
                "url",
                kind == Type::Command && (self.url.is_some() || self.url_env.is_some()),
            ),
            ("command", kind != Type::Command && !self.command.is_empty()),
            ("token_env", !takes_token && self.token_env.is_some()),
            (
                "project",
                ![Type::Kittyclaw, Type::Github].contains(&kind) && self.project.is_some(),
            ),
            ("column", kind != Type::Kittyclaw && self.column.is_some()),
            (
                "events",
                [Type::Heartbeat, Type::Kittyclaw].contains(&kind) && self.given_events.is_some(),
            ),
            ("remind", !takes_incidents && self.remind.is_some()),
            (
                "subjects",
                kind == Type::Heartbeat && !self.subjects.is_empty(),
            ),
            (
                "min_level",
                !takes_incidents && self.given_min_level.is_some(),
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
        let url = match (self.url.take(), self.url_env.take(), kind.default_url()) {
            (Some(url), None, _) | (None, None, Some(url)) => Ok(Secret::Url(url)),
            (None, Some(name), _) => Ok(Secret::Env(name)),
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
                token_env: self.token_env.take(),
            },
            Type::Pagerduty => Service::PagerDuty {
                url: url?,
                token_env: self.token_env.take().ok_or("`token_env` is missing")?,
            },
            Type::Github => Service::GitHub {
                url: url?,
                project: self
                    .project
                    .take()
                    .as_deref()
                    .map(GitHubProject::parse)
                    .transpose()?,
                token_env: self.token_env.take().ok_or("`token_env` is missing")?,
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
            None if kind == Type::Github => BTreeSet::from([EventKind::Deploy]),
            None => BTreeSet::from([EventKind::Incident]),
        };
        if let Some(event) = self
            .events
            .iter()
            .find(|event| !self.service.takes(**event))
        {
            return Err(format!(
                "`events` has \"{event}\", which this type cannot be told of"
            ));
        }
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
            Service::Ntfy { token_env, .. } | Service::Board { token_env, .. } => {
                token_env.as_ref()
            }
            Service::PagerDuty { token_env, .. } | Service::GitHub { token_env, .. } => {
                Some(token_env)
            }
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
            Service::Ntfy { url, .. }
            | Service::Board { url, .. }
            | Service::PagerDuty { url, .. }
            | Service::GitHub { url, .. } => Some(url),
        }
    }

    /// Whether the notifier should receive an incident with this subject and level.
    pub fn wants(&self, subject: &Subject, level: Level) -> bool {
        self.hears(EventKind::Incident, subject) && level >= self.min_level
    }

    /// Whether the notifier subscribes to events of this kind about `subject`.
    pub fn hears(&self, kind: EventKind, subject: &Subject) -> bool {
        let is_its = self.subjects.is_empty()
            || self.names(subject)
            || self.renamed_subjects.contains(subject);
        is_its && self.events.contains(&kind)
    }

    pub(super) fn names(&self, subject: &Subject) -> bool {
        self.subjects
            .iter()
            .any(|pattern| pattern.matches(&subject.to_string()))
    }

    /// Whether the notifier posts to a chat-like feed, where a burst of notices should be combined into one message.
    pub fn is_chat(&self) -> bool {
        matches!(
            self.service,
            Service::Slack(_) | Service::Discord(_) | Service::Ntfy { .. }
        )
    }
}
