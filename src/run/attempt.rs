//! The life of one attempt: admitted, recorded as started, performed, recorded as ended.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use super::retry;
use crate::config::{Channel, Deps, PackageManager};
use crate::error::{Error, Result};
use crate::journal::{Journal, Stored, Writer};
use crate::model::record::{Body, Cause, Id, JOB, Receipt, Remark, Retry, RetryEvent, Status};
use crate::process::child::{Ending, Supervisor};
use crate::process::conclusion::Conclusion;
use crate::process::{deps, probe};
use crate::receipt::Enclosing;
use crate::rules::{self as channel, Admission, Request};
use crate::state::{ChannelState, Unprobed};
use crate::sys::lock::Lock;
use crate::sys::text::{clip, count};
use crate::sys::{digest, process};
use crate::time::Instant;

/// Long enough for a `status` that is only looking at the lock to let go.
const GLANCE: Duration = Duration::from_millis(100);

pub struct Job {
    pub channel: Channel,
    /// The channel, run id, subject, targets and origin that its receipts will have.
    pub receipt: Receipt,
    /// The caller chose the run id, so the journal may hold it.
    pub known_run: bool,
    pub if_due: bool,
    pub arm_retry: bool,
    /// For a detached retry, the record that armed it.
    pub armed_by: Option<Id>,
    pub command: Vec<OsString>,
    /// Where the command runs, and the worktree root.
    pub dir: PathBuf,
    pub root: PathBuf,
    pub probes: Vec<Url>,
}

pub enum Begun<'a> {
    Attempt(Box<Attempt<'a>>),
    NothingToDo(String),
}

pub struct Attempt<'a> {
    job: &'a Job,
    journal: &'a Journal,
    started: (Id, Receipt),
    /// The channel as it was when this was admitted.
    before: ChannelState,
    earlier_work: Option<Unprobed>,
    supervisor: Supervisor,
    lock: Lock,
}

pub struct Finished {
    pub receipt: Receipt,
    pub exit: u8,
    /// The terminal receipt as it was written, and what followed from it.
    pub recorded: Result<(Stored, Result<Sequel>)>,
}

pub enum Sequel {
    Nothing,
    Armed { by: Id, due: Instant },
    Blocked(String),
}

impl Job {
    /// `--target` takes the place of the channel's list, or a job for one target would run again and
    /// again for want of another's success.
    fn targets(&self) -> Vec<String> {
        let named: Vec<_> = self
            .receipt
            .target_names()
            .into_iter()
            .map(String::from)
            .collect();
        if named.is_empty() {
            self.channel.targets.clone()
        } else {
            named
        }
    }

    pub fn begin<'a>(&'a self, journal: &'a Journal) -> Result<Begun<'a>> {
        let Receipt {
            channel: name,
            run,
            subject,
            version,
            commit,
            ..
        } = &self.receipt;
        let lock = Lock::within(&retry::lock_path(journal, name), journal.sharing, GLANCE)?
            .ok_or_else(|| {
                Error::refused("running", format!("another run of {name} is still going"))
            })?;
        let mut writer = journal.lock()?;
        let before = writer.state()?.channel(name).clone();
        if self
            .armed_by
            .is_some_and(|id| !retry::is_armed(&before, subject.as_deref(), id))
        {
            return Ok(Begun::NothingToDo(retry::OVERTAKEN.into()));
        }
        let records = if self.known_run {
            writer.run(run)?
        } else {
            Vec::new()
        };
        let earlier = records
            .iter()
            .filter_map(|stored| Some((stored.record.id, stored.record.receipt()?)));
        let earlier: Vec<_> = earlier
            .filter(|(_, receipt)| receipt.channel == *name)
            .collect();
        let targets = self.targets();
        let job = digest::short(
            &serde_json::json!([
                Vec::from_iter(self.command.iter().map(|word| word.to_string_lossy())),
                targets
            ])
            .to_string(),
        );
        let request = Request {
            job: &job,
            name,
            run,
            has_succeeded: earlier
                .iter()
                .any(|(id, receipt)| receipt.is_success() && !writer.is_voided(*id)),
            if_due: self.if_due,
            subject: subject.as_deref(),
            version: version.as_deref(),
            commit: commit.as_deref(),
            targets: &targets,
        };
        let (attempt, earlier_work) =
            match channel::admit(&self.channel, &before, &request, writer.now)? {
                Admission::NothingToDo(why) => return Ok(Begun::NothingToDo(why)),
                Admission::Start {
                    attempt,
                    earlier_work,
                } => (attempt, earlier_work),
            };
        let receipt = Receipt {
            status: Status::Started,
            // After a reset, a run id that is used again still needs a number of its own.
            attempt: earlier
                .iter()
                .filter_map(|(_, receipt)| receipt.attempt?.checked_add(1))
                .chain([attempt])
                .max(),
            reason: earlier_work.as_ref().map(|_| Cause::ProbesOnly),
            commit: earlier_work
                .as_ref()
                .map_or(commit, |work| &work.commit)
                .clone(),
            meta: [(JOB.into(), job)].into(),
            ..self.receipt.clone()
        };
        let supervisor = Supervisor::new()?;
        let id = writer.append_one(Body::Receipt(receipt.clone()))?.record.id;
        Ok(Begun::Attempt(Box::new(Attempt {
            job: self,
            journal,
            started: (id, receipt),
            before,
            earlier_work,
            supervisor,
            lock,
        })))
    }
}

impl Attempt<'_> {
    /// For after the sync that publishes the start. The remote takes pushes one at a time, so of
    /// two clones that started together the second sees the first.
    pub fn check_for_rival(&self) -> Result<()> {
        let Receipt {
            channel: name, run, ..
        } = &self.started.1;
        let snapshot = self.journal.read()?;
        let state = snapshot.state()?.channel(name);
        let is_new = |other: &String| other != run && !self.before.open_runs.contains_key(other);
        if state.last_terminal != self.before.last_terminal || state.open_runs.keys().any(is_new) {
            return Err(Error::refused(
                "running",
                format!("another clone started {name} first"),
            ));
        }
        Ok(())
    }

    /// Takes the start back, before anything has run.
    pub fn withdraw(self, why: &Error) -> Result<()> {
        let remark = Remark {
            receipt: self.started.0,
            by: None,
            message: Some(why.message.clone()),
        };
        self.journal
            .lock()?
            .append_one(Body::Voided(remark))
            .map(drop)
    }

    /// `say` hears of what happens besides the command.
    pub fn perform(mut self, say: impl Fn(&str)) -> Finished {
        let began = std::time::Instant::now();
        let deadline = began + Duration::from(self.job.channel.timeout);
        let mut conclusion = Conclusion::new(&self.started.1);
        match &self.earlier_work {
            Some(work) => {
                say("the work was done by an earlier attempt, so only the probes are repeated");
                conclusion.add_targets(&work.targets);
            }
            None => {
                if let Err(error) = self.work(&mut conclusion, deadline, say) {
                    // Without its steps the verdict cannot be given.
                    let Conclusion { receipt, exit } = conclusion;
                    return Finished {
                        receipt,
                        exit,
                        recorded: Err(error),
                    };
                }
            }
        }
        if conclusion.is_success() {
            conclusion.probed(probe::all(&self.job.probes));
        }
        // Work that is done and answers is a success whatever comes now; anything else is not retried.
        if let Some(cancelled) = self
            .supervisor
            .cancellation()
            .filter(|_| !conclusion.is_success())
        {
            conclusion.ended(cancelled, self.job.channel.timeout);
        }
        let Conclusion { mut receipt, exit } = conclusion;
        receipt.duration_ms = began.elapsed().as_millis().try_into().ok();
        receipt.message = receipt
            .message
            .map(|message| clip(&message, 2000).into_owned());
        Finished {
            recorded: self.record(&receipt),
            receipt,
            exit,
        }
    }

    fn work(
        &mut self,
        conclusion: &mut Conclusion,
        deadline: std::time::Instant,
        say: impl Fn(&str),
    ) -> Result<()> {
        let job = self.job;
        if let Some(deps) = &job.channel.deps {
            self.preflight(deps, conclusion, deadline, say);
        }
        if conclusion.is_success() {
            conclusion.ended(
                self.spawn(&job.command, &job.dir, deadline),
                job.channel.timeout,
            );
        }
        let started = &self.started.1;
        let steps = self
            .journal
            .read()?
            .run(&started.run)?
            .into_iter()
            .filter_map(|stored| match stored.record.body {
                Body::Step(step)
                    if step.channel == started.channel && step.attempt == started.attempt =>
                {
                    Some(step)
                }
                _ => None,
            });
        conclusion.gather(&Vec::from_iter(steps), &job.targets());
        Ok(())
    }

    fn preflight(
        &mut self,
        deps: &Deps,
        conclusion: &mut Conclusion,
        deadline: std::time::Instant,
        say: impl Fn(&str),
    ) {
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
            return conclusion.stale(stale);
        }
        say(&format!("{stale}; running {}", deps.restore.join(" ")));
        match (self.spawn(&deps.restore, &dir, deadline), staleness()) {
            (Ending::Exited(0), None) => {
                _ = conclusion
                    .receipt
                    .meta
                    .insert("dependencies".into(), "restored".into())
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

    fn spawn(
        &mut self,
        words: &[impl AsRef<OsStr>],
        dir: &Path,
        deadline: std::time::Instant,
    ) -> Ending {
        let started = &self.started.1;
        let mut command = process::command_in(words, dir);
        command
            .env(Enclosing::CHANNEL, &started.channel)
            .env(Enclosing::RUN, &started.run);
        command.env(Enclosing::ATTEMPT, started.attempt.unwrap_or(1).to_string());
        self.journal.clock.share_with(&mut command);
        self.supervisor.run(&mut command, &self.lock, deadline)
    }

    fn record(&self, receipt: &Receipt) -> Result<(Stored, Result<Sequel>)> {
        let mut writer = self.journal.lock()?;
        let stored = writer.append_one(Body::Receipt(receipt.clone()))?;
        Ok((stored, self.follow_up(&mut writer)))
    }

    /// Appends the diagnostic if the cap is reached, or else arms a retry if one is wanted.
    fn follow_up(&self, writer: &mut Writer<'_>) -> Result<Sequel> {
        let Receipt {
            channel, subject, ..
        } = self.started.1.clone();
        let policy = &self.job.channel.retry;
        let streak = writer
            .known_state()
            .channel(&channel)
            .streak(subject.as_deref());
        let retry = Retry {
            channel,
            subject,
            event: RetryEvent::Blocked,
            available_at: None,
            message: None,
        };
        if channel::is_capped(policy, &streak) {
            let message = format!(
                "{} in a row made no progress",
                count(streak.attempts, "attempt")
            );
            writer.append_one(Body::Retry(Retry {
                message: Some(message.clone()),
                ..retry
            }))?;
            return Ok(Sequel::Blocked(message));
        }
        let wanted = self.job.arm_retry && streak.stopped_at.is_none();
        let Some(due) = channel::available_at(policy, &streak).filter(|_| wanted) else {
            return Ok(Sequel::Nothing);
        };
        let armed = writer.append_one(Body::Retry(Retry {
            event: RetryEvent::Armed,
            available_at: Some(due),
            ..retry
        }))?;
        Ok(Sequel::Armed {
            by: armed.record.id,
            due,
        })
    }
}
