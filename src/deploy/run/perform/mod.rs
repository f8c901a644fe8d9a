//! Doing an attempt's work: the dependency check, the command, its steps and the probes.

mod preflight;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::Job;
use super::source::Route;
use crate::deploy::conclusion::Conclusion;
use crate::deploy::probe;
use crate::deploy::rules::Started;
use crate::error::{Result, in_words};
use crate::git::{Gap, Paths};
use crate::ledger::{Consistency, Stored};
use crate::model::{Body, Receipt, Status};
use crate::process::child::Supervisor;
use crate::process::output::logs::LogHead;
use crate::process::output::{self, OutputMode, Recorder};
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};
use crate::sys::secrets::MASK;
use crate::workspace::Workspace;
use crate::workspace::enclosing::{Enclosing, deployed_from};

/// The maximum number of bytes of a failure's output that a channel may share.
const MOST_SHARED: usize = 2048;
/// The `meta` key that marks a run in which stale dependencies were reinstalled.
pub(super) const DEPENDENCIES: &str = "dependencies";

const META: &str = "KITTYCLAW_META_";

struct Performance<'a> {
    workspace: &'a Workspace,
    job: &'a Job,
    start: &'a Receipt,
    /// The journal line of the attempt's start record.
    line: &'a str,
    supervisor: &'a mut Supervisor,
    lock: &'a Lock,
    recorder: Option<Recorder>,
    deadline: Instant,
    conclusion: Conclusion,
    /// The signal that kept the command from beginning.
    prevented_by: Option<Signal>,
}

/// What came of an attempt.
pub(super) struct Performed {
    pub conclusion: Conclusion,
    /// An error if the steps that the command wrote could not be read.
    pub steps_read: Result<()>,
    /// The signal that kept the command from beginning, as one does that comes while dependencies are restored.
    pub prevented_by: Option<Signal>,
}

/// Performs the attempt whose start is the record `stored`.
pub(super) fn perform(
    workspace: &Workspace,
    job: &Job,
    (started, stored): (&Started, &Stored),
    supervisor: &mut Supervisor,
    lock: &Lock,
) -> Performed {
    let began = Instant::now();
    let mut performance = Performance {
        workspace,
        job,
        start: &started.receipt,
        supervisor,
        lock,
        recorder: record_output(workspace, job, started, stored.record.seq),
        line: &stored.line,
        deadline: began + Duration::from(job.channel.timeout),
        conclusion: Conclusion::new(&started.receipt),
        prevented_by: None,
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
    performance.note_leftovers();
    let Performance {
        mut conclusion,
        supervisor,
        recorder,
        prevented_by,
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
    if let Some(output) = output
        && job.channel.share_output
        && conclusion.receipt.status == Status::Failure
    {
        conclusion.receipt.observed.output =
            Some(output::last_lines(&output, MOST_SHARED)).filter(|lines| !lines.is_empty());
    }
    conclusion.receipt.timing.started_at = Some(started.began);
    conclusion.receipt.timing.duration_ms = began.elapsed().as_millis().try_into().ok();
    Performed {
        conclusion,
        steps_read,
        prevented_by,
    }
}

/// Starts recording the attempt's output. A failure to record does not stop the attempt.
fn record_output(
    workspace: &Workspace,
    job: &Job,
    started: &Started,
    seq: u64,
) -> Option<Recorder> {
    let warn = |cause: &std::io::Error| {
        workspace.warn(format!(
            "cannot keep this attempt's output: {}",
            in_words(cause)
        ))
    };
    let head = LogHead {
        channel: started.receipt.channel.clone(),
        run: started.receipt.run.clone(),
        attempt: started.receipt.attempt.unwrap_or(1),
        started_at: workspace.now(),
        on_terminal: Recorder::misses_some(
            job.request.output_on_failure,
            job.request.divert_output,
        ),
    };
    let log = crate::deploy::log::kept(workspace)
        .begin(&head, seq, job.channel.keep_logs)
        .inspect_err(warn)
        .ok()
        .flatten();
    let is_wanted = log.is_some()
        || job.request.output_on_failure
        || job.channel.share_output
        || job.request.armed_by.is_some();
    if !is_wanted {
        return None;
    }
    let mode = if job.request.output_on_failure {
        OutputMode::OnFailure
    } else if job.request.armed_by.is_some() {
        // A detached retry's output goes to a file, which is a log too.
        OutputMode::Masked
    } else {
        OutputMode::AtOnce
    };
    Recorder::start(log.as_deref(), mode, job.request.divert_output)
        .inspect_err(warn)
        .ok()
}

impl Performance<'_> {
    fn check_out(&mut self) {
        let job = self.job;
        // The changes are read before anything runs, to tell someone's edits from what the run leaves.
        job.worktree.changes(self.workspace);
        if let Err(error) = job
            .worktree
            .enter(self.workspace, &self.start.channel, &job.channel)
        {
            let commit = self.start.origin.commit.as_deref().unwrap_or_default();
            self.conclusion.not_started(format!(
                "cannot check out {commit:.10}: {}",
                Gap::from(error)
            ));
        }
    }

    fn note_leftovers(&mut self) {
        let now = self
            .workspace
            .note_leftovers(self.job.worktree.changes(self.workspace));
        // A build may rewrite a file that someone had edited. The next run compares the edits as they are by then.
        let origin = &mut self.conclusion.receipt.origin;
        if origin.dirty {
            origin.edits = now.digest_in(&Paths::new(&self.job.channel.paths));
        }
    }

    fn work(&mut self) -> Result<()> {
        let job = self.job;
        if let Some(deps) = job.channel.deps.as_ref()
            && self.conclusion.is_success()
        {
            self.preflight(deps);
        }
        if let Some(cancelled) = self.supervisor.cancellation() {
            self.end_before_command(cancelled);
        }
        if self.conclusion.is_success() {
            let ending = self.spawn(&job.command, &job.dir);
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
        if let Route::Park(given) = job.worktree.route {
            let head = self.workspace.repo.head()?.map(|id| id.to_string());
            let mut ends = head.into_iter().chain(said.and_then(|said| said.commit));
            let given = given.to_string();
            if let Some(other) = ends.find(|commit| *commit != given) {
                self.conclusion.strayed(&other);
            }
            return Ok(());
        }
        let moved = || Some(deployed_from(self.workspace, start));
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
        let job = self.job;
        let mut cancellation = None;
        let deployed = &self.conclusion.receipt.work.targets;
        // An address that was made for an earlier deploy proves nothing of this one. So a plain run uses the known ones
        // only beside some of its own, lest a target go unchecked.
        let uses_known_urls =
            job.request.rollback.is_some() || deployed.iter().any(|target| target.url.is_some());
        let mut known = BTreeMap::new();
        if uses_known_urls
            && !job.channel.probes.is_empty()
            && let Ok(snapshot) = self.workspace.read(Consistency::Local)
        {
            known.clone_from(
                &snapshot
                    .known_state()
                    .channel(&self.start.channel)
                    .target_urls,
            );
        }
        let probes = probe::all(
            &job.channel.probes,
            probe::Release {
                commit: self.conclusion.receipt.origin.commit.as_deref(),
                urls: &probe::urls_of(deployed, &known),
            },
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
                .unwrap_or_else(|| self.spawn(&job.channel.verify, &job.root));
            self.conclusion.verified(ending, &job.channel);
        }
        cancellation
    }

    fn end_before_command(&mut self, ending: Ending) {
        if let Ending::Cancelled { signal, .. } = ending {
            self.prevented_by = Some(signal);
        }
        self.conclusion.ended(ending, &self.job.channel);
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
        self.describe_release(&mut command);
        if self.job.request.divert_output {
            command.stdout(std::io::stderr());
        }
        self.recorder
            .iter()
            .for_each(|recorder| recorder.attach(&mut command));
        self.workspace.clock.share_with(&mut command);
        let worktree_lock = self.job.worktree.lock();
        let locks = Vec::from_iter([self.lock].into_iter().chain(worktree_lock.as_deref()));
        self.supervisor.run(&mut command, &locks, self.deadline)
    }

    /// Tells the command what it replaces, and what was noted when its release was built. An enclosing run's variables
    /// would be about another release, so they are cleared.
    fn describe_release(&self, command: &mut Command) {
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(META))
        {
            command.env_remove(name);
        }
        for (key, value) in self
            .start
            .notes
            .meta
            .iter()
            .filter(|(_, value)| !value.contains('\0'))
        {
            if value.contains(MASK) {
                self.workspace.warn(format!(
                    "the release's meta {key:?} was stored with a secret masked, so the command does not get it"
                ));
                continue;
            }
            let name = key
                .to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            command.env(format!("{META}{name}"), value);
        }
        command.env(
            "KITTYCLAW_PREVIOUS_COMMIT",
            self.job.previous.as_deref().unwrap_or_default(),
        );
        if self.job.request.rollback.is_some() {
            command.env("KITTYCLAW_ROLLBACK", "1");
        } else {
            command.env_remove("KITTYCLAW_ROLLBACK");
        }
    }
}
