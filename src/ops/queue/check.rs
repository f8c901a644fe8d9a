//! The commit gate: checking a queue's rules in the working file, the index or a commit.

use serde::Serialize;

use super::Choice;
use crate::config::{Condition, Config, Queue};
use crate::error::{Error, Result};
use crate::git::hooks::trial;
use crate::model::QueueName;
use crate::ops::Workspace;
use crate::queue::gate::Change;
use crate::queue::rules::{self, Violation};
use crate::queue::{Situation, Store};

/// Which version of the queue to judge.
pub enum Version<'a> {
    /// Every violation in it blocks.
    WorkingFile,
    /// Only what the staged change introduces blocks.
    Staged,
    /// Only what the commit introduces blocks, compared with `base` or else with its parents.
    Commit {
        revision: &'a str,
        base: Option<&'a str>,
    },
}

/// A rule that a queue breaks.
#[derive(Serialize)]
pub struct QueueViolation {
    pub queue: QueueName,
    #[serde(flatten)]
    pub violation: Violation,
}

/// The violations in the chosen queues. Those that block come last, where the eye lands.
pub fn check(
    workspace: &Workspace,
    choice: &Choice,
    version: &Version<'_>,
) -> Result<Vec<QueueViolation>> {
    let mut change = match *version {
        Version::WorkingFile => None,
        Version::Staged => {
            trial::stop_if_on_trial()?;
            Some(Change::staged(&workspace.repo, workspace.now())?)
        }
        Version::Commit { revision, base } => {
            if let Some(base) = base
                && Change::is_gone(&workspace.repo, base)?
            {
                workspace.warn(format!("the base {base} is not in this clone, as after a force push, so the whole queue is judged"));
            }
            Some(Change::commit(&workspace.repo, revision, base)?)
        }
    };
    let mut own_config = None;
    if let Some(change) = change
        .as_mut()
        .filter(|_| workspace.options.config_file.is_none())
    {
        own_config = match change.config() {
            // This commit did not break it, and may be the posting job's.
            Err(error) if change.keeps_config()? => {
                workspace.warn(error.within("the queue was not checked"));
                return Ok(Vec::new());
            }
            // A commit on a branch from before the config is not held to another branch's rules.
            Ok(None) if matches!(workspace.found.condition, Condition::Vanished) => {
                Some(Config::default())
            }
            config => config?,
        };
    }
    let config = own_config.as_ref().map_or_else(|| workspace.config(), Ok)?;

    let mut found = Vec::new();
    for (name, queue) in choice.all(workspace, config)? {
        let violations = match &mut change {
            None => Some(in_working_file(workspace, &queue)?),
            Some(change) => change.judge(&name, &queue)?,
        };
        match violations {
            Some(violations) => {
                found.extend(violations.into_iter().map(|violation| QueueViolation {
                    queue: name.clone(),
                    violation,
                }))
            }
            None if choice.file.is_some() => {
                return Err(Error::new(format!("{} is not in the commit", queue.path)));
            }
            None => workspace.warn(format!(
                "the queue {} is not in the commit, so nothing guards it",
                queue.path
            )),
        }
    }
    found.sort_by_key(|found| found.violation.blocking);
    Ok(found)
}

fn in_working_file(workspace: &Workspace, queue: &Queue) -> Result<Vec<Violation>> {
    let repo = &workspace.repo;
    Ok(
        match Store::new(repo, queue, repo.require_worktree()?).try_read()? {
            Ok(document) => rules::check(Situation {
                queue,
                document: &document,
                sent: &[],
                now: workspace.now(),
            }),
            Err(unreadable) => vec![Violation::of_file(&unreadable, queue)],
        },
    )
}
