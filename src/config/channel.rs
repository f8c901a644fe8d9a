//! `[channel.NAME]`: something that is deployed, and how often it should be.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::probe::{self, ProbeSpec};
use super::values;
use crate::model::ChannelName;
use crate::time::{Date, Instant, Schedule, Span, UTC, Zone};

/// The largest allowed `retry.max_per_day`. The state keeps at most this many start times for each channel.
pub const MOST_PER_DAY: usize = 1000;

/// The settings of one thing that gets deployed.
#[derive(Debug, Clone)]
pub struct Channel {
    pub cadence: Option<Cadence>,
    pub zone: Zone,
    pub targets: Vec<String>,
    /// How many failures in a row raise a warning.
    pub failures: u32,
    pub command: Vec<String>,
    /// The exit codes of `command` that count as success.
    pub success_codes: Vec<i32>,
    pub probes: Vec<ProbeSpec>,
    /// A command that runs after the probes. Its result counts as a probe result.
    pub verify: Vec<String>,
    /// The number of attempts whose output logs are kept.
    pub keep_logs: usize,
    /// Whether the last lines of a failed attempt's output are copied into its receipt.
    pub share_output: bool,
    pub warn_after: Option<Span>,
    pub timeout: Span,
    pub retry: RetryPolicy,
    pub deps: Option<Deps>,
    /// The branches that a run may start from. An empty list allows any branch.
    pub branches: Vec<WildMatch>,
    pub require_clean: bool,
    pub maintenance: Vec<Window>,
    pub kind: ChannelKind,
    /// The git pathspecs of the files that the channel deploys. An empty list means all files.
    pub paths: Vec<String>,
    /// The channel on which a commit must have succeeded first.
    pub requires: Option<ChannelName>,
    /// How long a commit must have been live on the `requires` channel.
    pub soak: Option<Span>,
    /// How long a change may wait to be deployed.
    pub max_behind: Option<Span>,
    /// Whether a run whose probes or `verify` fail is rolled back.
    pub auto_rollback: bool,
    /// The channel's former names.
    pub was: Vec<ChannelName>,
    /// Whether every watchdog check runs the channel's probes.
    pub watch_probes: bool,
    /// How long the channel must stay ok before its incident is resolved.
    pub resolve_after: Option<Span>,
    /// The channel's earlier cadences and targets, newest first. They come from the journal, not from the config file.
    pub past: Vec<PastRule>,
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelKind {
    /// The channel ships a commit, and a run must not be repeated by accident.
    #[default]
    Deploy,
    /// The channel ships no commit, and a run is safe to repeat.
    Job,
}

/// A recurring maintenance window, during which a channel need not succeed.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RetryPolicy {
    pub max_runs: NonZeroU32,
    pub backoff: Span,
    pub max_backoff: Span,
    pub rerun_unknown: bool,
    /// The maximum number of attempts in 24 hours, whatever their subjects and results.
    pub max_per_day: Option<NonZeroU32>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let max_runs = NonZeroU32::new(5).expect("five is not zero");
        Self {
            max_runs,
            backoff: Span::seconds(60),
            max_backoff: Span::minutes(30),
            rerun_unknown: false,
            max_per_day: None,
        }
    }
}

/// The check of installed dependencies that comes before a deploy.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageManager {
    Npm,
    /// Any package manager. The check only asks whether `files` have changed since the last restore.
    Files,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ChannelTable {
    #[serde(deserialize_with = "values::schedule")]
    schedule: Option<Schedule>,
    grace: Option<Span>,
    early: Option<Span>,
    max_age: Option<Span>,
    #[serde(deserialize_with = "values::zone")]
    timezone: Zone,
    #[serde(deserialize_with = "values::one_or_many")]
    targets: Vec<String>,
    failures: Option<NonZeroU32>,
    #[serde(deserialize_with = "values::command")]
    command: Vec<String>,
    success_codes: Option<Vec<u8>>,
    #[serde(deserialize_with = "probe::probes")]
    probes: Vec<ProbeSpec>,
    #[serde(deserialize_with = "values::command")]
    verify: Vec<String>,
    keep_logs: Option<usize>,
    share_output: bool,
    warn_after: Option<Span>,
    timeout: Option<Span>,
    retry: RetryPolicy,
    deps: Option<Deps>,
    #[serde(deserialize_with = "values::patterns")]
    branches: Vec<WildMatch>,
    require_clean: bool,
    #[serde(deserialize_with = "values::dates")]
    skip_dates: BTreeSet<Date>,
    maintenance: Vec<Window>,
    kind: ChannelKind,
    #[serde(deserialize_with = "values::one_or_many")]
    paths: Vec<String>,
    requires: Option<ChannelName>,
    soak: Option<Span>,
    max_behind: Option<Span>,
    auto_rollback: bool,
    #[serde(deserialize_with = "values::one_or_many")]
    was: Vec<String>,
    watch_probes: bool,
    resolve_after: Option<Span>,
}

impl ChannelTable {
    fn check_commit_keys(&self) -> Result<(), String> {
        let keys = [
            ("paths", !self.paths.is_empty()),
            ("requires", self.requires.is_some()),
            ("max_behind", self.max_behind.is_some()),
            ("auto_rollback", self.auto_rollback),
        ];
        if let Some((key, _)) = keys
            .iter()
            .find(|(_, is_set)| *is_set && self.kind == ChannelKind::Job)
        {
            return Err(format!("a job ships no commit, so it cannot have `{key}`"));
        }
        if self.soak.is_some() && self.requires.is_none() {
            return Err("`soak` needs `requires`".into());
        }
        let is_outside = |path: &&String| {
            path.is_empty() || path.starts_with('/') || path.split('/').any(|name| name == "..")
        };
        match self.paths.iter().find(is_outside) {
            Some(path) => Err(format!(
                "`paths` start at the root of the repository, as \"api/\" does, and {path:?} does not"
            )),
            None => Ok(()),
        }
    }

    /// Fills in the defaults, and refuses keys that contradict each other.
    pub fn validate(self) -> Result<Channel, String> {
        self.check_commit_keys()?;
        let cadence = match (self.schedule, self.max_age) {
            (Some(_), Some(_)) => return Err("give `schedule` or `max_age`, not both".into()),
            (Some(schedule), None) => Some(Cadence::Slots {
                schedule: schedule.in_zone(self.timezone).skipping(self.skip_dates),
                grace: self.grace.unwrap_or(Span::hours(1)),
                early: self.early.unwrap_or_default(),
            }),
            _ if self.grace.or(self.early).is_some() => {
                return Err("`grace` and `early` need a `schedule`".into());
            }
            _ if !self.skip_dates.is_empty() => {
                return Err("`skip_dates` needs a `schedule`".into());
            }
            (None, max_age) => max_age.map(Cadence::MaxAge),
        };
        if self.timeout == Some(Span::ZERO) {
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
        let success_codes = Vec::from_iter(
            self.success_codes
                .unwrap_or(vec![0])
                .into_iter()
                .map(i32::from),
        );
        if success_codes.is_empty() {
            return Err("`success_codes` is empty, so no run could succeed".into());
        }
        Ok(Channel {
            cadence,
            zone: self.timezone,
            targets: self.targets,
            failures: self.failures.map_or(1, NonZeroU32::get),
            command: self.command,
            success_codes,
            probes: self.probes,
            verify: self.verify,
            keep_logs: self.keep_logs.unwrap_or(20),
            share_output: self.share_output,
            warn_after: self.warn_after,
            timeout: self.timeout.unwrap_or(Span::hours(1)),
            retry: self.retry,
            deps: self.deps,
            branches: self.branches,
            require_clean: self.require_clean,
            kind: self.kind,
            paths: self.paths,
            requires: self.requires,
            soak: self.soak,
            max_behind: self.max_behind,
            auto_rollback: self.auto_rollback,
            was: self.was.into_iter().map(ChannelName::from).collect(),
            watch_probes: self.watch_probes,
            resolve_after: self.resolve_after,
            past: Vec::new(),
            maintenance: self
                .maintenance
                .into_iter()
                .map(|window| Window {
                    start: window.start.in_zone(self.timezone),
                    ..window
                })
                .collect(),
        })
    }
}

impl Channel {
    /// Whether the channel is a job, which ships no commit and is safe to repeat.
    pub fn is_job(&self) -> bool {
        self.kind == ChannelKind::Job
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
        serde_json::from_value::<ChannelTable>(table)
            .ok()?
            .validate()
            .ok()
    }

    /// A channel with every default.
    pub fn unscheduled() -> Self {
        ChannelTable::default()
            .validate()
            .expect("the defaults agree")
    }

    /// The channel used when none is configured. It needs a success each day, due by 08:00 UTC.
    pub fn daily() -> Self {
        let schedule = Schedule::cron("@daily").ok();
        let table = ChannelTable {
            schedule,
            grace: Some(Span::hours(8)),
            timezone: UTC,
            ..ChannelTable::default()
        };
        table.validate().expect("the defaults agree")
    }
}
