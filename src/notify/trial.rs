//! Trying the notifiers.

use serde::Serialize;

use super::Failure;
use super::board::Board;
use super::github::Deployments;
use crate::config::{FILE_NAME, Notifier, Service};
use crate::error::{Error, Result};
use crate::ledger::state::{Incident, Notice, NoticeKind, Phase};
use crate::model::{Level, NotifierName, Reason, RecordId, Subject};
use crate::time::Instant;
use crate::workspace::Workspace;

/// The result of sending a test notice to one notifier.
#[derive(Serialize)]
pub struct Trial {
    pub notifier: NotifierName,
    pub delivered: bool,
    pub error: Option<String>,
    /// Whether the trial only checked that the service can be reached.
    #[serde(skip)]
    pub is_silent: bool,
}

/// Sends a trial notice to one notifier or to all, and records nothing.
pub fn test(workspace: &Workspace, only: Option<&str>) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for (name, notifier) in &workspace
        .config(crate::ledger::policy::Purpose::Effect)?
        .notifiers
    {
        if only.is_none_or(|only| name == only) {
            let failure = try_notifier(workspace, notifier).err();
            trials.push(Trial {
                notifier: name.clone(),
                delivered: failure.is_none(),
                error: failure.map(|failure| failure.cause),
                is_silent: matches!(notifier.service, Service::GitHub { .. }),
            });
        }
    }
    if trials.is_empty() {
        return Err(Error::new(format!(
            "{FILE_NAME} has no [notify.{}]",
            only.unwrap_or("NAME")
        ))
        .hint("`kittyclaw notify test --help` says how to add one"));
    }
    Ok(trials)
}

fn try_notifier(workspace: &Workspace, notifier: &Notifier) -> Result<(), Failure> {
    let now = workspace.now();
    let limit = notifier.timeout.into();
    let send = |kind| {
        let notice = Notice::new(
            format!("test-{}", now.unix()),
            kind,
            &made_up_incident(now),
            None,
        );
        super::send(workspace, notifier, &[notice]).map(drop)
    };
    match &notifier.service {
        Service::Board {
            url,
            project,
            column,
            token_env,
        } => {
            Board::new(url, project, column, token_env.as_deref(), limit)?.require_column()?;
            send(NoticeKind::Opened)
        }
        // An alert that was left open would escalate.
        Service::PagerDuty { .. } => {
            send(NoticeKind::Opened)?;
            send(NoticeKind::Resolved).map_err(|failure| {
                format!("the trial's alert is still open: {}", failure.cause).into()
            })
        }
        Service::GitHub {
            url,
            project,
            token_env,
        } => Deployments::new(workspace, url, project.as_ref(), token_env, limit)?.require_access(),
        _ => send(NoticeKind::Opened),
    }
}

fn made_up_incident(now: Instant) -> Incident {
    Incident {
        id: RecordId::default(),
        subject: Subject::Other("test".into()),
        status: Phase::Open,
        level: Level::Warn,
        reasons: vec![Reason::Other("test".into())],
        all_reasons: vec![Reason::Other("test".into())],
        all_causes: Default::default(),
        message: "This is a trial from `kittyclaw notify test`. Nothing is wrong.".into(),
        details: None,
        opened_at: now,
        updated_at: now,
        successes: None,
        ok_since: None,
        acknowledged_at: None,
        resolved_at: None,
        resolution: None,
    }
}
