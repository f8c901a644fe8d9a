//! Delivery of notices to notifiers: at least once, in order, and without ever revealing a notifier's URL.

mod board;
mod command;
pub mod text;
pub mod trial;

mod discord;
mod markdown;
mod message;
mod ntfy;
mod slack;
mod web;

pub use message::Outgoing;

use std::path::Path;
use std::time::Duration;

use crate::config::{Notifier, Service};
use crate::ledger::mask_briefing;
use crate::ledger::state::Topic;
use crate::ledger::state::{Incident, Notice, NoticeKind, Phase};
use crate::model::{Level, Reason, RecordId, Subject};
use crate::sys::http;
use crate::sys::secrets::Masker;
use crate::time::Instant;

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
    notifier: &Notifier,
    notice: Outgoing<'_>,
    root: &Path,
) -> Result<Option<String>, Failure> {
    // The writer of a notice's record may have known fewer secrets than its sender does.
    let masker = Masker::current();
    let notices = Vec::from_iter(notice.notices.iter().map(|notice| masked(notice, &masker)));
    deliver(
        notifier,
        Outgoing {
            notices: &notices,
            ..notice
        },
        root,
    )
    .map_err(|failure| Failure {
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
        Topic::Deploy(deploy) => texts.extend(deploy.message.iter_mut().chain(&mut deploy.commits)),
    }
    for text in texts {
        *text = masker.message(text);
    }
    notice
}

fn deliver(
    notifier: &Notifier,
    notice: Outgoing<'_>,
    root: &Path,
) -> Result<Option<String>, Failure> {
    let limit = notifier.timeout.into();
    let mut post = match &notifier.service {
        Service::Command(words) => return command::send(words, notice, root, limit).map(|()| None),
        Service::Heartbeat(_) => return beat(notifier).map(|()| None),
        Service::Board {
            url,
            project,
            column,
        } => {
            return board::send(&web::reveal(url)?, project, column, notice, limit);
        }
        Service::Webhook(url) => web::json(web::reveal(url)?, &message::payload(notice)),
        Service::Slack(url) => slack::post(web::reveal(url)?, notice),
        Service::Discord(url) => discord::post(web::reveal(url)?, notice),
        Service::Ntfy { url, token_env } => ntfy::post(
            web::reveal(url)?,
            token_env
                .as_deref()
                .map(crate::sys::required_env)
                .transpose()?,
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
    if matches!(notifier.service, Service::Slack(_)) {
        std::thread::sleep(slack::PACE);
    }
}

/// The reason why a notifier cannot even attempt delivery, such as an environment variable that cron does not set.
pub fn unusable(notifier: &Notifier) -> Option<String> {
    let unset = notifier
        .variables()
        .find_map(|name| crate::sys::required_env(name).err());
    unset.or_else(|| web::reveal(notifier.url()?).err())
}

/// Sends a test notice about a made-up incident, and records nothing.
pub fn trial(
    notifier: &Notifier,
    repository: &str,
    root: &Path,
    now: Instant,
) -> Result<(), Failure> {
    if let Service::Board {
        url,
        project,
        column,
    } = &notifier.service
    {
        board::require_column(&web::reveal(url)?, project, column, notifier.timeout.into())?;
    }
    let incident = Incident {
        id: RecordId::default(),
        subject: Subject::Other("test".into()),
        status: Phase::Open,
        level: Level::Warn,
        reasons: vec![Reason::Other("test".into())],
        message: "This is a trial from `kittyclaw notify test`. Nothing is wrong.".into(),
        details: None,
        opened_at: now,
        updated_at: now,
        successes: None,
        ok_since: None,
        acknowledged_at: None,
        resolved_at: None,
        resolution: None,
    };
    let notice = Notice::new(
        format!("test-{}", now.unix()),
        NoticeKind::Opened,
        &incident,
        None,
    );
    send(
        notifier,
        Outgoing {
            notices: &[notice],
            repository,
        },
        root,
    )
    .map(drop)
}
