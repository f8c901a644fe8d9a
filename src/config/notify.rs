//! `[notify.NAME]`: who is told of incidents.

use serde::Deserialize;
use url::Url;

use super::values;
use crate::time::Span;

/// One recipient of notices.
#[derive(Debug, Clone)]
pub struct Notifier {
    pub service: Service,
    pub remind: Option<Span>,
    pub timeout: Span,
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
}

impl NotifierTable {
    /// Fills in the defaults, and refuses keys that do not belong to the type.
    pub fn settle(self) -> Result<Notifier, String> {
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
            ("remind", kind == Type::Heartbeat && self.remind.is_some()),
        ];
        if let Some((key, _)) = misplaced.iter().find(|(_, misplaced)| *misplaced) {
            return Err(format!("`{key}` does not apply to this type"));
        }
        let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !self.url_env.iter().chain(&self.token_env).all(is_name) {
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
        Ok(Notifier {
            service,
            remind: self.remind,
            timeout: self.timeout.unwrap_or(Span::seconds(10)),
        })
    }
}

impl Notifier {
    /// A heartbeat hears of checks, not of incidents.
    pub fn hears_incidents(&self) -> bool {
        !matches!(self.service, Service::Heartbeat(_))
    }
}
