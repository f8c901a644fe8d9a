//! A receipt: the record that some work started or ended.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::wire::receipt_parts;
use super::{ChannelName, ClaimId, NotifierName, PostKey, RunId, WorkSubject};
use crate::time::{Instant, Span};

receipt_parts! {
    /// What the work was.
    work: Work {
        /// The parts of the channel that the work was for. An empty list means all targets.
        pub targets: Vec<Target>,
        pub subject: Option<WorkSubject>,
        pub version: Option<String>,
        /// A digest of the command that `run` ran, and of the run's targets.
        pub job: Option<String>,
        /// The queue row that was posted.
        pub post: Option<Box<PostKey>>,
        pub rollback: Option<Rollback>,
        /// The refusals that a person overrode for this run.
        #[serde(rename = "override")]
        pub overrides: Vec<Override>,
        /// On a success: the commits that its writer knew it to replace, in a rollback or as their ancestor.
        pub undoes: Vec<String>,
        /// On a success: the rolled-back commits whose changes it carries, so that their holds end.
        pub ends_holds: Vec<String>,
        /// On a success: whether it carries a rolled-back change that nobody has mended or vouched for.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub revives: bool,
        /// On a job's start: whether the earlier attempts belong to a past slot, so that the retry cap counts from zero.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub afresh: bool,
    }

    /// Where, and under what conditions, the work was done.
    origin: Origin {
        pub commit: Option<String>,
        /// The commit's committer time, for a clone that cannot get the commit itself.
        pub committed_at: Option<Instant>,
        /// The commit that the command made `commit` on, if it made that commit itself.
        pub made_on: Option<String>,
        /// Whether someone had edited tracked files that the channel deploys.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub dirty: bool,
        /// A digest of those edits.
        pub edits: Option<String>,
        pub branch: Option<String>,
        pub worktree: Option<String>,
        /// The claim that the work was done under.
        pub claim: Option<ClaimId>,
        /// The live run on the same channel whose command wrote this receipt. That run gives the
        /// verdict, so this receipt neither covers a slot nor resets the cap.
        pub within: Option<RunId>,
        /// Whether the run began, or the receipt was written by hand, without the remote's knowledge.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub offline: bool,
    }

    /// When the work was done.
    #[derive(Copy)]
    timing: Timing {
        /// On a result: when the work began, which decides the slot that it counts for.
        pub started_at: Option<Instant>,
        /// On a start: when `run` will stop the command.
        pub deadline: Option<Instant>,
        pub duration_ms: Option<u64>,
        /// The time of the deploy that this run is known to follow, if that is later than the run's own clock.
        pub follows: Option<Instant>,
    }

    /// The observed outcome of the work.
    observed: Observed {
        pub exit_code: Option<i32>,
        #[serde(rename = "reason")]
        pub cause: Option<Cause>,
        /// On a cancelled attempt: the name of the signal.
        pub signal: Option<String>,
        pub probes: Vec<Probe>,
        /// The targets whose steps failed or are missing, if the steps show that the other targets were done.
        pub failed_targets: Vec<String>,
        /// The last lines of a failed command's output, if the channel has `share_output` set.
        pub output: Option<String>,
        /// The URL of a post, if the posting command's output ended with a URL.
        pub url: Option<String>,
    }

    /// What people and their scripts said about the work.
    notes: Notes {
        pub message: Option<String>,
        pub meta: BTreeMap<String, String>,
        /// The line of an older log that the receipt was imported from.
        pub original: Option<String>,
        pub announce: Option<Box<Announcement>>,
    }
}

/// How a rollback's commit was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rollback {
    /// The rollback deploys the last good commit.
    Previous,
    /// Someone named the commit with `--to`.
    Chosen,
    /// The rollback deploys the last good commit, and `auto_rollback` started the run.
    Auto,
}

/// A refusal that `--override` can lift.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Override {
    Frozen,
    Outdated,
    RolledBack,
    NotPromoted,
    WrongBranch,
    Dirty,
    Irreversible,
    #[serde(other)]
    #[value(skip)]
    Other,
}

impl Origin {
    /// Notes the digest of the edits that were deployed, if there were any.
    pub fn set_edits(&mut self, digest: Option<String>) {
        self.dirty = digest.is_some();
        self.edits = digest;
    }

    /// Copies the commit and checkout details from `other`, and keeps `claim`, `within` and `offline`.
    pub fn take_checkout(&mut self, other: &Self) {
        *self = Self {
            claim: self.claim.take(),
            within: self.within.take(),
            offline: self.offline,
            ..other.clone()
        };
    }
}

/// The notifiers to tell of a success, and the details that they get in addition to the receipt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub notifiers: Vec<NotifierName>,
    pub by: String,
    /// The id and subject of each commit that the deploy added or, in a rollback, removed.
    pub commits: Vec<String>,
    /// The id and subject of each live commit that a deploy which is no rollback took away.
    pub removed: Vec<String>,
}

impl Receipt {
    /// The names of the targets, each once.
    pub fn target_names(&self) -> BTreeSet<&str> {
        self.work
            .targets
            .iter()
            .map(|target| target.name.as_str())
            .collect()
    }

    /// Whether the work succeeded.
    pub fn is_success(&self) -> bool {
        self.status == Status::Success
    }

    /// Whether the receipt is for a rollback, or for a success that replaced a commit with its ancestor.
    pub fn is_step_back(&self) -> bool {
        self.work.rollback.is_some() || !self.work.undoes.is_empty()
    }

    /// Whether a person cancelled the run. SIGTERM and SIGHUP come from a reboot or a CI job's time limit instead.
    pub fn is_stopped_by_hand(&self) -> bool {
        self.status == Status::Cancelled
            && self
                .observed
                .signal
                .as_deref()
                .is_none_or(|name| name == "SIGINT")
    }

    /// Whether the command did its work, even if the probes then failed.
    pub fn work_is_done(&self) -> bool {
        self.is_success() || self.observed.cause == Some(Cause::ProbeFailed)
    }

    /// How long the work took, if that is known, given the date of the receipt's record.
    pub fn duration(&self, at: Instant) -> Option<Span> {
        self.timing
            .duration_ms
            .map(Span::millis)
            .or(self.timing.started_at.map(|began| at - began))
    }

    /// When the work began, given the date of the receipt's record.
    pub fn began(&self, at: Instant) -> Instant {
        self.timing.started_at.map_or(at, |began| began.min(at))
    }
}

/// How a run stands.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Success,
    Failure,
    Cancelled,
    #[default]
    Started,
}

impl Status {
    /// Whether the run has ended.
    pub fn is_terminal(self) -> bool {
        self != Self::Started
    }
}

/// Why an attempt failed, where its exit code does not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    ProbeFailed,
    Timeout,
    NotStarted,
    StepFailed,
    MissingTarget,
    StaleDependencies,
    /// On a `started` receipt: an earlier attempt did the work, so this attempt only repeats the probes.
    ProbesOnly,
    #[serde(other)]
    Other,
}

/// A part of a channel that is deployed by itself, such as one language of a site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub url: Option<String>,
}

/// How a URL answered after a deploy.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Probe {
    pub url: String,
    /// The HTTP status; absent if nothing answered.
    pub status: Option<u16>,
    pub error: Option<String>,
    /// Whether the probe passed. Present only if that differs from whether the status is 2xx.
    pub passed: Option<bool>,
}
