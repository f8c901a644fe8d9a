//! Looks for the ways in which a guardrail silently stops guarding.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::{Config, FILE_NAME, Queue};
use crate::error::Result;
use crate::git::Repo;
use crate::git::hooks::{Hooks, Owner, State};
use crate::journal::{Journal, Snapshot};
use crate::ops::{Health, Pulse};
use crate::queue::Store;
use crate::receipt::import::{Batch, DEFAULT_LOG, Mapping};
use crate::sys::text::{count, join, shell_word};
use crate::{notify, sys};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub status: Health,
    pub message: String,
    /// The command or line that mends it.
    pub fix: Option<String>,
}

pub struct Patient<'a> {
    pub repo: &'a Repo,
    pub config: &'a Config,
    pub journal: &'a Journal,
    pub program: &'a Path,
}

fn fine(name: &'static str, message: impl Into<String>) -> Finding {
    Finding {
        name,
        status: Health::Ok,
        message: message.into(),
        fix: None,
    }
}

fn wrong(
    name: &'static str,
    status: Health,
    message: impl Into<String>,
    fix: impl Into<String>,
) -> Finding {
    Finding {
        name,
        status,
        message: message.into(),
        fix: Some(fix.into()),
    }
}

impl Patient<'_> {
    pub fn examine(&self, progress: impl Fn(u64, u64)) -> Result<Vec<Finding>> {
        let snapshot = self.journal.read()?;
        let mut findings = vec![
            self.hook(),
            self.watchdog(),
            self.integrity(&snapshot, progress)?,
            self.old_logs(&snapshot)?,
            self.depth(),
            self.sync(),
        ];
        findings.extend(
            self.config
                .queues
                .iter()
                .map(|(name, queue)| self.queue(name, queue)),
        );
        findings.extend(self.notifiers(&snapshot));
        Ok(findings)
    }

    fn hook(&self) -> Finding {
        let hooks = Hooks::locate(self.repo);
        let survey = hooks.survey();
        let Some(broken) = survey.iter().find(|hook| !hook.state.runs()) else {
            return fine("hook", "git runs the commit gate here");
        };
        let has_queue = self.repo.worktree().is_some_and(|root| {
            !self.config.queues.is_empty() || root.join(Queue::default().path).exists()
        });
        if !has_queue
            && !survey
                .iter()
                .any(|hook| matches!(hook.state, State::NotExecutable | State::BinaryMissing))
        {
            return fine("hook", "there is no queue here for a commit gate to guard");
        }
        let path = shell_word(&broken.path.to_string_lossy());
        let fix = match (broken.state, hooks.owner) {
            (State::NotExecutable, _) => format!("chmod +x {path}"),
            (_, Owner::Global | Owner::Generated) => {
                format!("put `kittyclaw queue check --staged || exit` near the top of {path}")
            }
            _ if survey.iter().any(|hook| hook.state == State::Foreign) => {
                "kittyclaw hook install --chain".into()
            }
            _ => "kittyclaw hook install".into(),
        };
        wrong(
            "hook",
            Health::Warn,
            format!("{} {}", broken.path.display(), broken.state.describe()),
            fix,
        )
    }

    fn queue(&self, name: &str, queue: &Queue) -> Finding {
        match Store::watched(self.repo, queue, self.config.root.as_deref()) {
            Ok(document) => fine(
                "queue",
                format!("{} has {}", queue.path, count(document.rows.len(), "row")),
            ),
            Err(error) => wrong(
                "queue",
                Health::Alert,
                error.message,
                format!("mend the file, or `path` under [queue.{name}]"),
            ),
        }
    }

    fn watchdog(&self) -> Finding {
        let now = self.journal.clock.now();
        let root = self
            .repo
            .main_worktree()
            .unwrap_or_else(|| self.repo.common_dir().into());
        let fix = format!(
            "run `crontab -e` and add: {}",
            super::crontab_line(self.program, &root)
        );
        match Pulse::read(self.journal) {
            None => wrong(
                "watchdog",
                Health::Warn,
                "it has never run in this clone",
                fix,
            ),
            Some(pulse) if pulse.has_stopped(now) => wrong(
                "watchdog",
                Health::Alert,
                format!(
                    "it seems to have stopped: it last ran {} ago",
                    now - pulse.last
                ),
                fix,
            ),
            Some(pulse) => fine("watchdog", format!("it last ran {} ago", now - pulse.last)),
        }
    }

    fn integrity(&self, snapshot: &Snapshot, progress: impl Fn(u64, u64)) -> Result<Finding> {
        let found = self.journal.verify(progress)?;
        Ok(match (found.problems.first(), snapshot.state()) {
            (Some(first), _) => {
                let message = format!(
                    "damaged in {}; line {}: {}",
                    count(found.problems.len(), "place"),
                    first.line,
                    first.message
                );
                wrong(
                    "journal",
                    Health::Alert,
                    message,
                    "kittyclaw journal repair",
                )
            }
            (None, Err(too_new)) => wrong(
                "journal",
                Health::Alert,
                too_new.message,
                "upgrade kittyclaw",
            ),
            (None, Ok(_)) => fine(
                "journal",
                format!("{}, all intact", count(found.records, "record")),
            ),
        })
    }

    /// In the git directory, in each worktree's own part of it, and in each worktree.
    fn old_logs(&self, snapshot: &Snapshot) -> Result<Finding> {
        let common = self.repo.common_dir();
        let private = std::fs::read_dir(common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let folders = [common.to_owned()]
            .into_iter()
            .chain(private)
            .chain(self.repo.all_worktrees()?);
        let candidates = folders.flat_map(|folder| {
            [
                folder.join(DEFAULT_LOG),
                folder.join(format!(".{DEFAULT_LOG}")),
            ]
        });
        let logs: BTreeSet<PathBuf> = candidates
            .filter(|path| path.is_file() && path != self.journal.path())
            .collect();
        let mapping = Mapping {
            channel: "",
            time_field: None,
            status_field: "status",
            success: &[],
            assume_success: true,
            now: snapshot.now,
        };
        let mut batch = Batch::default();
        logs.iter()
            .try_for_each(|log| batch.read_file(log, &mapping))?;
        let new = if logs.is_empty() {
            0
        } else {
            batch.news(snapshot, None)?.0.len()
        };
        if new == 0 {
            return Ok(fine("import", "no old log is waiting to be imported"));
        }
        let files = join(
            logs.iter().map(|log| shell_word(&log.to_string_lossy())),
            " ",
        );
        let message = format!(
            "the journal lacks {} of {}",
            count(new, "line"),
            count(logs.len(), "old log")
        );
        Ok(wrong(
            "import",
            Health::Warn,
            message,
            format!("kittyclaw receipt import {files}"),
        ))
    }

    fn depth(&self) -> Finding {
        if self.repo.shallow_boundary().is_empty() {
            return fine("clone", "it has the whole history");
        }
        wrong(
            "clone",
            Health::Warn,
            "it is shallow, so a queue's history is cut short",
            "git fetch --unshallow",
        )
    }

    fn sync(&self) -> Finding {
        let on_ci = ["CI", "GITHUB_ACTIONS", "GITLAB_CI"]
            .into_iter()
            .filter_map(sys::env_text)
            .any(|value| value != "false" && value != "0");
        match &self.config.sync {
            Some(sync) => fine(
                "sync",
                format!(
                    "the journal is shared through {}",
                    sys::http::without_credentials(&sync.remote)
                ),
            ),
            None if on_ci => {
                let fix = format!("put `sync = \"origin\"` on the first line of {FILE_NAME}");
                wrong(
                    "sync",
                    Health::Alert,
                    "this is a CI runner without sync, so its journal starts empty and is then lost",
                    fix,
                )
            }
            None => fine("sync", "the journal stays in this clone"),
        }
    }

    fn notifiers(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let finding = |(name, notifier)| {
            let failing = snapshot
                .known_state()
                .outboxes
                .owed(name)
                .iter()
                .any(|notice| notice.attempts > 0);
            let trial = format!("kittyclaw notify test {}", shell_word(name));
            match notify::unusable(notifier) {
                Some(cause) => wrong(
                    "notify",
                    Health::Warn,
                    format!("{name}: {cause}"),
                    format!("set it where the watchdog runs, then: {trial}"),
                ),
                None if failing => wrong(
                    "notify",
                    Health::Warn,
                    format!("{name}: a notice has not been delivered"),
                    trial,
                ),
                None => fine("notify", format!("{name} is set up")),
            }
        };
        self.config
            .notifiers
            .iter()
            .map(|(name, notifier)| finding((name.as_str(), notifier)))
            .collect()
    }
}
