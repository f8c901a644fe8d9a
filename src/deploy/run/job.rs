//! A request to run, completed from the config.

use std::ffi::OsString;
use std::path::PathBuf;

use super::checkout::{Locking, WorktreeUse};
use super::source::{self, Route};
use super::{RunRequest, Source};
use crate::config::{Channel, Config, FILE_NAME};
use crate::deploy::receipt::WorkRequest;
use crate::error::{Error, Result};
use crate::ledger::Snapshot;
use crate::model::{ChannelName, ClaimId, Receipt};
use crate::sys::digest;
use crate::time::Span;
use crate::workspace::Workspace;
use crate::workspace::enclosing::Enclosing;

/// All that is known of an attempt before it is admitted.
pub(crate) struct Job {
    /// What the caller asked for.
    pub request: RunRequest,
    /// The channel's settings, with the request's timeout and probes.
    pub channel: Channel,
    /// The receipt to record when the attempt starts.
    pub receipt: Receipt,
    /// The targets that the attempt is to cover.
    pub targets: Vec<String>,
    /// The same targets for the command, which needs them even if the journal has their stand-ins.
    pub typed_targets: Vec<String>,
    pub worktree: WorktreeUse,
    /// The commit that is live on all of the targets, once the attempt has been admitted.
    pub previous: Option<String>,
    pub command: Vec<OsString>,
    /// Where the command runs.
    pub dir: PathBuf,
    /// The root of the worktree.
    pub root: PathBuf,
}

impl Job {
    /// A job for the simulation, which is never performed.
    #[cfg(test)]
    pub(crate) fn simulated(channel: Channel, receipt: Receipt, request: RunRequest) -> Self {
        let targets = targets_of(&request.work, &channel);
        Self {
            command: channel.command.iter().map(OsString::from).collect(),
            request,
            channel,
            receipt,
            typed_targets: targets.clone(),
            targets,
            worktree: WorktreeUse::new(Route::Stay, None, Locking::NotNeeded),
            previous: None,
            dir: PathBuf::new(),
            root: PathBuf::new(),
        }
    }

    pub(super) fn new(
        workspace: &Workspace,
        config: &Config,
        request: &RunRequest,
    ) -> Result<Self> {
        let mut receipt = request.work.receipt(workspace, config)?;
        let name = receipt.channel.clone();
        if let Some(unknown) =
            config.undeclared(request.work.channel.as_ref(), receipt.target_names())
        {
            return Err(unknown);
        }
        let channel = settings(config, &name, request)?;

        let repo = &workspace.repo;
        let root = repo.worktree().unwrap_or(repo.common_dir()).to_owned();
        let (command, dir): (Vec<OsString>, _) = match (&request.command[..], &channel.command[..])
        {
            ([], []) => {
                return Err(Error::new(format!("there is no command to run for {name}"))
                    .hint(format!("give one after `--`, or set `command` under [channel.{name}] in {FILE_NAME}")));
            }
            ([], configured) => {
                workspace.policy().require_file()?;
                (
                    configured.iter().map(OsString::from).collect(),
                    root.clone(),
                )
            }
            (given, _) => (given.to_vec(), repo.opened_at().to_owned()),
        };

        let parking = repo.parking();
        let route = source::route(workspace, config, &name, request, parking.as_ref())?;
        let needs_no_lock =
            route == Route::Stay && (channel.is_job() || Enclosing::find(workspace)?.is_some());
        let locking = if needs_no_lock {
            Locking::NotNeeded
        } else {
            Locking::Held
        };
        if route != Route::Stay {
            receipt.origin = route.origin(workspace);
        }
        if !channel.branches.is_empty() {
            workspace.want_branches();
        }

        let targets = targets_of(&request.work, &channel);
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
        receipt.work.job = Some(digest::short(
            &serde_json::json!([words, targets]).to_string(),
        ));
        receipt.work.rollback = request.rollback;
        receipt.work.overrides.clone_from(&request.overrides);
        receipt.notes.message.clone_from(&request.message);
        receipt.origin.claim = Some(ClaimId::fresh()?);
        Ok(Self {
            request: request.clone(),
            channel,
            receipt,
            typed_targets: targets.clone(),
            targets,
            worktree: WorktreeUse::new(route, parking, locking),
            previous: None,
            command,
            dir,
            root,
        })
    }

    /// Gives the job's run id, subject and targets the spelling that the journal has them under.
    pub(super) fn respell(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.request
            .work
            .respell(&mut self.receipt, &self.channel, snapshot)?;
        if !self.receipt.work.targets.is_empty() {
            self.targets = self
                .receipt
                .target_names()
                .into_iter()
                .map(String::from)
                .collect();
        }
        Ok(())
    }
}

/// The settings of the channel `name`, with those that the request replaces.
fn settings(config: &Config, name: &ChannelName, request: &RunRequest) -> Result<Channel> {
    let mut channel = config.channel(name);
    if request.if_due && channel.cadence.is_none() {
        return Err(
            Error::new(format!("--if-due cannot tell when {name} is due")).hint(format!(
                "give [channel.{name}] a `schedule` or `max_age` in {FILE_NAME}"
            )),
        );
    }
    if channel.is_job() && (request.if_changed || !matches!(request.source, Source::Worktree)) {
        return Err(Error::new(format!(
            "{name} is a job, so it has no commit to choose or compare"
        )));
    }
    if request.timeout == Some(Span::ZERO) {
        return Err(Error::new(
            "a --timeout of zero would stop the command at once",
        ));
    }
    channel.timeout = request.timeout.unwrap_or(channel.timeout);
    channel.probes = request.work.probes_with(&channel.probes);
    Ok(channel)
}

/// The targets of a run. `--target` takes the place of the channel's list, or a run for one target would be due again
/// and again for want of another's success.
fn targets_of(work: &WorkRequest, channel: &Channel) -> Vec<String> {
    let named =
        std::collections::BTreeSet::from_iter(work.targets.iter().map(|it| it.name.clone()));
    if named.is_empty() {
        channel.targets.clone()
    } else {
        named.into_iter().collect()
    }
}
