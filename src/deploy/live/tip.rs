//! The commit that a channel's live commit is compared with, to tell what is waiting.

use crate::config::Channel;
use crate::git::{Branches, Gap, ObjectId};
use crate::workspace::commits::Commits;

/// The newest commit of a line of work.
#[derive(Debug, Clone)]
pub(crate) struct Tip {
    /// The name of a branch, or `HEAD`.
    pub name: String,
    pub commit: ObjectId,
}

/// This checkout's own tip or, where the checkout is behind it, the branch that `max_behind` watches. The views thus
/// never call a channel up to date that the watchdog finds behind.
pub(crate) fn newest(commits: Commits<'_>, channel: &Channel, own: Option<&Tip>) -> Option<Tip> {
    if channel.max_behind.is_some()
        && let Ok(watched) = watched_branch(commits, channel)
    {
        let has_it = |own: &Tip| {
            let ends = [watched.commit.to_string(), own.commit.to_string()];
            commits.answer(&[&ends[0], &ends[1]], |graph, ids| {
                graph.is_ancestor(ids[0], ids[1])
            }) == Ok(true)
        };
        if !own.is_some_and(has_it) {
            return Some(watched);
        }
    }
    own.cloned()
}

/// HEAD or, in a parked worktree, what it left. There is none before the first commit.
pub(crate) fn own(commits: Commits<'_>) -> Option<Tip> {
    let repo = &commits.workspace.repo;
    match repo.parking() {
        Some(parking) => Some(Tip {
            name: parking.left.to_string(),
            commit: repo.commit_of(&parking.left).ok()?,
        }),
        None => Some(Tip {
            name: "HEAD".into(),
            commit: repo.head().ok()??,
        }),
    }
}

/// The branch that the channel deploys: the first of `branches`, or else the remote's default.
pub(crate) fn watched_branch(commits: Commits<'_>, channel: &Channel) -> Result<Tip, Gap> {
    let listed = commits.remote_branches();
    if let Some(found) = listed
        .as_deref()
        .and_then(|branches| pick(branches, channel))
    {
        return Ok(found);
    }
    let [local, tracked] = &*commits.known_branches()?;
    let last_fetched = pick(tracked, channel);
    // A remote that has never had any code, but only the journal, has no say.
    if let Some(listed) = listed {
        let configured = channel.branches.first().map(ToString::to_string);
        match (&last_fetched, configured) {
            (Some(gone), _) => {
                return Err(Gap::Failed(format!(
                    "the remote no longer has the branch {}",
                    gone.name
                )));
            }
            (None, Some(name)) if !listed.tips.is_empty() => {
                return Err(Gap::Failed(format!("the remote has no branch {name}")));
            }
            (None, _) => {}
        }
    }
    if let Some(found) = last_fetched.or_else(|| pick(local, channel)) {
        return Ok(found);
    }
    match (
        channel.branches.first(),
        commits.workspace.repo.head_and_branch()?,
    ) {
        (None, (Some(commit), Some(name))) => Ok(Tip { name, commit }),
        (Some(name), _) => Err(Gap::Failed(format!("this clone has no branch {name}"))),
        (None, _) => Err(Gap::Failed(
            "this clone has no default branch; name one in `branches`".into(),
        )),
    }
}

fn pick(branches: &Branches, channel: &Channel) -> Option<Tip> {
    let (name, commit) = match channel.branches.first() {
        Some(pattern) => branches
            .tips
            .iter()
            .filter(|(name, _)| pattern.matches(name))
            .max_by_key(|(name, _)| version_order(name))?,
        None => {
            let mut usual = branches
                .default
                .iter()
                .map(String::as_str)
                .chain(["main", "master"]);
            usual.find_map(|name| branches.tips.get_key_value(name))?
        }
    };
    Some(Tip {
        name: name.clone(),
        commit: *commit,
    })
}

/// One piece of a branch's name. The order of the variants is the order of versions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    /// A suffix such as `-rc`.
    Prerelease(&'a [u8]),
    End,
    Text(&'a [u8]),
    /// A number, after its length.
    Number(usize, &'a [u8]),
}

/// A key by which `release/1.10` sorts after both `release/1.9` and `release/1.10-rc1`.
fn version_order(name: &str) -> Vec<Piece<'_>> {
    let runs = name
        .as_bytes()
        .chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let is_prerelease = |run: &[u8]| {
        let letters = Vec::from_iter(run.iter().copied().filter(u8::is_ascii_alphabetic));
        ["alpha", "beta", "pre", "rc"]
            .iter()
            .any(|word| letters.eq_ignore_ascii_case(word.as_bytes()))
    };
    let pieces = runs.map(|run| match run {
        [b'0'..=b'9', ..] => Piece::Number(run.len(), run),
        _ if is_prerelease(run) => Piece::Prerelease(run),
        _ => Piece::Text(run),
    });
    pieces.chain([Piece::End]).collect()
}
