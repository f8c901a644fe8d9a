//! What it means that an observed page names a commit.

use crate::deploy::rules::releases::CommitGraph;
use crate::git::looks_like_id;
use crate::ledger::state::ChannelState;

/// How many checks in a row must see an earlier commit. A CDN may alternate between two versions for a while.
const SIGHTINGS: u32 = 3;
/// The most words of a page that are looked up as commits.
const MOST_IDS: usize = 2000;

/// What a check does about the commit that it has observed.
#[derive(Debug, PartialEq, Eq)]
pub enum Response {
    Nothing,
    RecordSuccess,
    /// The commit is an earlier one, and has not been seen often enough.
    NoteEarlier,
    /// The page names the live commit again, after an earlier one.
    NoteLive,
}

/// The words of a page that could be the ids of commits, each once.
pub fn possible_ids(page: &str) -> Vec<String> {
    let words = page.split(|c: char| !c.is_ascii_alphanumeric());
    // `git describe` puts a "g" before the id.
    let words = words.map(|word| word.strip_prefix('g').unwrap_or(word));
    let mut seen = foldhash::HashSet::default();
    let ids = words.filter(|word| looks_like_id(word) && word.len() <= 64 && seen.insert(*word));
    ids.take(MOST_IDS).map(str::to_ascii_lowercase).collect()
}

pub fn respond(commit: &str, state: &ChannelState, graph: &dyn CommitGraph) -> Response {
    let deployed = state.deployments.of(None);
    let Some(live) = deployed.commit() else {
        return Response::RecordSuccess;
    };
    if live == commit {
        return if state.observed.is_some() {
            Response::NoteLive
        } else {
            Response::Nothing
        };
    }
    let was_live = deployed
        .releases()
        .any(|it| it.commit.as_deref() == Some(commit));
    let is_earlier = was_live || graph.is_ancestor(commit, live) != Ok(false);
    let times = match &state.observed {
        Some((seen, times)) if seen == commit => times + 1,
        _ => 1,
    };
    if is_earlier && times < SIGHTINGS {
        Response::NoteEarlier
    } else {
        Response::RecordSuccess
    }
}
