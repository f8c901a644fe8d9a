//! The files of commits: which of them differ, and how two changes to one file merge.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use gix::bstr::{BString, ByteSlice};
use gix::merge::blob::{Resolution, builtin_driver};
use gix::objs::TreeRefIter;
use gix::objs::tree::EntryRef;

use super::{Gap, Graph};
use crate::git::{ObjectId, Paths, TreeEntry};

/// How far git looks for a zero byte, to tell whether a file is text.
const SNIFFED: usize = 8000;

/// One file that differs between two commits. A side that lacks the file is `None`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileDiff {
    pub path: BString,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
}

impl Graph {
    /// The files in `paths` that differ between two commits. `None` stands for no files at all.
    pub fn diff(
        &mut self,
        old: Option<ObjectId>,
        new: ObjectId,
        paths: &Paths,
    ) -> Result<Vec<FileDiff>, Gap> {
        let empty = ObjectId::empty_tree(new.kind());
        let old = match old {
            Some(old) => self.commit(old)?.tree,
            None => empty,
        };
        let new = self.commit(new)?.tree;
        let mut diffs = Vec::new();
        self.diff_trees([old, new], b"", paths, usize::MAX, &mut diffs)?;
        Ok(diffs)
    }

    /// Whether a commit has any file in `paths`.
    pub(super) fn has_file_in(&mut self, commit: ObjectId, paths: &Paths) -> Result<bool, Gap> {
        let trees = [
            ObjectId::empty_tree(commit.kind()),
            self.commit(commit)?.tree,
        ];
        let mut found = Vec::new();
        self.diff_trees(trees, b"", paths, 1, &mut found)?;
        Ok(!found.is_empty())
    }

    /// The entries of `paths`, as they were written, that name no file of `commit`.
    pub fn unmatched(&mut self, commit: ObjectId, paths: &Paths) -> Result<Vec<String>, Gap> {
        let mut unmatched = Vec::new();
        for (written, files) in paths.each_entry() {
            if !self.has_file_in(commit, &files)? {
                unmatched.push(written.into());
            }
        }
        Ok(unmatched)
    }

    /// What a commit changes against its first parent, in any file.
    pub(super) fn patch(&mut self, id: ObjectId) -> Result<Arc<[FileDiff]>, Gap> {
        if let Some(known) = self.diffs.get(&id) {
            return Ok(known.clone());
        }
        let parent = self.commit(id)?.parents.first().copied();
        let diffs = Arc::<[_]>::from(self.diff(parent, id, Paths::ALL)?);
        self.diffs.insert(id, diffs.clone());
        Ok(diffs)
    }

    /// The part of a commit's patch that lies in `paths`.
    pub(super) fn patch_in(&mut self, id: ObjectId, paths: &Paths) -> Result<Vec<FileDiff>, Gap> {
        Ok(self
            .patch(id)?
            .iter()
            .filter(|file| paths.contains(&file.path))
            .cloned()
            .collect())
    }

    /// Whether a commit changes a file in `paths` against its first parent.
    pub fn brings_change(&mut self, id: ObjectId, paths: &Paths) -> Result<bool, Gap> {
        Ok(self
            .patch(id)?
            .iter()
            .any(|file| paths.contains(&file.path)))
    }

    /// Whether a commit has a change of its own in `paths`. A merge has one only where it differs from every parent.
    pub fn touches(&mut self, id: ObjectId, paths: &Paths) -> Result<bool, Gap> {
        if !self.brings_change(id, paths)? {
            return Ok(false);
        }
        let parents = &self.commit(id)?.parents;
        if parents.len() < 2 {
            return Ok(true);
        }
        let mut own = self.patch_in(id, paths)?;
        for parent in &parents[1..] {
            let against_it = self.diff(Some(*parent), id, paths)?;
            let changed = foldhash::HashSet::from_iter(against_it.iter().map(|file| &file.path));
            own.retain(|file| changed.contains(&file.path));
        }
        Ok(!own.is_empty())
    }

    /// Whether making the change `file` to a file that is `before` gives exactly `after`. No merge driver is used.
    pub(super) fn merges_to(
        &mut self,
        file: &FileDiff,
        before: Option<TreeEntry>,
        after: Option<TreeEntry>,
    ) -> Result<bool, Gap> {
        if before == file.old || before == file.new {
            return Ok(after == file.new);
        }
        let (Some(base), Some(theirs), Some(ours), Some(after)) =
            (file.old, file.new, before, after)
        else {
            return Ok(false);
        };
        let sides = [base, theirs, ours, after];
        let mode = if theirs.mode == base.mode {
            ours.mode
        } else {
            theirs.mode
        };
        if after.mode != mode || !sides.iter().all(|side| side.mode.is_blob()) {
            return Ok(false);
        }
        if let Some(known) = self.merges.get(&sides) {
            return Ok(*known);
        }
        let mut read = |side: TreeEntry| self.objects.read(side.id, "blob").map(<[u8]>::to_vec);
        let answer = merge_text(&read(base)?, &read(ours)?, &read(theirs)?) == Some(read(after)?);
        self.merges.insert(sides, answer);
        Ok(answer)
    }

    /// A number that is the same for two changes that add and remove the same lines, wherever in the file.
    pub(super) fn fingerprint(&mut self, file: &FileDiff) -> Result<u64, Gap> {
        Ok(self
            .line_sum(file.new)?
            .wrapping_sub(self.line_sum(file.old)?))
    }

    fn line_sum(&mut self, entry: Option<TreeEntry>) -> Result<u64, Gap> {
        let Some(TreeEntry { id, .. }) = entry.filter(|it| it.mode.is_blob()) else {
            return Ok(0);
        };
        if let Some(known) = self.line_sums.get(&id) {
            return Ok(*known);
        }
        let hasher = foldhash::quality::FixedState::default();
        let lines = self.objects.read(id, "blob")?.lines_with_terminator();
        let sum = lines
            .map(|line| hasher.hash_one(line))
            .fold(0, u64::wrapping_add);
        self.line_sums.insert(id, sum);
        Ok(sum)
    }

    /// Adds the files under `folder` that differ between two trees, and stops once there are `most`.
    fn diff_trees(
        &mut self,
        trees: [ObjectId; 2],
        folder: &[u8],
        paths: &Paths,
        most: usize,
        diffs: &mut Vec<FileDiff>,
    ) -> Result<(), Gap> {
        if trees[0] == trees[1] {
            return Ok(());
        }
        let hash = trees[0].kind();
        let old_bytes = self.objects.tree(trees[0])?.to_vec();
        let new_bytes = self.objects.tree(trees[1])?.to_vec();
        let mut olds = TreeRefIter::from_bytes(&old_bytes, hash)
            .map_while(Result::ok)
            .peekable();
        let mut news = TreeRefIter::from_bytes(&new_bytes, hash)
            .map_while(Result::ok)
            .peekable();
        while diffs.len() < most {
            let (old, new) = match (olds.peek(), news.peek()) {
                (None, None) => break,
                (Some(_), None) => (olds.next(), None),
                (None, Some(_)) => (None, news.next()),
                (Some(old), Some(new)) => match old.cmp(new) {
                    Ordering::Less => (olds.next(), None),
                    Ordering::Greater => (None, news.next()),
                    Ordering::Equal => (olds.next(), news.next()),
                },
            };
            if old == new {
                continue;
            }
            let EntryRef { filename, mode, .. } = old.or(new).expect("one side has the entry");
            let mut path = BString::from([folder, filename].concat());
            let [old, new] = [old, new].map(|side| side.map(TreeEntry::from));
            if mode.is_tree() {
                path.push(b'/');
                if paths.reaches_into(&path) {
                    let trees =
                        [old, new].map(|side| side.map_or(ObjectId::empty_tree(hash), |it| it.id));
                    self.diff_trees(trees, &path, paths, most, diffs)?;
                }
            } else if paths.contains(&path) {
                diffs.push(FileDiff { path, old, new });
            }
        }
        Ok(())
    }
}

/// The merge of two versions of a file; `None` if they conflict.
pub(super) fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if base == theirs {
        return Some(ours.into());
    } else if base == ours || ours == theirs {
        return Some(theirs.into());
    } else if [base, ours, theirs]
        .iter()
        .any(|text| text[..text.len().min(SNIFFED)].contains(&0))
    {
        return None;
    }
    let mut merged = Vec::new();
    let resolution = builtin_driver::text(
        &mut merged,
        &mut Default::default(),
        Default::default(),
        ours,
        base,
        theirs,
        Default::default(),
    );
    (resolution == Resolution::Complete).then_some(merged)
}
