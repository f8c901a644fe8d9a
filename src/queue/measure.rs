//! Looking at a queue: how far it reaches, and how far behind it is.

use super::{SelectedQueue, posts};
use crate::config::Queue;
use crate::error::{Error, Result};
use crate::git::{ObjectId, Repo};
use crate::ledger::Snapshot;
use crate::model::QueueName;
use crate::queue::past::replay;
use crate::queue::past::versions::{self, VersionReader};
use crate::queue::rules::schedule::freeze::QueueFreezes;
use crate::queue::rules::schedule::horizon::Horizon;
use crate::queue::{JobState, Lag, QueueState};
use crate::time;
use crate::time::Instant;
use crate::workspace::Workspace;

/// The maximum number of a queue's commits that are searched for its last send.
const MOST_COMMITS: usize = 50;

/// Each coming day's posts against its slots, up to the date `until` as it was typed.
pub fn horizon(selected: &SelectedQueue<'_>, until: Option<&str>) -> Result<Horizon> {
    let zone = selected.queue.zone;
    let until = until
        .map(|text| time::parse(text, zone).map_err(|cause| Error::new(cause).within("--until")))
        .transpose()?;
    selected
        .read()?
        .state(&selected.queue)
        .project()
        .horizon(until.map(|until| until.instant.in_zone(zone).date()))
}

/// The lag of a queue. Where the rows and the journal do not show whether its job still sends, the history of
/// `revision`, or else of the worktree, is searched.
pub fn lag(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    state: &QueueState<'_>,
    revision: Option<&str>,
) -> Result<Lag> {
    let repo = &workspace.repo;
    let tip = || revision.map_or_else(|| repo.own_tip(), |revision| repo.find(revision));
    let mut lag = state.project().lag();
    lag.may_miss_posts = posts::may_miss_posts(workspace, state);
    let freezes = QueueFreezes::new(&snapshot.known_state().freezes, name, state.now);
    let before_freeze = QueueState {
        now: freezes.excused_since.unwrap_or(state.now),
        ..*state
    };
    if freezes.excused_since.is_some() {
        lag.excuse(&before_freeze);
    }
    if let Some(freeze) = freezes.holding {
        lag.job = JobState::Frozen;
        lag.freeze = Some(freeze.clone());
    } else if lag.may_be_jobs_fault(state) {
        let last_send = match state.last_post_at() {
            Some(time) => Some(time),
            // The history only refines the advice, so the verdict stands if it cannot be read.
            None => tip()?.and_then(|tip| last_committed_send(repo, state.queue, tip).ok()?),
        };
        lag.note_job(state, last_send, &freezes);
    }
    if state.can_stall()
        && let Some(tip) = tip()?
        && let Some(moved_at) = last_movement(repo, state, tip)?
    {
        lag.note_stall(&before_freeze, moved_at, &freezes);
    }
    Ok(lag)
}

/// The time of the latest commit in which a bot of the user's own took a row out.
fn last_committed_send(repo: &Repo, queue: &Queue, tip: ObjectId) -> Result<Option<Instant>> {
    let mut reader = VersionReader::new(repo, queue);
    for revision in versions::revisions(repo, queue, tip, MOST_COMMITS, || ())?
        .all
        .into_iter()
        .rev()
    {
        let revisions = [revision];
        if let Some(found) = replay::departures(&mut reader, &revisions).next() {
            let (commit, before) = found?;
            let was_due = |index: &usize| {
                before.rows[*index]
                    .post()
                    .is_some_and(|post| post.due() <= commit.time)
            };
            if commit.flagged.iter().chain(&commit.removed).any(was_due) {
                return Ok(Some(commit.time));
            }
        }
    }
    Ok(None)
}

/// When the history last shows an undated queue moving. `None` if it may have moved since.
fn last_movement(repo: &Repo, state: &QueueState<'_>, tip: ObjectId) -> Result<Option<Instant>> {
    let mut reader = VersionReader::new(repo, state.queue);
    // A job may take rows out of the worktree's file, and leave the commit for later.
    let committed = reader
        .at(tip)?
        .and_then(Result::ok)
        .map_or(0, |document| document.posts().count());
    if state.sent.is_empty() && state.document.posts().count() < committed {
        return Ok(None);
    }
    let revisions = versions::revisions(repo, state.queue, tip, MOST_COMMITS, || ())?;
    replay::last_movement(&mut reader, &revisions.all)
}
