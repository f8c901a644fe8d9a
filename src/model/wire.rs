//! How a receipt is deserialized from the journal, including the fields that earlier releases stored in `meta`.
//!
//! No other module gives a key of `meta` any meaning.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Announcement, Cause, ChannelName, ClaimId, Matching, Notes, Observed, Origin, Override,
    PostKey, Probe, Receipt, Rollback, RunId, Status, Target, Timing, Work, WorkSubject,
};
use crate::time::{self, Instant, UTC};

const JOB: &str = "job";
const POST_ID: &str = "postId";
const PLANNED_FOR: &str = "plannedFor";
const POSTED_AT: &str = "postedAt";
const MATCH_TEXT: &str = "matchText";

/// A receipt's keys in one struct. Reading through `#[serde(flatten)]` would buffer every value,
/// which doubles the time of a replay.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FlatReceipt {
    channel: ChannelName,
    run: RunId,
    attempt: Option<u32>,
    status: Status,
    #[serde(default)]
    targets: Vec<Target>,
    subject: Option<WorkSubject>,
    version: Option<String>,
    job: Option<String>,
    post: Option<Box<PostKey>>,
    rollback: Option<Rollback>,
    #[serde(default, rename = "override")]
    overrides: Vec<Override>,
    #[serde(default)]
    undoes: Vec<String>,
    #[serde(default)]
    afresh: bool,
    commit: Option<String>,
    committed_at: Option<Instant>,
    #[serde(default)]
    dirty: bool,
    branch: Option<String>,
    worktree: Option<String>,
    claim: Option<ClaimId>,
    within: Option<RunId>,
    #[serde(default)]
    offline: bool,
    started_at: Option<Instant>,
    deadline: Option<Instant>,
    duration_ms: Option<u64>,
    exit_code: Option<i32>,
    reason: Option<Cause>,
    #[serde(default)]
    probes: Vec<Probe>,
    #[serde(default)]
    failed_targets: Vec<String>,
    output: Option<String>,
    url: Option<String>,
    message: Option<String>,
    #[serde(default)]
    meta: BTreeMap<String, String>,
    original: Option<String>,
    announce: Option<Box<Announcement>>,
}

impl From<FlatReceipt> for Receipt {
    fn from(flat: FlatReceipt) -> Self {
        let released_job = || flat.attempt.and_then(|_| flat.meta.get(JOB).cloned());
        Self {
            work: Work {
                job: flat.job.or_else(released_job),
                post: flat.post.or_else(|| post_in(&flat.meta)),
                targets: flat.targets,
                subject: flat.subject,
                version: flat.version,
                rollback: flat.rollback,
                overrides: flat.overrides,
                undoes: flat.undoes,
                afresh: flat.afresh,
            },
            channel: flat.channel,
            run: flat.run,
            attempt: flat.attempt,
            status: flat.status,
            origin: Origin {
                commit: flat.commit,
                committed_at: flat.committed_at,
                dirty: flat.dirty,
                branch: flat.branch,
                worktree: flat.worktree,
                claim: flat.claim,
                within: flat.within,
                offline: flat.offline,
            },
            timing: Timing {
                started_at: flat.started_at,
                deadline: flat.deadline,
                duration_ms: flat.duration_ms,
            },
            observed: Observed {
                exit_code: flat.exit_code,
                cause: flat.reason,
                probes: flat.probes,
                failed_targets: flat.failed_targets,
                output: flat.output,
                url: flat.url,
            },
            notes: Notes {
                message: flat.message,
                meta: flat.meta,
                original: flat.original,
                announce: flat.announce,
            },
        }
    }
}

/// The post that `meta` describes, in the keys that the first release and scripts written for it use. A `postId` with
/// neither `plannedFor` nor `postedAt` is only a user's note.
fn post_in(meta: &BTreeMap<String, String>) -> Option<Box<PostKey>> {
    let id = meta.get(POST_ID)?;
    let label = meta.get(PLANNED_FOR);
    label.or(meta.get(POSTED_AT))?;
    let label = label.and_then(|label| time::parse(label, UTC).ok());
    Some(Box::new(PostKey {
        id: id.clone(),
        label: label.map(|label| label.instant),
        matching: if meta.contains_key(MATCH_TEXT) {
            Matching::Text
        } else {
            Matching::Label
        },
        ..PostKey::default()
    }))
}

impl Receipt {
    /// Sets a user's `--meta` pairs, and interprets them just as a later read from the journal will.
    pub fn set_meta(&mut self, meta: BTreeMap<String, String>) {
        self.work.post = post_in(&meta);
        self.notes.meta = meta;
    }
}
