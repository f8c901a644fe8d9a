//! Delivery of notices to notifiers: at least once, in order, and without ever revealing a notifier's URL.

mod board;
mod command;
pub mod text;
pub mod trial;

mod discord;
mod github;
mod markdown;
mod message;
mod ntfy;
mod pagerduty;
mod slack;
mod web;

use std::time::Duration;

use self::board::Board;
use self::github::Deployments;
use self::message::Outgoing;
use crate::config::{Notifier, Service};
use crate::ledger::mask_briefing;
use crate::ledger::state::{Notice, Topic};
use crate::sys::http;
use crate::sys::secrets::Masker;
use crate::workspace::Workspace;

/// Why a notice did not arrive.
#[derive(Debug)]
pub struct Failure {
    /// The HTTP status, if a service answered.
    pub status: Option<u16>,
    pub cause: String,
    /// Whether the service rejected the request in a way that a retry would not change.
    pub permanent: bool,
    /// How long the service asked the client to wait before retrying.
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self {
            cause,
            permanent: false,
            status: None,
            retry_after: None,
        }
    }
}

/// Sends one message. Returns the ticket's id if the message opened a ticket.
pub fn send(
    workspace: &Workspace,
    notifier: &Notifier,
    notices: &[Notice],
) -> Result<Option<String>, Failure> {
    // The writer of a notice's record may have known fewer secrets than its sender does.
    let masker = Masker::current();
    let notices = Vec::from_iter(notices.iter().map(|notice| masked(notice, &masker)));
    let outgoing = Outgoing {
        notices: &notices,
        repository: &workspace.name(),
    };
    deliver(workspace, notifier, outgoing).map_err(|failure| Failure {
        cause: masker.message(&failure.cause),
        ..failure
    })
}

fn masked(notice: &Notice, masker: &Masker) -> Notice {
    let mut notice = notice.clone();
    let mut texts = Vec::new();
    match &mut notice.topic {
        Topic::Incident(incident) => {
            if let Some(details) = &mut incident.details {
                mask_briefing(details, masker);
            }
            texts.push(&mut incident.message);
            texts.extend(&mut incident.resolution);
        }
        Topic::Deploy(deploy) => {
            texts.extend(&mut deploy.message);
            texts.extend(&mut deploy.commits);
            texts.extend(&mut deploy.removed);
        }
    }
    for text in texts {
        *text = masker.message(text);
    }
    notice
}

fn deliver(
    workspace: &Workspace,
    notifier: &Notifier,
    notice: Outgoing<'_>,
) -> Result<Option<String>, Failure> {
    let limit = notifier.timeout.into();
    let mut post = match &notifier.service {
        Service::Command(words) => {
            return command::send(words, notice, &workspace.config_root(), limit).map(|()| None);
        }
        Service::Heartbeat(_) => return beat(notifier).map(|()| None),
        Service::Board {
            url,
            project,
            column,
            token_env,
        } => {
            return Board::new(url, project, column, token_env.as_deref(), limit)?.send(notice);
        }
        Service::PagerDuty { url, token_env } => {
            return pagerduty::send(&web::reveal(url)?, &web::token(token_env)?, notice, limit)
                .map(|()| None);
        }
        Service::GitHub {
            url,
            project,
            token_env,
        } => {
            let deployments = Deployments::new(workspace, url, project.as_ref(), token_env, limit)?;
            return deployments.send(notice).map(|()| None);
        }
        Service::Webhook(url) => web::json(web::reveal(url)?, &message::payload(notice)),
        Service::Slack(url) => slack::post(web::reveal(url)?, notice),
        Service::Discord(url) => discord::post(web::reveal(url)?, notice),
        Service::Ntfy { url, token_env } => ntfy::post(
            web::reveal(url)?,
            token_env.as_deref().map(web::bearer).transpose()?,
            notice,
        ),
    };
    post.headers.extend(notifier.headers.reveal()?);
    web::send(&post, limit).map(|_: http::Reply| None)
}

/// Pings a heartbeat notifier to report a completed check. Does nothing for other notifiers.
pub fn beat(notifier: &Notifier) -> Result<(), Failure> {
    match &notifier.service {
        Service::Heartbeat(url) => web::ping(
            &web::reveal(url)?,
            &notifier.headers.reveal()?,
            notifier.timeout.into(),
        ),
        _ => Ok(()),
    }
}

/// Sleeps for the interval that the service's rate limit requires between two messages.
pub fn keep_pace(notifier: &Notifier) {
    match notifier.service {
        Service::Slack(_) => std::thread::sleep(slack::PACE),
        Service::GitHub { .. } => std::thread::sleep(github::PACE),
        _ => {}
    }
}

/// The reason why a notifier cannot even attempt delivery, such as an environment variable that cron does not set.
pub fn unusable(workspace: &Workspace, notifier: &Notifier) -> Option<String> {
    let unset = notifier
        .variables()
        .find_map(|name| crate::sys::required_env(name).err());
    unset
        .or_else(|| web::reveal(notifier.url()?).err())
        .or_else(|| match &notifier.service {
            Service::GitHub { project, .. } => {
                github::project(project.as_ref(), &workspace.repo).err()
            }
            _ => None,
        })
}
