//! Whether a commit is on one of the branches that a channel deploys.

use wildmatch::WildMatch;

use crate::git::{Branches, Gap, ObjectId};
use crate::model::Origin;
use crate::workspace::commits::Commits;

/// The reason why a deploy from `origin` is outside the branches that `patterns` allow, if it is.
///
/// With `sync`, the remote's branches count, as they are now. Otherwise they count as they were last fetched, and so does
/// a branch that only this clone has. Either way a commit that was never pushed is not on the remote's branch.
pub(super) fn off_branch(
    commits: Commits<'_>,
    patterns: &[WildMatch],
    origin: &Origin,
) -> Option<String> {
    let is_allowed = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
    let commit = match (&origin.branch, &origin.commit) {
        _ if patterns.is_empty() => return None,
        (Some(branch), _) if !is_allowed(branch) => return Some(format!("HEAD is {branch}")),
        (_, commit) => commit.as_ref()?,
    };
    let allowed = |branches: &Branches| {
        let tips = branches.tips.iter().filter(|(name, _)| is_allowed(name));
        Vec::from_iter(tips.map(|(name, tip)| (name.clone(), *tip)))
    };
    let listed = commits.remote_branches();
    let mut tips = listed.as_deref().map(allowed).unwrap_or_default();
    if listed.is_none() || !commits.workspace.ledger.is_shared() {
        let [local, tracked] = &*match commits.known_branches() {
            Ok(known) => known,
            Err(error) => {
                return Some(format!("the branches cannot be read: {}", Gap::from(error)));
            }
        };
        let is_only_local = |name: &String| {
            !tracked.tips.contains_key(name)
                && listed.as_ref().is_none_or(|it| !it.tips.contains_key(name))
        };
        tips.extend(allowed(tracked));
        tips.extend(
            allowed(local)
                .into_iter()
                .filter(|(name, _)| is_only_local(name)),
        );
    }
    let tips = Vec::from_iter(tips.into_iter().map(|(_, tip)| tip));
    match (is_under_any(commits, commit, &tips), &origin.branch) {
        (Ok(true), _) => None,
        (Ok(false), Some(branch)) => Some(format!("{commit:.10} is not on the remote's {branch}")),
        (Ok(false), None) => Some(format!("{commit:.10} is not there")),
        (Err(gap), _) => Some(format!("{commit:.10} is not known to be there; {gap}")),
    }
}

/// Whether `commit` is in the history of any of `tips`. One walk, and at most one fetch, serves them all.
fn is_under_any(commits: Commits<'_>, commit: &str, tips: &[ObjectId]) -> Result<bool, Gap> {
    let names = Vec::from_iter(tips.iter().map(ObjectId::to_string));
    let asked = Vec::from_iter([commit].into_iter().chain(names.iter().map(String::as_str)));
    commits.answer(&asked, |graph, ids| {
        Ok(tips.contains(&ids[0]) || !tips.is_empty() && graph.range(tips, &ids[..1])?.is_empty())
    })
}
