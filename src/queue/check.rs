//! The commit gate: checking a queue's rules in the working file, the index or a commit.

use serde::Serialize;

use super::{QueueSelector, SelectedQueue, posts};
use crate::config::{Config, Queue};
use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::ledger::policy::{Condition, Purpose};
use crate::model::QueueName;
use crate::queue::Document;
use crate::queue::gate::Change;
use crate::queue::rules::checks::judgement::Judgement;
use crate::queue::rules::checks::violation::Violation;
use crate::sys;
use crate::workspace::Workspace;

/// Which version of the queue to judge.
pub enum Version {
    /// The file in the worktree. Every violation in it blocks.
    WorkingFile,
    /// The staged version. Only the violations that the staged change introduces block.
    Staged,
    /// The version in a commit. Only the violations that the commit introduces block, compared with `base` or else with
    /// its parents.
    Commit {
        revision: String,
        base: Option<String>,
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

    /// As [`Judgement::by_rule`], for each queue in turn.
    pub fn by_rule(
        &self,
        blocking: bool,
        most: usize,
    ) -> impl Iterator<Item = (&Queue, usize, Vec<Violation>)> {
        self.0.iter().flat_map(move |(_, queue, judgement)| {
            let rules = judgement.by_rule(queue, blocking, most).into_iter();
            rules.map(move |(count, first)| (queue, count, first))
        })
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

/// The version that `--staged` stands for. The pre-commit framework runs the same command for a range of commits, and
/// for all files, when nothing is staged.
pub fn version_in_hook(workspace: &Workspace, selector: &QueueSelector) -> Result<Version> {
    let repo = &workspace.repo;
    if let Some(from) = sys::env_text("PRE_COMMIT_FROM_REF")
        && let Some(to) = sys::env_text("PRE_COMMIT_TO_REF")
    {
        // The framework's range is `from...to`, which begins where the two have forked.
        let fork = repo
            .find(&from)?
            .zip(repo.find(&to)?)
            .and_then(|(from, to)| repo.merge_base(from, to));
        return Ok(Version::Commit {
            revision: to,
            base: Some(fork.map_or(from, |fork| fork.to_string())),
        });
    }
    // Git names the index to every hook that it runs for a commit.
    if sys::env_text("PRE_COMMIT").is_none() || sys::env_text("GIT_INDEX_FILE").is_some() {
        return Ok(Version::Staged);
    }
    let mut change = Change::staged(repo, workspace.now())?;
    let config = workspace.config(Purpose::Verdict)?;
    for queue in selector.all(workspace, &config)?.values() {
        if change.leaves_as_it_is(queue)? {
            return Ok(Version::WorkingFile);
        }
    }
    Ok(Version::Staged)
}

/// Judges the chosen queues.
pub fn check(
    workspace: &Workspace,
    selector: &QueueSelector,
    version: &Version,
) -> Result<Findings> {
    let _shown = workspace.busy("checking the queue");
    let mut change = change_of(workspace, version)?;
    let mut own_config = None;
    if let Some(change) = &mut change
        && workspace.options.config_file.is_none()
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
    let config = match own_config {
        Some(own) => own.into(),
        None => workspace.config(Purpose::Verdict)?,
    };

    let mut found = Vec::new();
    for (name, queue) in selector.all(workspace, &config)? {
        let selected = SelectedQueue {
            workspace,
            name,
            queue,
        };
        let mut judgement = judge(&selected, change.as_mut())?;
        // The row at fault may have been sent from another clone. Only a commit that would be blocked waits for a sync.
        let is_blocked = judgement
            .as_ref()
            .is_some_and(|judgement| judgement.count(true) > 0);
        if is_blocked && config.sync.is_some() && workspace.read(Consistency::Shared).is_ok() {
            drop(judgement);
            judgement = judge(&selected, change.as_mut())?;
        }
        let SelectedQueue { name, queue, .. } = selected;
        match judgement {
            Some(judgement) => found.push((name, queue, judgement)),
            None if selector.file.is_some() => {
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

fn change_of(workspace: &Workspace, version: &Version) -> Result<Option<Change>> {
    match version {
        Version::WorkingFile => Ok(None),
        Version::Staged => Change::staged(&workspace.repo, workspace.now()).map(Some),
        Version::Commit { revision, base } => {
            let change = Change::commit(&workspace.repo, revision, base.as_deref())?;
            if let Some(base) = base
                && change.is_base_gone
            {
                workspace.warn(format!("the base {base} is not in this clone, as after a force push, so the whole queue is judged"));
            }
            Ok(Some(change))
        }
    }
}

/// Judges one queue in `change`, or else in the worktree. Rows that this clone's journal knows as sent are passed over.
fn judge(selected: &SelectedQueue<'_>, change: Option<&mut Change>) -> Result<Option<Judgement>> {
    let SelectedQueue {
        workspace,
        name,
        queue,
    } = selected;
    // A journal that cannot be read excuses no row, and must not stop a commit by itself.
    let sent_from = |document: &Document| {
        let snapshot = workspace.read(Consistency::Local);
        let posts = snapshot
            .and_then(|snapshot| posts::on_any_target(workspace, &snapshot, name, queue, document));
        posts.unwrap_or_default()
    };
    if let Some(change) = change {
        return change.judge(name, queue, &sent_from);
    }
    let store = selected.store()?;
    let version = store.try_read()?;
    let mut exists = |path: &str| store.has_file(path);
    Ok(Some(Judgement::of(
        version,
        queue,
        workspace.now(),
        &sent_from,
        &mut exists,
    )))
}
