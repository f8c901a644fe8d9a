//! The commit gate: checking a queue's rules in the working file, the index or a commit.

use serde::Serialize;

use super::Choice;
use crate::config::{Config, Queue};
use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::ledger::policy::{Condition, Purpose};
use crate::model::QueueName;
use crate::queue::gate::Change;
use crate::queue::rules::checks::judgement::Judgement;
use crate::queue::rules::checks::violation::Violation;
use crate::queue::{Document, Store};
use crate::workspace::Workspace;

/// Which version of the queue to judge.
pub enum Version<'a> {
    /// The file in the worktree. Every violation in it blocks.
    WorkingFile,
    /// The staged version. Only the violations that the staged change introduces block.
    Staged,
    /// The version in a commit. Only the violations that the commit introduces block, compared with `base` or else with
    /// its parents.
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

/// What the gate found in the chosen queues.
#[derive(Default)]
pub struct Findings(Vec<(QueueName, Queue, Judgement)>);

impl Findings {
    /// The number of blocking or of non-blocking violations, as `blocking` selects.
    pub fn count(&self, blocking: bool) -> usize {
        self.0
            .iter()
            .map(|(.., judgement)| judgement.count(blocking))
            .sum()
    }

    /// The violations that block, or those that do not.
    pub fn violations(&self, blocking: bool) -> impl Iterator<Item = QueueViolation> {
        self.0.iter().flat_map(move |(name, queue, judgement)| {
            judgement
                .violations(queue, blocking)
                .map(|violation| QueueViolation {
                    queue: name.clone(),
                    violation,
                })
        })
    }
}

/// Judges the chosen queues.
pub fn check(workspace: &Workspace, choice: &Choice, version: &Version<'_>) -> Result<Findings> {
    let _shown = workspace.busy("checking the queue");
    let mut change = match *version {
        Version::WorkingFile => None,
        Version::Staged => Some(Change::staged(&workspace.repo, workspace.now())?),
        Version::Commit { revision, base } => {
            let change = Change::commit(&workspace.repo, revision, base)?;
            if let Some(base) = base.filter(|_| change.is_base_gone) {
                workspace.warn(format!("the base {base} is not in this clone, as after a force push, so the whole queue is judged"));
            }
            Some(change)
        }
    };
    let mut own_config = None;
    if let Some(change) = change
        .as_mut()
        .filter(|_| workspace.options.config_file.is_none())
    {
        own_config = match change.config() {
            // The config was already broken before this commit, which may be the posting job's, so only warn.
            Err(error) if change.keeps_config()? => {
                workspace.warn(error.within("the queue was not checked"));
                return Ok(Findings::default());
            }
            // A commit on a branch from before the config is not held to another branch's rules.
            Ok(None) if matches!(workspace.policy().condition(), Condition::Vanished) => {
                Some(Config::default())
            }
            config => config?,
        };
    }
    let config =
        own_config.map_or_else(|| workspace.config(Purpose::Verdict), |own| Ok(own.into()))?;

    let mut found = Vec::new();
    for (name, queue) in choice.all(workspace, &config)? {
        // Sent rows stay in a queue that is never rewritten, and only this clone's journal tells them from the rest.
        let sent_from = |document: &Document| {
            if document.why_read_only(&queue).is_none() {
                return Vec::new();
            }
            workspace
                .read(Consistency::Local)
                .and_then(|snapshot| super::open(workspace, &snapshot, &name, &queue, document))
                .map(|loaded| loaded.sent)
                .unwrap_or_default()
        };
        let judgement = match &mut change {
            None => {
                let root = workspace.repo.require_worktree()?;
                let version = Store::new(&workspace.repo, &queue, root).try_read()?;
                Some(Judgement::of(
                    version,
                    &queue,
                    workspace.now(),
                    &sent_from,
                    &mut |path| root.join(path).exists(),
                ))
            }
            Some(change) => change.judge(&name, &queue, &sent_from)?,
        };
        match judgement {
            Some(judgement) => found.push((name, queue, judgement)),
            None if choice.file.is_some() => {
                return Err(Error::new(format!("{} is not in the commit", queue.path)));
            }
            None => workspace.warn(format!(
                "the queue {} is not in the commit, so nothing guards it",
                queue.path
            )),
        }
    }
    Ok(Findings(found))
}
