//! The commits that some commits have and others lack. An answer that a missing commit could change
//! is not given.

use super::objects::looks_like_id;
use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{ObjectId, Repo};
use crate::error::Result;
use crate::sys::text::join;
use crate::time::Instant;

/// One commit of a range.
#[derive(Debug, Clone)]
pub struct RangeCommit {
    pub id: ObjectId,
    pub parents: Vec<ObjectId>,
    /// The committer's time.
    pub time: Instant,
}

/// Why a question about commits has no answer here.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    Shallow,
    /// This clone does not have the commit.
    Lacks(String),
}

/// What to tell someone who wants the answer.
impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shallow => f.write_str(super::UNSHALLOW),
            Self::Lacks(commit) => write!(
                f,
                "this clone lacks a deployed commit: run `git fetch origin {}`",
                crate::sys::text::shell_word(commit)
            ),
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
            if self.shallow_boundary().is_empty() {
                Gap::Lacks(commit.into())
            } else {
                Gap::Shallow
            }
        })
    }

    /// The commits that `tips` have and `bases` lack, newest first and before their parents.
    pub fn range(
        &self,
        bases: &[ObjectId],
        tips: &[ObjectId],
    ) -> Result<Result<Vec<RangeCommit>, Gap>> {
        if tips.iter().all(|tip| bases.contains(tip)) {
            return Ok(Ok(Vec::new()));
        }
        let commits = self.rev_list(&["--date-order"], bases, tips)?;
        let boundary: BTreeSet<_> = self.shallow_boundary().into_iter().collect();
        if boundary.is_empty() {
            return Ok(Ok(commits));
        }
        // Beyond the boundary either side may have more. Only a commit that descends from every place
        // where the bases are cut off is known not to lie behind them.
        let cuts = |tips: &[ObjectId]| -> Result<BTreeSet<_>> {
            Ok(self
                .rev_list(&["--max-parents=0"], &[], tips)?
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
                return Ok(Err(Gap::Shallow));
            }
        }
        Ok(Ok(commits))
    }

    /// `commit`, and those of its descendants that `tips` have.
    pub fn descendants(&self, commit: ObjectId, tips: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        Ok(self
            .rev_list(&["--ancestry-path"], &[commit], tips)?
            .into_iter()
            .map(|found| found.id)
            .chain([commit])
            .collect())
    }

    fn rev_list(
        &self,
        options: &[&str],
        bases: &[ObjectId],
        tips: &[ObjectId],
    ) -> Result<Vec<RangeCommit>> {
        let revisions = tips
            .iter()
            .map(|tip| format!("{tip}\n"))
            .chain(bases.iter().map(|base| format!("^{base}\n")));
        let arguments = [
            &["rev-list", "--timestamp", "--parents"],
            options,
            &["--stdin"],
        ]
        .concat();
        let listing = self
            .git
            .exchange(&arguments, join(revisions, "").as_bytes())?;
        let read = |line: &str| {
            let mut words = line.split(' ');
            let (time, id) = (
                Instant::from_unix(words.next()?.parse().ok()?),
                words.next()?.parse().ok()?,
            );
            Some(RangeCommit {
                id,
                time,
                parents: words.filter_map(|parent| parent.parse().ok()).collect(),
            })
        };
        Ok(String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(read)
            .collect())
    }
}
