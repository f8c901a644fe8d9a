//! Whether the watchdog runs, knows what is due, and can tell anyone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Diagnosis, Examination, fine, wrong};
use crate::config::FILE_NAME;
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::ledger::policy::Condition;
use crate::model::NotifierName;
use crate::notify;
use crate::overview::init;
use crate::sys::text::{join, shell_word};
use crate::time::{Database, UTC, Zone};
use crate::watchdog::RecentChecks;
use crate::watchdog::rules::{Health, default_rule};
use crate::workspace::rules::Calendar;
use crate::workspace::rules::subjects::channel_names;

impl Examination<'_> {
    pub(super) fn watchdog(&self) -> Result<Diagnosis> {
        let now = self.workspace.now();
        let fix = format!(
            "run `crontab -e` and add: {}",
            init::crontab_line(self.workspace, &self.workspace.home())?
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
            Some(recent_checks) if recent_checks.is_first() => Diagnosis {
                fix: Some(format!("if that was by hand, {fix}")),
                ..fine(
                    "watchdog",
                    format!(
                        "it last ran {}, for the first time",
                        recent_checks.when(now)
                    ),
                )
            },
            Some(recent_checks) => fine(
                "watchdog",
                format!("it last ran {}", recent_checks.when(now)),
            ),
        })
    }

    pub(super) fn vanished_config(&self) -> Option<Diagnosis> {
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

    /// The channels that are configured or have deploy receipts, and for which the config gives no rule.
    pub(super) fn unwatched_channels(&self, snapshot: &Snapshot) -> Vec<Diagnosis> {
        let config = self.config;
        let state = snapshot.known_state();
        let watched = channel_names(config, state);
        let deployed = state
            .channels
            .iter()
            .filter(|(name, channel)| channel.has_deploys && !config.queues.contains_key(&***name));
        let names =
            BTreeSet::from_iter(config.channels.keys().chain(deployed.map(|(name, _)| name)));
        let mut findings = Vec::new();
        for name in names {
            let channel = config.channel(name);
            if watched.contains(name) && channel.settles_watching() {
                continue;
            }
            let message = if default_rule::keeps(state, name, &channel) {
                format!(
                    "nothing says when {name} is due, so it stays under the default rule of a success each day"
                )
            } else {
                format!(
                    "nothing says when {name} is due, so the watchdog will not notice if it stops"
                )
            };
            let fix = format!(
                "give [channel.{name}] a `schedule`, `max_age` or `max_behind` in {FILE_NAME}, or `watch = false`"
            );
            findings.push(wrong("channel", Health::Warn, message, fix));
        }
        findings
    }

    pub(super) fn endless_maintenance(&self) -> impl Iterator<Item = Diagnosis> {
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

    pub(super) fn notifiers(&self, snapshot: &Snapshot) -> Vec<Diagnosis> {
        let finding = |(name, notifier): (&NotifierName, _)| {
            let failing = snapshot
                .known_state()
                .outboxes
                .owed(name)
                .iter()
                .any(|notice| notice.attempts > 0);
            let trial = format!("kittyclaw notify test {}", shell_word(name));
            match notify::unusable(self.workspace, notifier) {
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

    /// Reports that `KITTYCLAW_NOW` is set. That is no fault, since a replay sets it on purpose.
    pub(super) fn replaced_clock(&self) -> Option<Diagnosis> {
        self.workspace.clock.machine_time_if_replaced()?;
        let now = self.workspace.now().in_zone(UTC);
        let message = format!("KITTYCLAW_NOW is set, so every command takes the time to be {now}");
        Some(Diagnosis {
            fix: Some("unset KITTYCLAW_NOW".into()),
            ..fine("clock", message)
        })
    }

    /// Reports which time zone database each configured zone uses.
    pub(super) fn zones(&self) -> Diagnosis {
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
}
