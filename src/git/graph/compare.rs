//! The three questions that the release rules ask: `same`, `has` and `carries`. Each looks only at some `paths`.

use foldhash::{HashMap, HashSet};
use gix::bstr::BString;

use super::change::{Change, NewFiles, Places};
use super::{FileDiff, Gap, Graph};
use crate::git::{ObjectId, Paths};

/// Some commits, by the files that each changes. Only those with the same files can have the same patch.
type ByFiles = HashMap<Vec<BString>, Vec<ObjectId>>;

impl Graph {
    /// The files to look at in comparing `commits`. Paths that match none of their files are a mistake, under which all
    /// commits would look alike, so every file is looked at instead.
    pub fn scope<'a>(&mut self, commits: &[ObjectId], paths: &'a Paths) -> Result<&'a Paths, Gap> {
        for commit in commits {
            if paths.is_all() || self.has_file_in(*commit, paths)? {
                return Ok(paths);
            }
        }
        Ok(Paths::ALL)
    }

    /// Whether two commits have the same files.
    pub fn same(&mut self, one: ObjectId, other: ObjectId, paths: &Paths) -> Result<bool, Gap> {
        if one == other {
            return Ok(true);
        }
        let paths = self.scope(&[one, other], paths)?;
        if paths.is_all() {
            return Ok(self.commit(one)?.tree == self.commit(other)?.tree);
        }
        Ok(self.diff(Some(one), other, paths)?.is_empty())
    }

    /// Whether `commit` has everything that `other` and its ancestors bring: by descent, by a squash, or by a copy of
    /// each of their own commits.
    pub fn has(&mut self, commit: ObjectId, other: ObjectId, paths: &Paths) -> Result<bool, Gap> {
        let lacked = self.range(&[commit], &[other])?;
        if lacked.is_empty() {
            return Ok(true);
        }
        // If `other` has no file in `paths`, it was deployed before they were moved or renamed.
        let paths = self.scope(&[other], paths)?;
        let since_fork = self.range(&[other], &[commit])?;
        if self.squash(commit, &since_fork, &lacked, paths)?.is_some() {
            return Ok(true);
        }
        let candidates = self.by_files(&since_fork, paths)?;
        for id in lacked {
            if self.touches(id, paths)? && self.copies(id, &candidates, paths)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The commits in the history of `commit` that bring the change of `wanted`: that commit itself, its copies, or the
    /// squash of its branch. `commit` carries the change if there is any.
    pub fn carriers(
        &mut self,
        commit: ObjectId,
        wanted: ObjectId,
        paths: &Paths,
    ) -> Result<Vec<ObjectId>, Gap> {
        let lacked = self.range(&[commit], &[wanted])?;
        if lacked.is_empty() {
            return Ok(vec![wanted]);
        }
        let paths = self.scope(&[wanted], paths)?;
        let since_fork = self.range(&[wanted], &[commit])?;
        let candidates = self.by_files(&since_fork, paths)?;
        let mut carriers = self.copies(wanted, &candidates, paths)?;
        if carriers.is_empty() {
            carriers.extend(self.squash(commit, &since_fork, &lacked, paths)?);
        }
        if carriers.is_empty()
            && (self.has_reworked_copy(
                commit,
                wanted,
                &files_of(&candidates),
                paths,
                NewFiles::InPlace,
            )? || self.has(commit, wanted, paths)?)
        {
            carriers.push(commit);
        }
        Ok(carriers)
    }

    /// The commits to `paths` in the history of `tip` whose changes `commit` does not carry, newest first.
    pub fn lacking(
        &mut self,
        commit: ObjectId,
        tip: ObjectId,
        paths: &Paths,
    ) -> Result<Vec<ObjectId>, Gap> {
        self.lacking_with(commit, tip, paths, NewFiles::InPlace)
    }

    /// As [`Self::lacking`], with a choice of where to look for the files that those commits add.
    pub fn lacking_with(
        &mut self,
        commit: ObjectId,
        tip: ObjectId,
        paths: &Paths,
        new_files: NewFiles,
    ) -> Result<Vec<ObjectId>, Gap> {
        let range = self.range(&[commit], &[tip])?;
        if range.is_empty() {
            return Ok(range);
        }
        let paths = self.scope(&[tip, commit], paths)?;
        let since_fork = self.range(&[tip], &[commit])?;
        if !since_fork.is_empty() && self.squash(commit, &since_fork, &range, paths)?.is_some() {
            return Ok(Vec::new());
        }
        let candidates = self.by_files(&since_fork, paths)?;
        let changed_there = files_of(&candidates);
        let mut squashed = HashSet::default();
        let mut lacking = Vec::new();
        for id in range {
            if squashed.contains(&id) {
                continue;
            }
            // A commit can have been copied or squashed only if the other side has changed the same files.
            if !changed_there.is_empty() && self.is_within(id, &changed_there, paths)? {
                if !self.copies(id, &candidates, paths)?.is_empty() {
                    continue;
                }
                let branch = self.range(&[commit], &[id])?;
                if self.squash(commit, &since_fork, &branch, paths)?.is_some() {
                    squashed.extend(branch);
                    continue;
                }
            }
            if (paths.is_all() || self.touches(id, paths)?)
                && !self.has_reworked_copy(commit, id, &changed_there, paths, new_files)?
            {
                lacking.push(id);
            }
        }
        Ok(lacking)
    }

    /// Whether `commit` would stay as it is if `taken` were reverted in it. They are the commits that lead from
    /// `restored` to `bad`. A conflict means no.
    pub fn is_undone_in(
        &mut self,
        commit: ObjectId,
        taken: &[ObjectId],
        [restored, bad]: [ObjectId; 2],
        paths: &Paths,
    ) -> Result<bool, Gap> {
        let paths = self.scope(&[bad, restored], paths)?;
        let files = files_of(&self.by_files(taken, paths)?);
        let mut revert = self.diff(Some(bad), restored, paths)?;
        // A restored commit that has work of its own, such as a hotfix, differs in files that are no part of a revert.
        if !self.is_ancestor(restored, bad)? {
            revert.retain(|file| files.contains(&file.path));
        }
        self.has_change(
            commit,
            &mut Change::new(Some(bad), revert, Places::Within(paths)),
        )
    }

    /// The oldest commit on the first-parent line of `commit` into which a merge of `branch` would change nothing.
    /// `since_fork` and `branch` are the two sides' own commits, newest first. A later commit may have edited the same
    /// lines, which is why the tip alone is not enough.
    fn squash(
        &mut self,
        commit: ObjectId,
        since_fork: &[ObjectId],
        branch: &[ObjectId],
        paths: &Paths,
    ) -> Result<Option<ObjectId>, Gap> {
        let fork = self.fork_point(branch)?;
        let mut brought = Change::new(
            fork,
            self.diff(fork, branch[0], paths)?,
            Places::Within(paths),
        );
        if brought.files.is_empty() {
            return Ok(Some(commit));
        }
        for id in self.first_parents(commit, since_fork)?.into_iter().rev() {
            if self.has_change(id, &mut brought)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Whether the change of `id`, which `revert` took out, has come back as it was, and is still there in `tip`. A
    /// second version that only shares some of its lines is another change.
    pub(super) fn has_come_back(
        &mut self,
        id: ObjectId,
        [revert, tip]: [ObjectId; 2],
        paths: &Paths,
    ) -> Result<bool, Gap> {
        let parent = self.commit(id)?.parents.first().copied();
        let mut change = Change::new(parent, self.patch_in(id, paths)?, Places::Within(paths));
        if self.has_change(tip, &mut change)? {
            return Ok(true);
        }
        if !self.has_trace_of(tip, &mut change, NewFiles::Anywhere)? {
            return Ok(false);
        }
        for later in self.range(&[revert], &[tip])? {
            if let Some(&before) = self.commit(later)?.parents.first()
                && self.has_change(later, &mut change)?
                && !self.has_change(before, &mut change)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `commit` has the change of `id`, a commit of another branch, perhaps under later work. The change can
    /// have reached `commit` only in `changed_there`, the files that its own side has changed since the fork.
    fn has_reworked_copy(
        &mut self,
        commit: ObjectId,
        id: ObjectId,
        changed_there: &HashSet<BString>,
        paths: &Paths,
        new_files: NewFiles,
    ) -> Result<bool, Gap> {
        if changed_there.is_empty() {
            return Ok(false);
        }
        let patch = self.patch_in(id, paths)?;
        if patch.is_empty() {
            return Ok(false);
        }
        for file in patch.iter().filter(|it| !changed_there.contains(&it.path)) {
            let may_be_elsewhere =
                file.new.is_some() && self.file_at(commit, &file.path)?.is_none();
            if !may_be_elsewhere {
                return Ok(false);
            }
        }
        let parent = self.commit(id)?.parents.first().copied();
        self.has_trace_of(
            commit,
            &mut Change::new(parent, patch, Places::Among(changed_there)),
            new_files,
        )
    }

    /// Whether reverting `id` in `commit` would change nothing.
    pub(super) fn has_revert(
        &mut self,
        commit: ObjectId,
        id: ObjectId,
        paths: &Paths,
    ) -> Result<bool, Gap> {
        let reversed = self.patch_in(id, paths)?.into_iter().map(|it| FileDiff {
            old: it.new,
            new: it.old,
            ..it
        });
        self.has_change(
            commit,
            &mut Change::new(Some(id), reversed.collect(), Places::Within(paths)),
        )
    }

    /// Whether a commit changes `paths`, and there only among `files`.
    fn is_within(
        &mut self,
        id: ObjectId,
        files: &HashSet<BString>,
        paths: &Paths,
    ) -> Result<bool, Gap> {
        let patch = self.patch_in(id, paths)?;
        Ok(!patch.is_empty() && patch.iter().all(|file| files.contains(&file.path)))
    }

    fn by_files(&mut self, commits: &[ObjectId], paths: &Paths) -> Result<ByFiles, Gap> {
        let mut all = ByFiles::default();
        for id in commits {
            if self.commit(*id)?.parents.len() < 2 {
                let files = self.patch_in(*id, paths)?.into_iter().map(|file| file.path);
                all.entry(files.collect()).or_default().push(*id);
            }
        }
        // Commits that change nothing are no copies of each other.
        all.remove(&Vec::new());
        Ok(all)
    }

    /// The commits among `candidates` that have the same patch as `id`, as after a cherry-pick or a rebase.
    fn copies(
        &mut self,
        id: ObjectId,
        candidates: &ByFiles,
        paths: &Paths,
    ) -> Result<Vec<ObjectId>, Gap> {
        let patch = self.patch_in(id, paths)?;
        let files = Vec::from_iter(patch.iter().map(|file| file.path.clone()));
        let mut copies = Vec::new();
        'candidates: for candidate in candidates.get(&files).into_iter().flatten() {
            for (own, other) in patch.iter().zip(self.patch_in(*candidate, paths)?) {
                let is_alike = *own == other
                    || self.fingerprint(own)? == self.fingerprint(&other)?
                        && self.merges_to(own, other.old, other.new)?;
                if !is_alike {
                    continue 'candidates;
                }
            }
            copies.push(*candidate);
        }
        Ok(copies)
    }
}

fn files_of(commits: &ByFiles) -> HashSet<BString> {
    commits.keys().flatten().cloned().collect()
}
