//! `[channel.NAME]`: something that is deployed, and how often it should be.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_with::{As, FromInto};
use wildmatch::WildMatch;

use super::probe::{self, ProbeSpec};
use super::{canonical, defaults, values};
use crate::model::ChannelName;
use crate::time::{Date, Instant, Schedule, Span, Zone};

/// The largest allowed `retry.max_per_day`. The state keeps at most this many start times for each channel.
pub const MOST_PER_DAY: usize = 1000;

/// The settings of one thing that gets deployed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    /// The keys that make up `cadence`, as the file gives them. Read `cadence` instead, which the journal may replace.
    #[serde(default, deserialize_with = "values::schedule", skip_serializing)]
    pub schedule: Option<Schedule>,
    #[serde(skip_serializing)]
    pub grace: Option<Span>,
    #[serde(skip_serializing)]
    pub early: Option<Span>,
    #[serde(skip_serializing)]
    pub max_age: Option<Span>,
    #[serde(default, rename = "timezone", deserialize_with = "values::zone")]
    pub zone: Zone,
    #[serde(
        default,
        deserialize_with = "values::one_or_many",
        serialize_with = "canonical::set"
    )]
    pub targets: Vec<String>,
    /// How many failures in a row raise a warning.
    #[serde(default = "defaults::number::<_, 1>")]
    #[serde(deserialize_with = "As::<FromInto<NonZeroU32>>::deserialize")]
    pub failures: u32,
    #[serde(default, deserialize_with = "values::command")]
    pub command: Vec<String>,
    /// The exit codes of `command` that count as success.
    #[serde(default = "only_zero", serialize_with = "canonical::set")]
    #[serde(deserialize_with = "As::<Vec<FromInto<u8>>>::deserialize")]
    pub success_codes: Vec<i32>,
    #[serde(default, deserialize_with = "probe::probes")]
    pub probes: Vec<ProbeSpec>,
    /// A command that runs after the probes. Its result counts as a probe result.
    #[serde(default, deserialize_with = "values::command")]
    pub verify: Vec<String>,
    /// The number of attempts whose output logs are kept.
    #[serde(default = "defaults::number::<_, 20>")]
    pub keep_logs: usize,
    /// Whether the last lines of a failed attempt's output are copied into its receipt.
    #[serde(default)]
    pub share_output: bool,
    pub warn_after: Option<Span>,
    #[serde(default = "defaults::hours::<1>")]
    pub timeout: Span,
    #[serde(default)]
    pub retry: RetryPolicy,
    pub deps: Option<Deps>,
    /// The branches that a run may start from. An empty list allows any branch.
    #[serde(
        default,
        deserialize_with = "values::patterns",
        serialize_with = "canonical::patterns"
    )]
    pub branches: Vec<WildMatch>,
    #[serde(default)]
    pub require_clean: bool,
    /// The days that have no slots, and that do not count towards `max_age` or `max_behind`.
    #[serde(default, deserialize_with = "values::dates", skip_serializing)]
    pub skip_dates: BTreeSet<Date>,
    #[serde(default)]
    pub maintenance: Vec<Window>,
    #[serde(default)]
    pub kind: ChannelKind,
    /// The files that the channel deploys. An empty list means all files.
    #[serde(
        default,
        deserialize_with = "values::one_or_many",
        serialize_with = "canonical::set"
    )]
    pub paths: Vec<String>,
    /// The files that a rollback must not change, written as in `paths`.
    #[serde(
        default,
        deserialize_with = "values::one_or_many",
        serialize_with = "canonical::set"
    )]
    pub irreversible: Vec<String>,
    /// Whether the worktree goes back to where it was, once a run has deployed another commit from it.
    #[serde(default)]
    pub switch_back: bool,
    /// Whether the watchdog keeps the channel under the default rule, if its table gives no other.
    #[serde(default = "defaults::yes")]
    pub watch: bool,
    /// The channel on which a commit must have succeeded first.
    pub requires: Option<ChannelName>,
    /// How long a commit must have been live on the `requires` channel.
    pub soak: Option<Span>,
    /// How long a change may wait to be deployed.
    pub max_behind: Option<Span>,
    /// Whether a run whose probes or `verify` fail is rolled back.
    #[serde(default)]
    pub auto_rollback: bool,
    /// The channel's former names.
    #[serde(
        default,
        deserialize_with = "values::one_or_many",
        serialize_with = "canonical::set"
    )]
    pub was: Vec<ChannelName>,
    /// A page that names the live commit, for a site that a platform deploys.
    #[serde(default, deserialize_with = "values::url")]
    #[serde(serialize_with = "As::<Option<serde_with::DisplayFromStr>>::serialize")]
    pub observe: Option<url::Url>,
    /// Whether every watchdog check runs the channel's probes.
    #[serde(default)]
    pub watch_probes: bool,
    /// How long the channel must stay ok before its incident is resolved.
    pub resolve_after: Option<Span>,

    /// How often the channel must succeed.
    #[serde(skip)]
    pub cadence: Option<Cadence>,
    /// Whether `cadence` is the default rule, which no config gave.
    #[serde(skip)]
    pub has_default_rule: bool,
    /// The channel's earlier cadences and targets, newest first. They come from the journal, not from the config file.
    #[serde(skip)]
    pub past: Vec<PastRule>,
}

fn only_zero() -> Vec<i32> {
    vec![0]
}

/// The cadence and targets that a channel had before a config change at `until`.
#[derive(Debug, Clone)]
pub struct PastRule {
    pub until: Instant,
    /// The cadence in that period. `None` if the channel did not exist then.
    pub cadence: Option<Cadence>,
    pub targets: Vec<String>,
}

/// What sort of work a channel does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelKind {
    /// The channel ships a commit, and a run must not be repeated by accident.
    #[default]
    Deploy,
    /// Branches are tried on the channel in turn, so any commit may replace any other.
    Preview,
    /// The channel ships no commit, and a run is safe to repeat.
    Job,
}

/// A recurring maintenance window, during which a channel need not succeed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { start = \"0 2 * * *\", duration = \"1h\" }"
)]
pub struct Window {
    #[serde(deserialize_with = "values::required_schedule")]
    pub start: Schedule,
    pub duration: Span,
}

/// How often a channel must succeed: once per slot of a schedule, or before its last success reaches a maximum age.
#[derive(Debug, Clone)]
pub enum Cadence {
    Slots {
        schedule: Schedule,
        grace: Span,
        early: Span,
    },
    MaxAge(Span),
}

/// How often `run` may try, and how long it waits between tries.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { max_runs = 3 }")]
pub struct RetryPolicy {
    #[serde(default = "defaults::positive::<5>")]
    pub max_runs: NonZeroU32,
    #[serde(default = "defaults::minutes::<1>")]
    pub backoff: Span,
    #[serde(default = "defaults::minutes::<30>")]
    pub max_backoff: Span,
    #[serde(default)]
    pub rerun_unknown: bool,
    /// The maximum number of attempts in 24 hours, whatever their subjects and results.
    #[serde(default)]
    pub max_per_day: Option<NonZeroU32>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        defaults::of_empty_table()
    }
}

/// The check of installed dependencies that comes before a deploy.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { check = \"npm\" }")]
pub struct Deps {
    pub check: PackageManager,
    #[serde(default, deserialize_with = "values::command")]
    pub restore: Vec<String>,
    /// The files that trigger a restore when they change, relative to `dir`.
    #[serde(default, deserialize_with = "values::one_or_many")]
    pub files: Vec<String>,
    /// The lockfile's directory, relative to the worktree root.
    #[serde(default)]
    pub dir: String,
}

/// The package manager whose lockfile the installed dependencies are checked against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageManager {
    Npm,
    /// Any package manager. The check only asks whether `files` have changed since the last restore.
    Files,
}

impl Channel {
    /// What a hint must add to `kittyclaw run` or `kittyclaw rollback`, if the channel has no `command`.
    pub fn command_to_fill_in(&self) -> &'static str {
        if self.command.is_empty() {
            " -- COMMAND"
        } else {
            ""
        }
    }

    fn check_commit_keys(&self) -> Result<(), String> {
        let keys = [
            ("paths", !self.paths.is_empty()),
            ("requires", self.requires.is_some()),
            ("max_behind", self.max_behind.is_some()),
            ("auto_rollback", self.auto_rollback),
            ("irreversible", !self.irreversible.is_empty()),
            ("switch_back", self.switch_back),
            ("observe", self.observe.is_some()),
        ];
        if let Some((key, _)) = keys
            .iter()
            .find(|(_, is_set)| *is_set && self.kind == ChannelKind::Job)
        {
            return Err(format!("a job ships no commit, so it cannot have `{key}`"));
        }
        if self.observe.is_some() && !self.command.is_empty() {
            return Err("`observe` is for a channel without a `command`, whose deploys nothing else records".into());
        }
        if self.soak.is_some() && self.requires.is_none() {
            return Err("`soak` needs `requires`".into());
        }
        let is_outside = |entry: &&String| {
            let path = entry.strip_prefix('!').unwrap_or(entry);
            path.is_empty() || path.starts_with('/') || path.split('/').any(|name| name == "..")
        };
        for (key, entries) in [("paths", &self.paths), ("irreversible", &self.irreversible)] {
            if let Some(path) = entries.iter().find(is_outside) {
                return Err(format!(
                    "`{key}` start at the root of the repository, as \"api/\" does, and {path:?} does not"
                ));
            }
        }
        Ok(())
    }

    fn read_cadence(&self) -> Result<Option<Cadence>, String> {
        match (self.schedule.clone(), self.max_age) {
            (Some(_), Some(_)) => Err("give `schedule` or `max_age`, not both".into()),
            (Some(schedule), None) => Ok(Some(Cadence::Slots {
                schedule: schedule
                    .in_zone(self.zone)
                    .skipping(self.skip_dates.clone()),
                grace: self.grace.unwrap_or(Span::hours(1)),
                early: self.early.unwrap_or_default(),
            })),
            _ if self.grace.or(self.early).is_some() => {
                Err("`grace` and `early` need a `schedule`".into())
            }
            (None, None) if !self.skip_dates.is_empty() && self.max_behind.is_none() => {
                Err("`skip_dates` needs a `schedule`, `max_age` or `max_behind`".into())
            }
            (None, max_age) => Ok(max_age.map(Cadence::MaxAge)),
        }
    }

    /// Refuses keys that contradict each other, and works out what depends on several keys.
    pub(super) fn validate(mut self) -> Result<Self, String> {
        self.check_commit_keys()?;
        self.cadence = self.read_cadence()?;
        if self.timeout == Span::ZERO {
            return Err("a `timeout` of zero would stop every run at once".into());
        }
        if self
            .retry
            .max_per_day
            .is_some_and(|most| most.get() as usize > MOST_PER_DAY)
        {
            return Err(format!("`retry.max_per_day` is at most {MOST_PER_DAY}"));
        }
        match &self.deps {
            Some(deps) if (deps.check == PackageManager::Files) == deps.files.is_empty() => {
                return Err("`deps.files` goes with `check = \"files\"`".into());
            }
            Some(deps) if deps.check == PackageManager::Files && deps.restore.is_empty() => {
                return Err("`check = \"files\"` needs `restore`".into());
            }
            _ => {}
        }
        if self.success_codes.is_empty() {
            return Err("`success_codes` is empty, so no run could succeed".into());
        }
        for window in &mut self.maintenance {
            window.start = window.start.clone().in_zone(self.zone);
        }
        Ok(self)
    }

    /// Whether the settings say how the watchdog is to notice that the channel has stopped, or that it need not.
    pub fn settles_watching(&self) -> bool {
        self.cadence.is_some() || self.max_behind.is_some() || !self.watch
    }

    /// Whether the channel is a job, which ships no commit and is safe to repeat.
    pub fn is_job(&self) -> bool {
        self.kind == ChannelKind::Job
    }

    /// Whether the channel keeps live work from leaving, and rolled-back work from coming back.
    pub fn guards_releases(&self) -> bool {
        self.kind == ChannelKind::Deploy
    }

    /// The longest that an attempt may take: the channel's `timeout` plus the longest `wait` of its probes.
    pub fn time_limit(&self) -> Span {
        let wait = self
            .probes
            .iter()
            .filter_map(|probe| probe.wait)
            .max()
            .unwrap_or_default();
        self.timeout + wait
    }

    /// Reads a channel's table from JSON.
    pub fn from_table(table: serde_json::Value) -> Option<Self> {
        serde_json::from_value::<Self>(table).ok()?.validate().ok()
    }

    /// A channel with every default.
    pub fn unscheduled() -> Self {
        defaults::of_empty_table()
    }

    /// The channel used when none is configured. It needs a success each day, due by 08:00 UTC.
    pub fn daily() -> Self {
        let schedule = Schedule::cron("@daily").ok();
        let channel = Self {
            schedule,
            grace: Some(Span::hours(8)),
            has_default_rule: true,
            ..Self::unscheduled()
        };
        channel.validate().expect("the defaults agree")
    }
}
