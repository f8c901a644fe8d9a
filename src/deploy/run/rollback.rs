//! Going back to the last good commit. A rollback is an ordinary run of that commit, with a mark.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::Serialize;

use super::{Job, RunRequest, Source, start};
use crate::config::Channel;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::live;
use crate::deploy::rules::releases::{CommitGraph, way_back};
use crate::deploy::rules::{Admission, admission};
use crate::error::{Error, Result};
use crate::ledger::policy::Purpose;
use crate::ledger::state::{Deployed, PerTarget, RECENT_RELEASES};
use crate::ledger::{Consistency, Fallback, Snapshot};
use crate::model::{ChannelName, Receipt, Rollback, Target};
use crate::sys::text::shell_word;
use crate::time::Instant;
use crate::workspace::Workspace;

/// What a rollback would do.
pub struct RollbackPlan {
    /// One run for each commit that targets go back to.
    pub runs: Vec<PlannedRollback>,
    /// The reason why there is no run, if there is none.
    pub nothing_to_do: Option<String>,
}

/// One run of a rollback.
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

struct Planner<'a> {
    snapshot: &'a Snapshot,
    name: &'a ChannelName,
    channel: &'a Channel,
    deployments: &'a PerTarget<Deployed>,
    graph: ChannelGraph<'a>,
    request: &'a RunRequest,
}

/// The runs that roll back what `request` is about: to its commit if it names one, and else to the last good one.
pub fn plan(workspace: &Workspace, request: &RunRequest) -> Result<RollbackPlan> {
    let config = workspace.config(Purpose::Effect)?;
    let name = config.channel_or_default(request.work.channel.as_ref());
    let channel = config.channel(&name);
    if let Some(unknown) = config.undeclared(
        request.work.channel.as_ref(),
        request.work.targets.iter().map(|it| it.name.as_str()),
    ) {
        return Err(unknown);
    }
    if channel.is_job() {
        return Err(Error::new(format!(
            "{name} is a job, so it has no commit to roll back"
        )));
    }
    let consistency = if request.offline {
        Consistency::Exclusive(Fallback::Always)
    } else {
        workspace.consistency_by_hand()
    };
    let snapshot = workspace.read(consistency)?;
    let chosen = match &request.source {
        Source::Commit(revision) => Some(workspace.commits().resolve_whole(revision)?.to_string()),
        _ => None,
    };
    let planner = Planner {
        snapshot: &snapshot,
        name: &name,
        channel: &channel,
        deployments: &snapshot.state()?.channel(&name).deployments,
        graph: ChannelGraph::new(workspace.commits(), &channel),
        request,
    };
    planner.plan(chosen.as_deref())
}

impl Planner<'_> {
    fn plan(&self, chosen: Option<&str>) -> Result<RollbackPlan> {
        let mut as_stored = Receipt {
            channel: self.name.clone(),
            ..Receipt::default()
        };
        self.request
            .work
            .respell(&mut as_stored, self.channel, self.snapshot)?;
        let named = Vec::from_iter(as_stored.target_names().into_iter().map(String::from));
        let mut targets = self.deployments.each(if named.is_empty() {
            &self.channel.targets
        } else {
            &named
        });
        let count = targets.len();
        if chosen.is_none() {
            if named.is_empty() {
                targets = way_back::last_deployed(targets);
            }
            let first = targets[0].0;
            targets.retain(|(_, deployed)| !way_back::is_rolled_back(deployed));
            if targets.is_empty() {
                return Ok(RollbackPlan {
                    runs: Vec::new(),
                    nothing_to_do: Some(self.rolled_back_already(first, &named)),
                });
            }
        }
        let mut groups = BTreeMap::<_, Vec<String>>::new();
        for (target, deployed) in targets {
            let to = match chosen {
                Some(commit) => self.require_step_back(commit, deployed)?,
                None => self.way_back(target)?,
            };
            groups
                .entry((to, deployed.exposed().last()))
                .or_default()
                .extend(target.map(String::from));
        }
        let is_whole = named.is_empty()
            && groups.len() == 1
            && groups.values().all(|it| it.len().max(1) == count);
        let run = |((to, from), targets)| {
            self.run(
                to,
                from,
                if is_whole { Vec::new() } else { targets },
                chosen.is_some(),
            )
        };
        Ok(RollbackPlan {
            runs: groups.into_iter().map(run).collect(),
            nothing_to_do: None,
        })
    }

    fn place(&self, target: Option<&str>) -> String {
        target.map_or(self.name.to_string(), |target| {
            format!("{}/{target}", self.name)
        })
    }

    fn rolled_back_already(&self, target: Option<&str>, named: &[String]) -> String {
        let live = self.deployments.of(target).commit().unwrap_or_default();
        let further = way_back::before_live(self.deployments, target, &self.graph)
            .ok()
            .flatten();
        let targets = String::from_iter(
            named
                .iter()
                .map(|it| format!(" --target {}", shell_word(it))),
        );
        format!(
            "{} has been rolled back to {live:.10} already; `kittyclaw rollback --channel {}{targets} --to {:.10}{}` would go further",
            self.name,
            shell_word(self.name),
            further.unwrap_or("REV"),
            self.channel.command_to_fill_in()
        )
    }

    /// Checks that a commit which someone has named lies behind the live one.
    fn require_step_back(&self, chosen: &str, deployed: &Deployed) -> Result<String> {
        let was_live = deployed
            .releases()
            .any(|it| it.commit.as_deref() == Some(chosen) || it.stands_for() == Some(chosen));
        let live = deployed.current().and_then(|it| it.stands_for());
        if !was_live && live.is_some_and(|live| self.graph.has(live, chosen) == Ok(false)) {
            let message = format!(
                "{chosen:.10} is not an ancestor of what is live on {}, and has not been live there lately",
                self.name
            );
            return Err(Error::new(message)
                .hint(format!("that is a deploy, not a rollback: use `kittyclaw run --channel {} --commit {chosen:.10}{}`", shell_word(self.name), self.channel.command_to_fill_in())));
        }
        Ok(chosen.into())
    }

    fn way_back(&self, target: Option<&str>) -> Result<String> {
        let deployed = self.deployments.of(target);
        // A flaky probe of a routine redeploy is no reason to take live work away unasked.
        if self.request.rollback == Some(Rollback::Auto)
            && let Some((failed, live)) = deployed.failure().zip(deployed.current())
            && !failed.dirty
            && failed
                .stands_for()
                .zip(live.stands_for())
                .is_some_and(|(one, other)| self.graph.same(one, other) == Ok(true))
        {
            return Err(Error::new(
                "the files that failed their checks were live already",
            ));
        }
        let command = self.channel.command_to_fill_in();
        let hint = &format!(
            "name a commit with `kittyclaw rollback --channel {} --to REV{command}`",
            shell_word(self.name)
        );
        let search = |all: &PerTarget<Deployed>| match way_back::way_back(all, target, &self.graph)
        {
            Ok(found) => Ok(found.map(String::from)),
            Err(why) => Err(Error::new(format!(
                "cannot tell which commit {} should go back to",
                self.place(target)
            ))
            .details([why])
            .hint(hint)),
        };
        let mut found = search(self.deployments)?;
        if found.is_none() && deployed.releases().count() == RECENT_RELEASES {
            found = search(&live::replay(
                self.snapshot,
                self.name,
                Instant::default()..=Instant::MAX,
            )?)?;
        }
        found.ok_or_else(|| {
            Error::new(format!(
                "{} has no earlier good commit on record",
                self.place(target)
            ))
            .hint(hint)
        })
    }

    fn run(
        &self,
        to: String,
        from: Option<&str>,
        targets: Vec<String>,
        is_chosen: bool,
    ) -> PlannedRollback {
        let mut request = RunRequest {
            source: Source::Commit(to.clone()),
            ..self.request.clone()
        };
        if is_chosen {
            request.rollback = Some(Rollback::Chosen);
        } else {
            request.rollback.get_or_insert(Rollback::Previous);
            let scope = self.deployments.each(if targets.is_empty() {
                &self.channel.targets
            } else {
                &targets
            });
            request.planned_at = Some(admission::positions(&Vec::from_iter(
                scope.iter().map(|(_, it)| *it),
            )));
        }
        let given_url = |name: &String| {
            let mut given = self.request.work.targets.iter();
            given.find(|it| it.name == *name)?.url.clone()
        };
        request.work.channel = Some(self.name.clone());
        request.work.targets = targets
            .iter()
            .map(|name| Target {
                name: name.clone(),
                url: given_url(name),
            })
            .collect();
        let leaving = self.graph.lacking(&to, from.unwrap_or(&to));
        PlannedRollback {
            channel: self.name.clone(),
            targets,
            from: from.map(String::from),
            to,
            leaving: leaving
                .iter()
                .flatten()
                .map(|commit| self.graph.describe(commit))
                .collect(),
            unknown: leaving.err(),
            request,
        }
    }
}

impl PlannedRollback {
    /// The refusal that this run would meet now, if any. Nothing is written.
    pub fn refusal(&self, workspace: &Workspace) -> Result<Option<Error>> {
        let config = workspace.config(Purpose::Effect)?;
        let mut request = self.request.clone();
        // Someone who only asks what would leave need not name the deploy command.
        if request.command.is_empty() && config.channel(&self.channel).command.is_empty() {
            request.command.push(OsString::new());
        }
        let job = Job::new(workspace, &config, &request)?;
        match start::rehearse(workspace, &job)? {
            Admission::Refused(error, _) => Ok(Some(error)),
            Admission::Start(_) | Admission::NothingToDo(_) => Ok(None),
        }
    }
}
