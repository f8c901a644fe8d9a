//! Commit ranges: the commits that are reachable from some commits and not from others. If a missing commit could
//! change an answer, a [`Gap`] is returned instead.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::objects::looks_like_id;
use super::{ObjectId, Repo, tree_path};
use crate::error::Error;
use crate::sys::text::join;
use crate::time::Instant;

/// What `git revert` writes before the id of the commit that it reverts.
const REVERTS: &str = "This reverts commit ";

/// One commit of a range.
#[derive(Debug, Clone)]
pub struct RangeCommit {
    pub id: ObjectId,
    pub parents: Vec<ObjectId>,
    /// The committer's time.
    pub time: Instant,
    /// The author's time, which a rebase or a cherry-pick keeps.
    pub authored: Instant,
    /// Whether the other side of a comparison has a commit with the same patch.
    has_twin: bool,
}

/// Which of a commit's ancestors count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ancestry {
    All,
    FirstParent,
}

/// Whether a history contains the change that a commit made.
#[derive(Debug, Clone)]
pub struct Presence {
    /// The commits in the history that made the change: the commit itself, or copies with the same patch.
    pub carriers: Vec<ObjectId>,
    /// Whether every one of the `carriers` has been reverted by a later commit.
    pub is_reverted: bool,
}

/// Why this clone cannot answer a question about commits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    Shallow,
    /// This clone does not have the commit.
    Lacks(String),
    /// Git failed, for this reason.
    Failed(String),
}

impl From<Error> for Gap {
    fn from(error: Error) -> Self {
        Self::Failed(join([error.message].into_iter().chain(error.details), ": "))
    }
}

/// The message for the user, with the remedy if there is one.
impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shallow => f.write_str(super::UNSHALLOW),
            Self::Lacks(commit) => write!(
                f,
                "this clone lacks commit {commit:.10}: if it was never pushed, push it from the clone that deployed it; then run `git fetch` here"
            ),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

impl Repo {
    /// The commit that a receipt names, if this clone has it.
    pub fn recorded(&self, commit: &str) -> Result<ObjectId, Gap> {
        let found = match commit.parse::<ObjectId>() {
            Ok(id) if id.kind() == self.gix.object_hash() => Some(id).filter(|id| self.has(*id)),
            _ if looks_like_id(commit) => self.find(commit).ok().flatten(),
            _ => None,
        };
        found.ok_or_else(|| {
            if self.is_shallow() {
                Gap::Shallow
            } else {
                Gap::Lacks(commit.into())
            }
        })
    }

    /// The commits that are reachable from `tips` and not from `bases`, newest first and before their parents.
    pub fn range(&self, bases: &[ObjectId], tips: &[ObjectId]) -> Result<Vec<RangeCommit>, Gap> {
        if tips.iter().all(|tip| bases.contains(tip)) {
            return Ok(Vec::new());
        }
        let commits = self.rev_list(&["--date-order"], revisions(bases, tips), &[])?;
        let boundary: BTreeSet<_> = self.shallow_boundary().into_iter().collect();
        if boundary.is_empty() || commits.is_empty() {
            return Ok(commits);
        }

        // Either side may have more commits beyond the shallow boundary. A commit is known not to be an ancestor of the
        // bases only if it descends from every boundary commit in their history.
        let cuts = |tips: &[ObjectId]| -> Result<BTreeSet<_>, Gap> {
            let roots = self.rev_list(&["--max-parents=0"], revisions(&[], tips), &[])?;
            Ok(roots
                .into_iter()
                .map(|root| root.id)
                .filter(|id| boundary.contains(id))
                .collect())
        };
        let (inside, cuts_of_bases): (HashSet<_>, _) = (
            commits.iter().map(|commit| commit.id).collect(),
            cuts(bases)?,
        );
        for oldest in commits
            .iter()
            .filter(|commit| !commit.parents.iter().any(|parent| inside.contains(parent)))
        {
            if boundary.contains(&oldest.id) || !cuts_of_bases.is_subset(&cuts(&[oldest.id])?) {
                return Err(Gap::Shallow);
            }
        }
        Ok(commits)
    }

    /// The commits that change `paths`, and are reachable from `tip` but not from `base`, newest first. As in
    /// `git cherry`, a commit is left out if `base` has the same patch under another id.
    pub fn changes(
        &self,
        base: ObjectId,
        tip: ObjectId,
        paths: &[String],
        ancestry: Ancestry,
    ) -> Result<Vec<RangeCommit>, Gap> {
        let mut commits = self.range(&[base], &[tip])?;
        if commits.is_empty() {
            return Ok(commits);
        }
        if !paths.is_empty() || ancestry == Ancestry::FirstParent {
            let wanted = self.touching(&[base], &[tip], paths, ancestry)?;
            commits.retain(|commit| wanted.contains(&commit.id));
        }
        let twins = HashSet::from_iter(self.twins(base, tip, &[])?);
        commits.retain(|commit| !twins.contains(&commit.id));
        Ok(commits)
    }

    /// The ids of the commits of a range that change `paths`.
    pub fn touching(
        &self,
        bases: &[ObjectId],
        tips: &[ObjectId],
        paths: &[String],
        ancestry: Ancestry,
    ) -> Result<HashSet<ObjectId>, Gap> {
        let option = if ancestry == Ancestry::FirstParent {
            &["--first-parent"][..]
        } else {
            &[]
        };
        let commits = self.rev_list(option, revisions(bases, tips), paths)?;
        Ok(commits.into_iter().map(|commit| commit.id).collect())
    }

    /// The commits on either side of `one...other` whose patch is also on the opposite side. Commits that are reachable
    /// from `known` are left out.
    fn twins(
        &self,
        one: ObjectId,
        other: ObjectId,
        known: &[ObjectId],
    ) -> Result<Vec<ObjectId>, Gap> {
        if self.range(&[other], &[one])?.is_empty() {
            return Ok(Vec::new());
        }
        let revisions = format!("{one}...{other}\n{}", revisions(known, &[]));
        let (mut objects, mut twins) = (self.objects(), Vec::new());
        for commit in self.rev_list(&["--cherry-mark", "--no-merges"], revisions, &[])? {
            // Git treats all empty commits as having the same patch, but they are not copies of each other.
            let parent = commit.parents.first().filter(|_| commit.has_twin);
            if let Some(parent) = parent
                && objects.commit(*parent)?.tree != objects.commit(commit.id)?.tree
            {
                twins.push(commit.id);
            }
        }
        Ok(twins)
    }

    /// Whether the history of `tip` has the change that `commit` made.
    pub fn presence(&self, commit: ObjectId, tip: ObjectId) -> Result<Presence, Gap> {
        let carriers = match self.range(&[tip], &[commit])?.first() {
            None => vec![commit],
            Some(itself) => Vec::from_iter(
                self.twins(tip, commit, &itself.parents)?
                    .into_iter()
                    .filter(|id| *id != commit),
            ),
        };
        if carriers.is_empty() {
            return Ok(Presence {
                carriers,
                is_reverted: false,
            });
        }

        // Reverts are visited newest first, so that a revert that was itself reverted is known in time to skip it.
        let (mut objects, mut reverted) = (self.objects(), HashSet::default());
        self.range(&[commit], &[tip])?;
        for revert in self.rev_list(
            &["--topo-order", "--fixed-strings", "--grep", REVERTS],
            revisions(&[commit], &[tip]),
            &[],
        )? {
            if !reverted.contains(&revert.id) {
                let message = objects.message(revert.id)?;
                let named = message
                    .split(REVERTS)
                    .skip(1)
                    .filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next());
                for undone in named.filter_map(|id| self.recorded(id).ok()) {
                    reverted.insert(undone);
                    // Reverting a merge also reverts every commit that the merge brought in.
                    if let [first, _, ..] = objects.commit(undone)?.parents[..] {
                        reverted.extend(
                            self.range(&[first], &[undone])?
                                .iter()
                                .map(|commit| commit.id),
                        );
                    }
                }
            }
        }
        Ok(Presence {
            is_reverted: carriers.iter().all(|id| reverted.contains(id)),
            carriers,
        })
    }

    /// Whether two commits differ in `paths` or, if `paths` is empty, in any file.
    pub fn differ(&self, one: ObjectId, other: ObjectId, paths: &[String]) -> Result<bool, Gap> {
        let mut objects = self.objects();
        let trees = [objects.commit(one)?.tree, objects.commit(other)?.tree];
        if paths.is_empty() || trees[0] == trees[1] {
            return Ok(trees[0] != trees[1]);
        }
        // Literal paths are compared without starting git, since a monorepo needs this for each channel on each push.
        let plain = paths.iter().map(|path| {
            tree_path(path)
                .filter(|_| !path.starts_with(':') && !path.contains(['*', '?', '[', '\\']))
        });
        if let Some(plain) = plain.collect::<Option<Vec<_>>>() {
            let mut is_found = false;
            for path in &plain {
                let entry = objects.entry(trees[0], path.as_str().into())?;
                if entry != objects.entry(trees[1], path.as_str().into())? {
                    return Ok(true);
                }
                is_found |= entry.is_some();
            }
            if is_found {
                return Ok(false);
            }
        }
        let lists_any = |from: ObjectId, to: ObjectId| {
            let arguments = [
                "diff-tree",
                "-r",
                "--name-only",
                &from.to_string(),
                &to.to_string(),
                "--",
            ]
            .map(String::from);
            Ok::<_, Gap>(
                !self
                    .git
                    .command(&[&arguments[..], &from_root(paths)].concat())
                    .output()?
                    .is_empty(),
            )
        };
        match lists_any(one, other)? {
            false if !lists_any(ObjectId::empty_tree(one.kind()), other)? => Err(Gap::Failed(
                format!("`paths` match no file: {}", paths.join(", ")),
            )),
            differ => Ok(differ),
        }
    }

    /// `commit`, and those of its descendants that are reachable from `tips`.
    pub fn descendants(
        &self,
        commit: ObjectId,
        tips: &[ObjectId],
    ) -> Result<HashSet<ObjectId>, Gap> {
        let found = self.rev_list(&["--ancestry-path"], revisions(&[commit], tips), &[])?;
        Ok(found
            .into_iter()
            .map(|found| found.id)
            .chain([commit])
            .collect())
    }

    fn rev_list(
        &self,
        options: &[&str],
        revisions: String,
        paths: &[String],
    ) -> Result<Vec<RangeCommit>, Gap> {
        let paths = from_root(paths);
        let mut arguments = [
            &["rev-list", "--format=%m %H %ct %at %P"],
            options,
            &["--stdin", "--"],
        ]
        .concat();
        arguments.extend(paths.iter().map(String::as_str));
        // Git fails on a commit that was fetched from beyond the shallow boundary without its parents.
        let listing = self
            .git
            .command(&arguments)
            .input(revisions.as_bytes())
            .output();
        let listing = listing.map_err(|error| {
            if self.is_shallow() {
                Gap::Shallow
            } else {
                error.into()
            }
        })?;
        let read = |line: &str| {
            let mut words = line.split(' ');
            let (mark, id) = (
                words.next().filter(|word| *word != "commit")?,
                words.next()?.parse().ok()?,
            );
            let mut time = || Some(Instant::from_unix(words.next()?.parse().unwrap_or(0)));
            let (time, authored) = (time()?, time()?);
            Some(RangeCommit {
                id,
                time,
                authored,
                has_twin: mark == "=",
                parents: words.filter_map(|parent| parent.parse().ok()).collect(),
            })
        };
        Ok(String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(read)
            .collect())
    }
}

/// A range as `git rev-list --stdin` reads it.
fn revisions(bases: &[ObjectId], tips: &[ObjectId]) -> String {
    let tips = tips.iter().map(|tip| format!("{tip}\n"));
    tips.chain(bases.iter().map(|base| format!("^{base}\n")))
        .collect()
}

/// The pathspecs, anchored at the root of the repository wherever git is started.
fn from_root(paths: &[String]) -> Vec<String> {
    let anchor = |path: &String| match (path.strip_prefix(":("), path.strip_prefix(':')) {
        (Some(rest), _) => format!(":(top,{rest}"),
        (_, Some(rest)) => format!(":/{rest}"),
        _ if path == "." => ":/".into(),
        _ => format!(":(top){}", path.trim_start_matches("./")),
    };
    paths.iter().map(anchor).collect()
}
