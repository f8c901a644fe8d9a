//! Trying the notifiers.

use serde::Serialize;

use crate::config::FILE_NAME;
use crate::error::{Error, Result};
use crate::model::NotifierName;
use crate::notify;
use crate::workspace::Workspace;

/// The result of sending a test notice to one notifier.
#[derive(Serialize)]
pub struct Trial {
    pub notifier: NotifierName,
    pub delivered: bool,
    pub error: Option<String>,
}

/// Sends a trial notice to one notifier or to all, and records nothing.
pub fn test(workspace: &Workspace, only: Option<&str>) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for (name, notifier) in &workspace
        .config(crate::ledger::policy::Purpose::Effect)?
        .notifiers
    {
        if only.is_none_or(|only| name == only) {
            let failure = notify::trial(
                notifier,
                &workspace.name(),
                &workspace.config_root(),
                workspace.now(),
            )
            .err();
            trials.push(Trial {
                notifier: name.clone(),
                delivered: failure.is_none(),
                error: failure.map(|failure| failure.cause),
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
