//! A rollback restores other files: the last clean, good release that is not the same as the latest deploy.

use super::holds::{self, HoldStatus};
use super::{Answer, CommitGraph, first_few};
use crate::config::Channel;
use crate::error::{Error, Refusal};
use crate::ledger::state::{Deployed, Deployment, PerTarget};

/// The latest attempt on a target that was no rollback.
fn latest_deploy(deployed: &Deployed) -> Option<&Deployment> {
    deployed.attempts().find(|it| !it.is_rollback)
}

/// Whether a target's latest attempt is a rollback that succeeded, so that another has nothing to do.
pub fn is_rolled_back(deployed: &Deployed) -> bool {
    deployed
        .attempts()
        .next()
        .is_some_and(|it| it.is_rollback && it.is_success)
}

/// The commit that a rollback of `target` deploys.
pub fn way_back<'a>(
    all: &'a PerTarget<Deployed>,
    target: Option<&str>,
    graph: &dyn CommitGraph,
) -> Answer<Option<&'a str>> {
    last_good(all, target, latest_deploy(all.of(target)), graph)
}

/// The last good commit of `target` whose files differ from the live ones.
pub fn before_live<'a>(
    all: &'a PerTarget<Deployed>,
    target: Option<&str>,
    graph: &dyn CommitGraph,
) -> Answer<Option<&'a str>> {
    last_good(all, target, all.of(target).current(), graph)
}

/// As [`before_live`], for a clone that cannot compare files: the last good commit that is not the live one.
pub fn before_live_by_id<'a>(
    all: &'a PerTarget<Deployed>,
    target: Option<&str>,
) -> Option<&'a str> {
    let live = all.of(target).current()?.stands_for();
    let good = all
        .of(target)
        .releases()
        .rev()
        .filter(|it| !it.dirty && !all.is_bad(it));
    good.filter_map(Deployment::stands_for)
        .find(|commit| Some(*commit) != live)
}

fn last_good<'a>(
    all: &'a PerTarget<Deployed>,
    target: Option<&str>,
    unlike: Option<&Deployment>,
    graph: &dyn CommitGraph,
) -> Answer<Option<&'a str>> {
    // Uncommitted edits stand for no commit, so every clean release differs from them.
    let unlike = unlike
        .filter(|it| !it.dirty)
        .and_then(Deployment::stands_for);
    let targets = Vec::from_iter(target.map(String::from));
    let holds = holds::standing(all, &targets);
    let good = all
        .of(target)
        .releases()
        .rev()
        .filter(|it| !it.dirty && !all.is_bad(it));
    for commit in good.filter_map(Deployment::stands_for) {
        if let Some(unlike) = unlike
            && graph.same(commit, unlike)?
        {
            continue;
        }
        if !holds
            .iter()
            .any(|hold| matches!(hold.judge(commit, graph), Ok(HoldStatus::Revives(_))))
        {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

/// The targets of a rollback with no `--target`: those that got the latest deploy. So a target that a canary never
/// reached is left as it is, however often the rollback is repeated.
pub fn last_deployed<'a>(
    mut all: Vec<(Option<&'a str>, &'a Deployed)>,
) -> Vec<(Option<&'a str>, &'a Deployed)> {
    let deploys = all.iter().filter_map(|(_, it)| latest_deploy(it));
    // A scheduled deploy repeats what is live, so a release is dated by its first time.
    let latest = deploys
        .max_by_key(|it| (it.first, it.position()))
        .map(Deployment::stands_for);
    all.retain(|(_, it)| {
        latest.is_none() || latest_deploy(it).map(Deployment::stands_for) == latest
    });
    all
}

/// The refusal of a rollback to `commit` that would change a file which cannot be taken back.
pub fn irreversible(
    name: &str,
    channel: &Channel,
    commit: &str,
    targets: &[&Deployed],
    graph: &dyn CommitGraph,
) -> Option<Error> {
    if channel.irreversible.is_empty() {
        return None;
    }
    let mut exposed = targets.iter().flat_map(|it| it.exposed());
    exposed.find_map(|live| {
        let (message, details) = match graph.differing(commit, live, &channel.irreversible) {
            Ok(files) if files.is_empty() => return None,
            Ok(files) => (
                format!("rolling {name} back to {commit:.10} would change files that cannot be taken back"),
                first_few(&files, String::clone),
            ),
            Err(why) => (
                format!("cannot tell whether rolling {name} back to {commit:.10} would change a file that cannot be taken back"),
                vec![why],
            ),
        };
        Some(Error::refused(Refusal::Irreversible, message).details(details).hint("mend it forward, with a new commit; if going back is safe, ask a person"))
    })
}
