//! Looks for the ways in which a guardrail silently stops guarding.

mod guards;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::watchdog::RecentChecks;
use super::{Workspace, program};
use crate::config::{Config, FILE_NAME, Queue};
use crate::error::Result;
use crate::git::Repo;
use crate::git::hooks::{HookState, Hooks, Owner};
use crate::import::{Batch, DEFAULT_LOG, Mapping};
use crate::journal::Journal;
use crate::ledger::{Consistency, LastSync, Snapshot};
use crate::model::NotifierName;
use crate::policy::{Condition, Purpose};
use crate::queue::Store;
use crate::rules::watching::channel_names;
use crate::rules::{Calendar, Health};
use crate::sys::text::{count, join, shell_word};
use crate::time::{Database, Zone};
use crate::{notify, setup, sys};

/// The result of one of the doctor's checks.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub name: &'static str,
    pub status: Health,
    pub message: String,
    /// The command or line that fixes the problem.
    pub fix: Option<String>,
}

struct Examination<'a> {
    workspace: &'a Workspace,
    repo: &'a Repo,
    config: &'a Config,
    journal: &'a Journal,
}

/// Runs every check. `progress` receives the number of journal bytes read, and the total.
pub fn examine(workspace: &Workspace, progress: impl Fn(u64, u64)) -> Result<Vec<Diagnosis>> {
    let snapshot = workspace.read(Consistency::Local)?;
    let (repo, config, journal) = (
        &workspace.repo,
        &*workspace.config(Purpose::Verdict)?,
        &*workspace.journal,
    );
    let examination = Examination {
        workspace,
        repo,
        config,
        journal,
    };
    let mut findings = Vec::from_iter(examination.hook());
    findings.extend([
        examination.watchdog()?,
        examination.integrity(&snapshot, progress)?,
        examination.old_logs(&snapshot)?,
        examination.depth(),
        examination.sync(),
    ]);
    findings.extend(examination.vanished_config());
    findings.extend(examination.unwatched_channels(&snapshot));
    findings.extend(examination.endless_maintenance());
    findings.extend(
        config
            .queues
            .iter()
            .map(|(name, queue)| examination.queue(name, queue)),
    );
    findings.extend(examination.notifiers(&snapshot));
    findings.extend(examination.routing(snapshot.known_state()));
    findings.extend(examination.seal(snapshot.known_state()));
    findings.push(examination.zones());
    Ok(findings)
}

fn fine(name: &'static str, message: impl Into<String>) -> Diagnosis {
    Diagnosis {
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
) -> Diagnosis {
    Diagnosis {
        name,
        status,
        message: message.into(),
        fix: Some(fix.into()),
    }
}

impl Examination<'_> {
    fn vanished_config(&self) -> Option<Diagnosis> {
        matches!(self.workspace.policy().condition(), Condition::Vanished).then(|| {
            let message = format!("{FILE_NAME} has vanished, and the last good one is in use");
            wrong(
                "config",
                Health::Warn,
                message,
                "bring it back; or, for the defaults, make it an empty file",
            )
        })
    }

    /// The channels that are configured or have deploy receipts, and whose silence nobody would notice.
    fn unwatched_channels(&self, snapshot: &Snapshot) -> Vec<Diagnosis> {
        let (config, state) = (self.config, snapshot.known_state());
        let watched = channel_names(config, state);
        let deployed = state
            .channels
            .iter()
            .filter(|(name, channel)| channel.has_deploys && !config.queues.contains_key(&***name));
        let names: BTreeSet<_> = config
            .channels
            .keys()
            .chain(deployed.map(|(name, _)| name))
            .collect();
        let unwatched = names.into_iter().filter(|name| {
            let channel = config.channel(name);
            !watched.contains(name) || channel.cadence.is_none() && channel.max_behind.is_none()
        });
        let finding = |name| {
            let message = format!(
                "nothing says when {name} is due, so the watchdog will not notice if it stops"
            );
            wrong(
                "channel",
                Health::Warn,
                message,
                format!(
                    "give [channel.{name}] a `schedule`, `max_age` or `max_behind` in {FILE_NAME}"
                ),
            )
        };
        unwatched.map(finding).collect()
    }

    fn endless_maintenance(&self) -> impl Iterator<Item = Diagnosis> {
        let channels = self.config.channels.iter();
        channels
            .filter(|(_, channel)| Calendar::configured(channel).excuses_all(self.workspace.now()))
            .map(|(name, _)| {
                wrong(
                    "channel",
                    Health::Warn,
                    format!("every deadline of {name} falls in maintenance, so the watchdog excuses none"),
                    format!("narrow `maintenance` under [channel.{name}]"),
                )
            })
    }

    /// Whether the commit gate runs; `None` if there is neither a queue nor a hook of ours.
    fn hook(&self) -> Option<Diagnosis> {
        let hooks = Hooks::locate(self.repo);
        let survey = hooks.survey();
        let has_queue = super::hook::has_queue(self.workspace);
        let Some(broken) = survey.iter().find(|hook| !hook.state.runs()) else {
            if !has_queue {
                return Some(wrong(
                    "hook",
                    Health::Warn,
                    "the commit gate is installed, but has no queue to guard",
                    super::hook::FIND_A_QUEUE,
                ));
            }
            let untried = survey.iter().find(|hook| hook.untried);
            return Some(fine(
                "hook",
                untried.map_or("git runs the commit gate here".into(), |hook| {
                    hook.describe()
                }),
            ));
        };

        if !has_queue
            && !survey.iter().any(|hook| {
                matches!(
                    hook.state,
                    HookState::NotExecutable | HookState::BinaryMissing
                )
            })
        {
            return None;
        }
        let path = shell_word(&broken.path.to_string_lossy());
        let fix = match (broken.state, hooks.owner) {
            (HookState::NotExecutable, _) => format!("chmod +x {path}"),

            _ if let Some(manager) = broken.manager => format!(
                "`kittyclaw hook install` prints the lines for {}",
                manager.procedure()
            ),
            (_, Owner::Global | Owner::Generated) => {
                format!("put `kittyclaw queue check --staged || exit` near the top of {path}")
            }
            _ if survey.iter().any(|hook| hook.state == HookState::Foreign) => {
                "kittyclaw hook install --chain".into()
            }
            _ => "kittyclaw hook install".into(),
        };
        Some(wrong("hook", Health::Warn, broken.describe(), fix))
    }

    fn queue(&self, name: &str, queue: &Queue) -> Diagnosis {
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

    fn watchdog(&self) -> Result<Diagnosis> {
        let now = self.workspace.now();
        let fix = format!(
            "run `crontab -e` and add: {}",
            setup::crontab_line(&program()?, &self.workspace.home())
        );
        Ok(match RecentChecks::read(self.workspace) {
            None if self.workspace.ledger.is_shared() => wrong(
                "watchdog",
                Health::Warn,
                "this clone runs none, and cannot tell whether another does",
                format!("give the one that runs elsewhere a heartbeat; or {fix}"),
            ),
            None => wrong(
                "watchdog",
                Health::Warn,
                "it has never run in this clone",
                fix,
            ),
            Some(recent_checks) if recent_checks.has_stopped(now) => {
                let message = format!(
                    "it seems to have stopped: it last ran {}",
                    recent_checks.when(now)
                );
                wrong("watchdog", Health::Alert, message, fix)
            }
            Some(recent_checks) => fine(
                "watchdog",
                format!("it last ran {}", recent_checks.when(now)),
            ),
        })
    }

    fn integrity(&self, snapshot: &Snapshot, progress: impl Fn(u64, u64)) -> Result<Diagnosis> {
        let found = super::journal::verify(self.workspace, progress)?;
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

    /// Looks for old logs that have not been imported: in the git directory, in each worktree's own part of it, and in
    /// each worktree.
    fn old_logs(&self, snapshot: &Snapshot) -> Result<Diagnosis> {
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
        let mut new = 0;
        if !logs.is_empty() {
            let (mapping, mut batch) = (Mapping::lenient(snapshot.now), Batch::new()?);
            logs.iter()
                .try_for_each(|log| batch.read_file(log, &mapping, &|| ()))?;
            let mut backlog = batch.finish()?;
            backlog.compare(snapshot, None)?;
            new = backlog.lacking();
        }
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

    /// Reports which time zone database each configured zone uses.
    fn zones(&self) -> Diagnosis {
        let channels = self.config.channels.values().map(|channel| channel.zone);
        let queues = self
            .config
            .queues
            .values()
            .flat_map(|queue| [queue.zone].into_iter().chain(queue.slots_timezone));
        let mut users: BTreeMap<Database, BTreeSet<&str>> = BTreeMap::new();
        for zone in channels.chain(queues) {
            if let Some(database) = zone.database() {
                users.entry(database).or_default().insert(zone.name());
            }
        }
        if users.is_empty() {
            let usual = "Etc/UTC"
                .parse()
                .ok()
                .and_then(Zone::database)
                .unwrap_or(Database::BuiltIn);
            return fine(
                "zones",
                format!("only UTC is used; another zone would go by {usual}"),
            );
        }
        let uses = users
            .into_iter()
            .map(|(database, zones)| format!("{} by {database}", join(zones, ", ")));
        fine("zones", join(uses, "; "))
    }

    fn depth(&self) -> Diagnosis {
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

    fn sync(&self) -> Diagnosis {
        match &self.config.sync {
            Some(sync) if !sync.may_create() && !self.workspace.ledger.has_synced() => wrong(
                "sync",
                Health::Warn,
                format!(
                    "this clone has never synced with {}, so it cannot tell whether a journal has been begun there",
                    sys::secrets::mask_url(&sync.remote)
                ),
                "kittyclaw journal sync; if there has never been one: kittyclaw journal sync --create",
            ),
            Some(sync) => {
                let LastSync { worked_at, failure } = self.workspace.ledger.last_sync();
                let worked = worked_at
                    .map(|at| {
                        format!(
                            "; the last sync that worked was {} ago",
                            self.workspace.now() - at
                        )
                    })
                    .unwrap_or_default();
                match failure {
                    Some(why) => wrong(
                        "sync",
                        Health::Warn,
                        format!("{why}{worked}"),
                        "mend that, then: kittyclaw journal sync",
                    ),
                    None => fine(
                        "sync",
                        format!(
                            "the journal is shared through {}{worked}",
                            sys::secrets::mask_url(&sync.remote)
                        ),
                    ),
                }
            }
            None if sys::is_on_ci() && !self.config.is_only_clone => {
                let fix = format!(
                    "put `sync = \"origin\"` on the first line of {FILE_NAME}, then: kittyclaw journal sync --create"
                );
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

    fn notifiers(&self, snapshot: &Snapshot) -> Vec<Diagnosis> {
        let finding = |(name, notifier): (&NotifierName, _)| {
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
        self.config.notifiers.iter().map(finding).collect()
    }
}
