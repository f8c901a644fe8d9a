//! Going back to the last good commit. A rollback is an ordinary run of that commit, with a mark.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::Serialize;

use super::{Job, RunRequest, Source, start};
use crate::deploy::retry;
use crate::deploy::rules::Admission;
use crate::deploy::rules::releases::{self, CommitGraph};
use crate::error::{Error, Result};
use crate::git::Ancestry;
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Fallback};
use crate::model::{ChannelName, Rollback, Target};
use crate::workspace::Workspace;

/// One run of a rollback. Targets that go back to different commits need one each.
#[derive(Serialize)]
pub struct PlannedRollback {
    pub channel: ChannelName,
    /// The targets to roll back; empty for all targets.
    pub targets: Vec<String>,
    pub from: Option<String>,
    pub to: String,
    /// The id and subject of each commit that the rollback removes, newest first.
    pub leaving: Vec<String>,
    /// The reason why `leaving` is unknown, if it is.
    pub unknown: Option<String>,
    #[serde(skip)]
    pub(super) request: RunRequest,
}

/// The runs that roll back what `request` is about: to its commit if it names one, and else to the last good one.
pub fn plan(workspace: &Workspace, request: &RunRequest) -> Result<Vec<PlannedRollback>> {
    let config = workspace.config(Purpose::Effect)?;
    let name = config.channel_or_default(request.work.channel.as_ref());
    let (channel, named) = (
        config.channel(&name),
        Vec::from_iter(request.work.targets.iter().map(|it| it.name.clone())),
    );
    if let Some(unknown) = config.undeclared(&name, named.iter().map(String::as_str)) {
        return Err(Error::new(unknown).hint("name one of those with --channel or --target"));
    }
    if channel.is_job() {
        return Err(Error::new(format!(
            "{name} is a job, so it has no commit to roll back"
        )));
    }
    let snapshot = workspace.read(if request.offline {
        Consistency::Exclusive(Fallback::Always)
    } else {
        workspace.by_hand()
    })?;
    let chosen = request
        .source
        .commit(workspace, &config)?
        .map(|id| id.to_string());

    let mut groups = BTreeMap::<_, Vec<String>>::new();
    let deployments = &snapshot.state()?.channel(&name).deployments;
    let all = deployments.each(if named.is_empty() {
        &channel.targets
    } else {
        &named
    });
    let (count, is_open_choice) = (all.len(), named.is_empty() && chosen.is_none());
    for (target, deployed) in if is_open_choice {
        releases::last_deployed(all)
    } else {
        all
    } {
        if let Some((chosen, live)) = chosen.as_deref().zip(deployed.commit())
            && deployed
                .releases()
                .all(|period| period.commit.as_deref() != Some(chosen))
            && workspace
                .commits()
                .compare(chosen, live)
                .is_ok_and(|movement| !movement.is_backward)
        {
            let message = format!(
                "{chosen:.10} is not an ancestor of what is live on {name}, and has not been live there lately"
            );
            return Err(Error::new(message)
                .hint("that is a deploy, not a rollback: use `kittyclaw run --commit REV`"));
        }
        let to = chosen
            .as_deref()
            .or(releases::way_back(deployed))
            .ok_or_else(|| {
                let place = target.map_or(name.to_string(), |target| format!("{name}/{target}"));
                Error::new(format!("{place} has no earlier good commit on record"))
                    .hint("name one with `kittyclaw rollback --to REV`")
            })?;
        let from = deployed.exposed().last();
        groups
            .entry((to, from))
            .or_default()
            .extend(target.map(String::from));
    }

    let is_whole = named.is_empty()
        && groups.len() == 1
        && groups.values().all(|targets| targets.len().max(1) == count);
    let planned = |((to, from), targets): ((&str, Option<&str>), Vec<String>)| {
        let (targets, commits) = (
            if is_whole { Vec::new() } else { targets },
            workspace.commits(),
        );
        let leaving = commits.answer(&[to, from.unwrap_or(to)], |repo, ids| {
            repo.changes(ids[0], ids[1], &channel.paths, Ancestry::All)
        });
        let mut request = RunRequest {
            source: Source::Commit(to.into()),
            ..request.clone()
        };
        request.rollback = request.rollback.or(Some(if chosen.is_some() {
            Rollback::Chosen
        } else {
            Rollback::Previous
        }));
        request.work.channel = Some(name.clone());
        request.work.targets = targets
            .iter()
            .map(|name| Target {
                name: name.clone(),
                url: None,
            })
            .collect();
        PlannedRollback {
            channel: name.clone(),
            targets,
            from: from.map(String::from),
            to: to.into(),
            unknown: leaving.as_ref().err().map(ToString::to_string),
            leaving: commits.describe(&leaving.unwrap_or_default()),
            request,
        }
    };
    Ok(groups.into_iter().map(planned).collect())
}

impl PlannedRollback {
    /// The refusal that this run would meet now, if any. Nothing is written.
    pub fn refusal(&self, workspace: &Workspace) -> Result<Option<Error>> {
        let (config, mut request) = (workspace.config(Purpose::Effect)?, self.request.clone());
        // Someone who only asks what would leave need not name the deploy command.
        if request.command.is_empty() && config.channel(&self.channel).command.is_empty() {
            request.command.push(OsString::new());
        }
        let mut job = Job::new(workspace, &config, &request)?;
        let here = retry::local_runs(workspace, &self.channel, &job.channel, false);
        Ok(
            match workspace
                .rehearse(|transaction, policy| {
                    start::decide(workspace, transaction, policy, &mut job, &here)
                })?
                .0
            {
                Admission::Refused(error, _) => Some(error),
                Admission::Start(_) | Admission::NothingToDo(_) => None,
            },
        )
    }
}
