//! Doing an attempt's work: the dependency check, the command, its steps and the probes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Job;
use crate::config::{Deps, PackageManager};
use crate::deploy::conclusion::Conclusion;
use crate::deploy::deps::npm;
use crate::deploy::deps::stamp::Stamp;
use crate::deploy::probe;
use crate::deploy::rules::Started;
use crate::error::Result;
use crate::git::{Gap, TemporaryWorktree};
use crate::ledger::journal::Cache;
use crate::ledger::{Consistency, Stored};
use crate::model::{Body, Receipt, Status};
use crate::process::child::Supervisor;
use crate::process::output::logs::LogHead;
use crate::process::output::{self, Passing, Recorder};
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};

use crate::sys::text::count;
use crate::workspace::Workspace;
use crate::workspace::enclosing::{Enclosing, deployed_from};

/// The maximum number of bytes of a failure's output that a channel may share.
const MOST_SHARED: usize = 2048;
/// The `meta` key that marks a run in which stale dependencies were reinstalled.
const DEPENDENCIES: &str = "dependencies";

struct Performance<'a> {
    workspace: &'a Workspace,
    job: &'a Job,
    start: &'a Receipt,
    /// The journal line of the attempt's start record.
    line: &'a str,
    supervisor: &'a mut Supervisor,
    lock: &'a Lock,
    /// The temporary worktree, if the job has one.
    worktree: Option<TemporaryWorktree<'a>>,
    recorder: Option<Recorder>,
    deadline: Instant,
    conclusion: Conclusion,
}

/// Performs the attempt whose start is the record `stored`. Returns how it ended, and an error if
/// the steps that it wrote could not be read.
pub(super) fn perform(
    workspace: &Workspace,
    job: &Job,
    (started, stored): (&Started, &Stored),
    supervisor: &mut Supervisor,
    lock: &Lock,
) -> (Conclusion, Result<()>) {
    let began = Instant::now();
    let mut performance = Performance {
        workspace,
        job,
        start: &started.receipt,
        supervisor,
        lock,
        recorder: record_output(workspace, job, started, stored.record.seq),
        line: &stored.line,
        worktree: None,
        deadline: began + Duration::from(job.channel.timeout),
        conclusion: Conclusion::new(&started.receipt),
    };
    performance.check_out();
    let steps_read = match &started.earlier_work {
        Some(work) => {
            workspace
                .note("the work was done by an earlier attempt, so only the probes are repeated");
            performance.conclusion.add_targets(&work.targets);
            Ok(())
        }
        None => performance.work(),
    };

    let mut cancellation = None;
    if performance.conclusion.is_success() && steps_read.is_ok() {
        performance.deadline = began + Duration::from(job.channel.time_limit());
        cancellation = performance.check();
    }
    performance.worktree = None;
    let Performance {
        mut conclusion,
        supervisor,
        recorder,
        ..
    } = performance;
    // Work that has finished and passed its checks is a success even if a signal arrives now. Any other result becomes
    // a cancellation on a signal, so that it is not retried.
    if !conclusion.is_success()
        && let Some(cancelled) = cancellation.or_else(|| supervisor.cancellation())
    {
        conclusion.ended(cancelled, &job.channel);
    }
    let output = recorder.map(|recorder| recorder.finish(!conclusion.is_success()));
    if let Some(output) =
        output.filter(|_| job.channel.share_output && conclusion.receipt.status == Status::Failure)
    {
        conclusion.receipt.observed.output =
            Some(output::last_lines(&output, MOST_SHARED)).filter(|lines| !lines.is_empty());
    }
    conclusion.receipt.timing.started_at = Some(started.began);
    conclusion.receipt.timing.duration_ms = began.elapsed().as_millis().try_into().ok();
    (conclusion, steps_read)
}

/// Starts recording the attempt's output. A failure to record does not stop the attempt.
fn record_output(
    workspace: &Workspace,
    job: &Job,
    started: &Started,
    seq: u64,
) -> Option<Recorder> {
    let warn = |cause: &std::io::Error| {
        workspace.warn(format!("cannot keep this attempt's output: {cause}"))
    };
    let head = LogHead {
        channel: started.receipt.channel.clone(),
        run: started.receipt.run.clone(),
        attempt: started.receipt.attempt.unwrap_or(1),
        started_at: workspace.now(),
        on_terminal: Recorder::misses_some(job.withhold_output),
    };
    let log = crate::deploy::log::kept(workspace)
        .begin(&head, seq, job.channel.keep_logs)
        .inspect_err(warn)
        .ok()
        .flatten();
    let is_wanted =
        log.is_some() || job.withhold_output || job.channel.share_output || job.armed_by.is_some();
    let passing = match () {
        () if job.withhold_output => Passing::OnFailure,
        // A detached retry's output goes to a file, which is a log too.
        () if job.armed_by.is_some() => Passing::Masked,
        () => Passing::AtOnce,
    };
    is_wanted.then(|| {
        Recorder::start(log.as_deref(), passing)
            .inspect_err(warn)
            .ok()
    })?
}

impl Performance<'_> {
    /// Removes the temporary worktree that a killed run has left, and makes one if the job needs it.
    fn check_out(&mut self) {
        let (repo, root) = (
            &self.workspace.repo,
            self.workspace
                .journal
                .beside(&Cache::worktree(&self.start.channel)),
        );
        TemporaryWorktree::remove(repo, &root);
        if let Some(commit) = self
            .start
            .origin
            .commit
            .as_ref()
            .filter(|_| self.job.has_own_worktree)
        {
            match TemporaryWorktree::create(repo, root, commit) {
                Ok(worktree) => self.worktree = Some(worktree),
                Err(error) => self.conclusion.not_started(format!(
                    "cannot check out {commit:.10}: {}",
                    Gap::from(error)
                )),
            }
        }
    }

    /// Maps `dir` in the ordinary worktree to the same folder in the worktree being deployed.
    fn place(&self, dir: &Path) -> PathBuf {
        match &self.worktree {
            Some(worktree) => worktree
                .root
                .join(dir.strip_prefix(&self.job.root).unwrap_or(Path::new(""))),
            None => dir.into(),
        }
    }

    fn work(&mut self) -> Result<()> {
        let job = self.job;
        if let Some(deps) = job
            .channel
            .deps
            .as_ref()
            .filter(|_| self.conclusion.is_success())
        {
            self.preflight(deps);
        }
        if self.conclusion.is_success() {
            let ending = self.spawn(&job.command, &self.place(&job.dir));
            self.conclusion.ended(ending, &job.channel);
        }

        let start = self.start;
        let snapshot = self.workspace.read(Consistency::Local)?;
        crate::workspace::enclosing::expect_start(self.workspace, &snapshot, self.line)?;
        let open = snapshot
            .known_state()
            .channel(&start.channel)
            .open_runs
            .get(&start.run);
        // Most runs have no steps, and then need no index.
        let records = if open.is_some_and(|open| !open.has_steps) {
            Vec::new()
        } else {
            snapshot.run(&start.run)?
        };
        let steps = records
            .into_iter()
            .filter_map(|stored| match stored.record.body {
                Body::Step(step)
                    if step.channel == start.channel && step.attempt == start.attempt =>
                {
                    Some(step)
                }
                _ => None,
            });
        let steps: Vec<_> = steps.collect();
        self.conclusion.gather(&steps, &job.targets);

        // The command may have pulled, so the deployed commit is that of its last successful step, or else the commit
        // where it left HEAD.
        let said = steps
            .into_iter()
            .rfind(Receipt::is_success)
            .map(|step| step.origin);
        if let Some(worktree) = &self.worktree {
            let last = said
                .and_then(|said| said.commit)
                .or_else(|| worktree.head());
            last.iter()
                .filter(|last| Some(*last) != start.origin.commit.as_ref())
                .for_each(|other| self.conclusion.strayed(other));
            if !self.conclusion.is_success() {
                self.workspace.note("the command ran on a detached HEAD in a temporary worktree; untracked files are under $KITTYCLAW_ROOT");
            }
            return Ok(());
        }
        let moved = || (!job.has_own_worktree).then(|| deployed_from(self.workspace, start));
        let deployed = said
            .or_else(moved)
            .filter(|deployed| deployed.commit != start.origin.commit);
        if let Some((deployed, commit)) = deployed
            .as_ref()
            .and_then(|it| Some((it, it.commit.as_ref()?)))
        {
            self.workspace.note(&format!(
                "the command moved to {commit:.10}, so the receipt names that commit"
            ));
            self.conclusion.receipt.origin.take_checkout(deployed);
        }
        Ok(())
    }

    /// Runs the probes, and then `verify`. Returns the signal that came while the probes ran, if one did.
    fn check(&mut self) -> Option<Ending> {
        let (job, mut cancellation) = (self.job, None);
        let probes = probe::all(
            &job.channel.probes,
            self.conclusion.receipt.origin.commit.as_deref(),
            || {
                cancellation = cancellation
                    .take()
                    .or_else(|| self.supervisor.cancellation());
                cancellation.is_some()
            },
        );
        self.conclusion.probed(probes);
        if self.conclusion.is_success() && !job.channel.verify.is_empty() {
            let ending = cancellation
                .take()
                .unwrap_or_else(|| self.spawn(&job.channel.verify, &self.place(&job.root)));
            self.conclusion.verified(ending, &job.channel);
        }
        cancellation
    }

    fn preflight(&mut self, deps: &Deps) {
        let dir = self.place(&self.job.root).join(&deps.dir);
        match deps.check {
            PackageManager::Npm => self.preflight_npm(deps, &dir),
            PackageManager::Files => self
                .preflight_files(deps, &dir)
                .unwrap_or_else(|error| self.conclusion.stale(error.message)),
        }
    }

    fn preflight_npm(&mut self, deps: &Deps, dir: &Path) {
        let staleness = || match npm::check(dir, &deps.restore) {
            Ok(found) => found
                .stale
                .first()
                .map(|first| format!("{} stale: {first}", count(found.stale.len(), "package"))),
            Err(error) => Some(error.message),
        };
        let Some(stale) = staleness() else { return };
        if self.restore(deps, dir, &stale)
            && let Some(stale) = staleness()
        {
            self.conclusion.receipt.notes.meta.remove(DEPENDENCIES);
            self.conclusion
                .stale(format!("even after the restore, {stale}"));
        }
    }

    fn preflight_files(&mut self, deps: &Deps, dir: &Path) -> Result<()> {
        let git_dir = self
            .worktree
            .as_ref()
            .map_or(self.workspace.repo.own_git_dir(), |worktree| {
                &worktree.git_dir
            });
        let stamp = Stamp::new(deps, dir, git_dir);
        // The digests are read before the restore, so that files pulled during the restore are not recorded as
        // restored.
        let digests = stamp.digests()?;
        let Some(stale) = stamp.staleness(&digests) else {
            return Ok(());
        };
        stamp.clear()?;
        if self.restore(deps, dir, &stale)
            && let Err(error) = stamp.save(&digests)
        {
            self.workspace
                .warn(error.within("the next attempt will restore again"));
        }
        Ok(())
    }

    /// Runs the restore command, and fails the attempt unless that exits 0.
    fn restore(&mut self, deps: &Deps, dir: &Path, stale: &str) -> bool {
        if deps.restore.is_empty() {
            self.conclusion.stale(stale.into());
            return false;
        }
        self.workspace
            .note(&format!("{stale}; running {}", deps.restore.join(" ")));
        let (ending, conclusion) = (self.spawn(&deps.restore, dir), &mut self.conclusion);
        match ending {
            Ending::Exited(0) => {
                conclusion
                    .receipt
                    .notes
                    .meta
                    .insert(DEPENDENCIES.into(), "restored".into());
                return true;
            }
            Ending::Exited(code) => {
                conclusion.stale(format!("{stale}, and the restore exited with code {code}"))
            }
            Ending::NotStarted { program, cause } => {
                conclusion.stale(format!("{stale}, and {program} cannot start: {cause}"))
            }
            ending => conclusion.ended(ending, &self.job.channel),
        }
        false
    }

    fn spawn(&mut self, words: &[impl AsRef<OsStr>], dir: &Path) -> Ending {
        let mut command = process::command_in(words, dir);
        Enclosing::announce(
            self.workspace,
            &self.conclusion.receipt,
            self.line,
            &mut command,
        );
        command
            .env("KITTYCLAW_ROOT", &self.job.root)
            .env("KITTYCLAW_TARGETS", self.job.typed_targets.join(" "));
        if self.worktree.is_some() {
            TemporaryWorktree::isolate(&mut command);
        }
        self.recorder
            .iter()
            .for_each(|recorder| recorder.attach(&mut command));
        self.workspace.clock.share_with(&mut command);
        self.supervisor
            .run(&mut command, Some(self.lock), self.deadline)
    }
}
