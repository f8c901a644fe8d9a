//! Doing an attempt's work: the dependency check, the command, its steps and the probes.

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use super::start::Started;
use super::{Enclosing, Job};
use crate::config::{Deps, PackageManager};
use crate::error::Result;
use crate::ledger::Consistency;
use crate::model::{Body, Receipt};
use crate::ops::Workspace;
use crate::process::child::{Ending, Supervisor};
use crate::process::conclusion::Conclusion;
use crate::process::{deps, probe};
use crate::sys::lock::Lock;
use crate::sys::process;
use crate::sys::text::count;

struct Performance<'a> {
    workspace: &'a Workspace,
    job: &'a Job,
    start: &'a Receipt,
    supervisor: &'a mut Supervisor,
    lock: &'a Lock,
    deadline: Instant,
    conclusion: Conclusion,
}

/// Returns how the attempt ended, and an error if the steps that it wrote could not be read.
pub(super) fn perform(
    workspace: &Workspace,
    job: &Job,
    started: &Started,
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
        deadline: began + Duration::from(job.channel.timeout),
        conclusion: Conclusion::new(&started.receipt),
    };
    let steps_read = match &started.earlier_work {
        Some(work) => {
            workspace
                .note("the work was done by an earlier attempt, so only the probes are repeated");
            performance.conclusion.add_targets(&work.targets);
            Ok(())
        }
        None => performance.work(),
    };

    let mut conclusion = performance.conclusion;
    if conclusion.is_success() && steps_read.is_ok() {
        conclusion.probed(probe::all(&job.channel.probes));
    }
    // Work that is done and answers is a success whatever comes now; anything else is not retried.
    if !conclusion.is_success()
        && let Some(cancelled) = supervisor.cancellation()
    {
        conclusion.ended(cancelled, job.channel.timeout);
    }
    conclusion.receipt.timing.started_at = Some(started.began);
    conclusion.receipt.timing.duration_ms = began.elapsed().as_millis().try_into().ok();
    (conclusion, steps_read)
}

impl Performance<'_> {
    fn work(&mut self) -> Result<()> {
        let job = self.job;
        if let Some(deps) = &job.channel.deps {
            self.preflight(deps);
        }
        if self.conclusion.is_success() {
            let ending = self.spawn(&job.command, &job.dir);
            self.conclusion.ended(ending, job.channel.timeout);
        }

        let start = self.start;
        let records = self.workspace.read(Consistency::Local)?.run(&start.run)?;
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

        // The command may have pulled, so what was deployed is what it last said, or else HEAD now.
        let said = steps
            .into_iter()
            .rfind(Receipt::is_success)
            .map(|step| step.origin);
        let deployed = said.unwrap_or_else(|| self.workspace.origin());
        let origin = &mut self.conclusion.receipt.origin;
        if deployed.commit.is_some() {
            (origin.commit, origin.branch) = (deployed.commit, deployed.branch);
        }
        Ok(())
    }

    fn preflight(&mut self, deps: &Deps) {
        let dir = self.job.root.join(&deps.dir);
        let staleness = || match deps.check {
            PackageManager::Npm => match deps::check(&dir) {
                Ok(found) => found
                    .stale
                    .first()
                    .map(|first| format!("{} stale: {first}", count(found.stale.len(), "package"))),
                Err(error) => Some(error.message),
            },
        };
        let Some(stale) = staleness() else { return };
        if deps.restore.is_empty() {
            return self.conclusion.stale(stale);
        }
        self.workspace
            .note(&format!("{stale}; running {}", deps.restore.join(" ")));
        let (ending, conclusion) = (self.spawn(&deps.restore, &dir), &mut self.conclusion);
        match (ending, staleness()) {
            (Ending::Exited(0), None) => {
                conclusion
                    .receipt
                    .notes
                    .meta
                    .insert("dependencies".into(), "restored".into());
            }
            (Ending::Exited(0), Some(stale)) => {
                conclusion.stale(format!("even after the restore, {stale}"))
            }
            (Ending::Exited(code), _) => {
                conclusion.stale(format!("{stale}, and the restore exited with code {code}"))
            }
            (Ending::NotStarted { program, cause }, _) => {
                conclusion.stale(format!("{stale}, and {program} cannot start: {cause}"))
            }
            (ending, _) => conclusion.ended(ending, self.job.channel.timeout),
        }
    }

    fn spawn(&mut self, words: &[impl AsRef<OsStr>], dir: &Path) -> Ending {
        let mut command = process::command_in(words, dir);
        Enclosing::announce(self.start, &mut command);
        self.workspace.clock.share_with(&mut command);
        self.supervisor.run(&mut command, self.lock, self.deadline)
    }
}
