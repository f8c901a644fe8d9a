//! Live work never leaves by accident: a commit may replace the live one only if it has it.

use std::collections::BTreeMap;

use super::{Answer, CommitGraph, listed};
use crate::error::{Error, Refusal};
use crate::ledger::state::{Deployed, Deployment};
use crate::model::{Origin, Receipt};
use crate::sys::text::count;

/// Each different commit that is live on some targets, with its release.
fn live_commits<'a>(targets: &[&'a Deployed]) -> BTreeMap<&'a str, &'a Deployment> {
    let releases = targets.iter().filter_map(|it| it.current());
    releases
        .filter_map(|it| Some((it.stands_for()?, it)))
        .collect()
}

/// Whether `commit` has `live`, or else what this clone has made of it on purpose by an amend or a rebase.
fn keeps(commit: &str, live: &str, graph: &dyn CommitGraph) -> Answer<bool> {
    if commit == live || graph.has(commit, live)? {
        return Ok(true);
    }
    Ok(graph
        .rewrites_of(live)
        .iter()
        .any(|new| graph.has(commit, new) == Ok(true)))
}

/// The refusal of a commit that lacks what is live on one of `targets`.
pub fn outdated(
    channel: &str,
    commit: &str,
    targets: &[&Deployed],
    graph: &dyn CommitGraph,
) -> Option<Error> {
    let mut commits = live_commits(targets).into_keys();
    commits.find_map(|live| match keeps(commit, live, graph) {
        Ok(true) => None,
        Ok(false) => {
            let leaving = graph.lacking(commit, live).unwrap_or_default();
            let effect = if leaving.is_empty() { "its work".into() } else { count(leaving.len(), "commit") };
            let (relation, hint) = if graph.is_ancestor(commit, live) == Ok(true) {
                ("is older than", "deploy a commit that has those changes, as after `git pull`; to go back on purpose, ask a person".into())
            } else {
                ("does not have", format!("merge it first, with `git merge {live:.10}`; to drop it on purpose, ask a person"))
            };
            let message = format!("{commit:.10} {relation} {live:.10}, which is live on {channel}, and would undo {effect}");
            Some(Error::refused(Refusal::Outdated, message).details(listed(&leaving, graph)).hint(hint))
        }
        Err(why) => {
            let message = format!("cannot tell whether {commit:.10} has {live:.10}, which is live on {channel}");
            Some(Error::refused(Refusal::Outdated, message).details([why]).hint("if that commit is gone for good, ask a person"))
        }
    })
}

/// The live work that a success has taken away, although it was no rollback.
#[derive(Default)]
pub struct Loss {
    /// The live commits that descend from the new one, and so count as rolled back.
    pub undone: Vec<String>,
    /// The commits that have left, newest first.
    pub leaving: Vec<String>,
    pub warnings: Vec<Error>,
}

/// What the success `receipt` takes away from `targets`. It has happened, so it can only be recorded.
pub fn loss(receipt: &Receipt, targets: &[&Deployed], graph: &dyn CommitGraph) -> Loss {
    let Origin {
        made_on,
        commit,
        committed_at,
        ..
    } = &receipt.origin;
    let mut loss = Loss::default();
    let Some(commit) = made_on.as_deref().or(commit.as_deref()) else {
        return loss;
    };
    for (live, release) in live_commits(targets) {
        let (is_return, mut details) = match keeps(commit, live, graph) {
            Ok(true) => continue,
            Ok(false) => (graph.is_ancestor(commit, live) == Ok(true), Vec::new()),
            Err(why) if committed_at.is_some() && *committed_at < release.committed_at => (
                true,
                vec![format!("this goes by the commits' times, since {why}")],
            ),
            Err(_) => continue,
        };
        let leaving = graph.lacking(commit, live).unwrap_or_default();
        details.extend(listed(&leaving, graph));
        let message = if is_return {
            loss.undone.push(live.into());
            format!(
                "{commit:.10} is older than {live:.10}, which was live and now counts as rolled back"
            )
        } else {
            format!(
                "{commit:.10} has diverged from {live:.10}, which was live, and takes {} away",
                count(leaving.len(), "commit")
            )
        };
        loss.warnings.push(Error::new(message).details(details));
        let new = Vec::from_iter(leaving.into_iter().filter(|it| !loss.leaving.contains(it)));
        loss.leaving.extend(new);
    }
    loss
}

/// Whether a target has the files that a deploy of `commit` would give it. `edits` is a digest of the worktree's edits.
/// A target whose last attempt failed has unknown contents, and one that got edits keeps them only while they last.
pub fn is_unchanged(
    deployed: &Deployed,
    commit: &str,
    edits: &dyn Fn() -> Option<String>,
    graph: &dyn CommitGraph,
) -> Answer<bool> {
    let live = match deployed.current() {
        Some(live) if !deployed.is_uncertain() => live,
        _ => return Ok(false),
    };
    if live.dirty && (live.edits.is_none() || live.edits != edits()) {
        return Ok(false);
    }
    let Some(recorded) = &live.commit else {
        return Ok(false);
    };
    match &live.made_on {
        Some(base) => Ok(graph.same(base, commit)? || graph.same(recorded, commit) == Ok(true)),
        None => graph.same(recorded, commit),
    }
}
