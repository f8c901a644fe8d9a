//! A request to run, completed from the config.

use crate::deploy::run::WorkRequest;
use crate::ledger::Snapshot;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{RunRequest, Source, source};
use crate::config::{Channel, Config, FILE_NAME};
use crate::deploy::rules::Checkout;
use crate::error::{Error, Result};
use crate::model::{ClaimId, Receipt, RecordId, Rollback};
use crate::sys::digest;
use crate::time::Span;
use crate::workspace::Workspace;

/// All that is known of an attempt before it is admitted.
pub(crate) struct Job {
    /// The channel's settings, with the request's timeout and probes.
    pub channel: Channel,
    /// The receipt to record when the attempt starts.
    pub receipt: Receipt,
    /// The targets that the attempt is to cover.
    pub targets: Vec<String>,
    /// The same targets for the command, which needs them even if the journal has their stand-ins.
    pub typed_targets: Vec<String>,
    /// The work as the caller described it.
    pub work: WorkRequest,
    pub if_due: bool,
    pub if_changed: bool,
    /// Whether the command runs in a temporary worktree, at the commit of the receipt.
    pub has_own_worktree: bool,
    pub arm_retry: bool,
    /// Whether the output is shown only after a failure.
    pub withhold_output: bool,
    /// For a detached retry, the record that armed it.
    pub armed_by: Option<RecordId>,
    pub checkout: Checkout,
    pub command: Vec<OsString>,
    /// Where the command runs.
    pub dir: PathBuf,
    /// The root of the worktree.
    pub root: PathBuf,
}

impl Job {
    /// A job for the simulation, which is never performed. Without a known run id, it acts as `--if-due`.
    #[cfg(test)]
    pub(crate) fn simulated(channel: Channel, receipt: Receipt, known_run: bool) -> Self {
        let (dir, root) = Default::default();
        let command = channel.command.iter().map(OsString::from).collect();
        let named = Vec::from_iter(receipt.target_names().into_iter().map(String::from));
        let targets = if named.is_empty() {
            channel.targets.clone()
        } else {
            named
        };
        Self {
            channel,
            work: WorkRequest {
                run: known_run.then(|| receipt.run.clone()),
                subject: receipt.work.subject.clone(),
                targets: receipt.work.targets.clone(),
                ..WorkRequest::default()
            },
            receipt,
            typed_targets: targets.clone(),
            targets,
            if_due: !known_run,
            if_changed: false,
            has_own_worktree: false,
            arm_retry: false,
            withhold_output: false,
            armed_by: None,
            checkout: Checkout::default(),
            command,
            dir,
            root,
        }
    }

    /// Gives the job's run id, subject and targets the spelling that the journal has them under.
    pub(super) fn respell(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.work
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

    /// Whether the job deploys tracked files that differ from its commit.
    pub(super) fn is_dirty(&self, workspace: &Workspace) -> bool {
        !self.has_own_worktree && !self.channel.is_job() && workspace.is_dirty()
    }

    pub(super) fn new(
        workspace: &Workspace,
        config: &Config,
        request: &RunRequest,
    ) -> Result<Self> {
        let mut receipt = request.work.receipt(workspace, config)?;
        let name = &receipt.channel;
        if let Some(unknown) = config.undeclared(name, receipt.target_names()) {
            return Err(Error::new(unknown).hint("name one of those with --channel or --target"));
        }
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

        // `--target` takes the place of the channel's list, or a job for one target would run again
        // and again for want of another's success.
        let named: Vec<_> = receipt
            .target_names()
            .into_iter()
            .map(String::from)
            .collect();
        let typed_targets = if named.is_empty() {
            channel.targets.clone()
        } else {
            named
        };
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        receipt.work.job = Some(digest::short(
            &serde_json::json!([words, typed_targets]).to_string(),
        ));
        receipt.work.rollback = request.rollback;
        receipt.work.overrides.clone_from(&request.overrides);
        receipt.notes.message.clone_from(&request.message);

        let commit = request.source.commit(workspace, config)?;
        let changed = match commit {
            Some(_) => {
                receipt.origin = workspace.origin_at(commit);
                Vec::new()
            }
            None if channel.require_clean => repo.changed_files()?,
            None => Vec::new(),
        };
        receipt.origin.claim = Some(ClaimId::fresh()?);
        // A rollback to the last good commit skips the branch check: that commit was admitted before, and its branch
        // may be gone by now.
        let branches = if request.rollback.is_some_and(|it| it != Rollback::Chosen) {
            &[][..]
        } else {
            &channel.branches
        };
        let checkout = Checkout {
            off_branch: source::off_branch(workspace, branches, &receipt.origin)?,
            changed,
        };

        Ok(Self {
            channel,
            receipt,
            targets: typed_targets.clone(),
            typed_targets,
            work: request.work.clone(),
            if_due: request.if_due,
            if_changed: request.if_changed,
            has_own_worktree: commit.is_some(),
            arm_retry: request.retry,
            withhold_output: request.output_on_failure,
            armed_by: request.armed_by,
            checkout,
            command,
            dir,
            root,
        })
    }
}
