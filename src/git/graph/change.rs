//! Whether a commit has a change. A file that has been moved is followed, as a merge would follow it, since the move
//! would otherwise pass for the file's deletion.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use gix::bstr::{BString, ByteSlice};
use gix::diff::blob::{Algorithm, Diff, Hunk, InternedInput};

use super::files::{FileDiff, merge_text};
use super::{Gap, Graph};
use crate::git::{ObjectId, Paths, TreeEntry};

/// The most files, or lines, that are compared with one that has gone.
const MOST_COMPARED: usize = 200;
/// A new file of fewer lines is not looked for under another name, since an unrelated file may well say the same.
const FEWEST_LINES_TO_FOLLOW: usize = 5;

/// What some commits change.
pub(super) struct Change<'a> {
    /// The commit that has the old sides of `files`.
    base: Option<ObjectId>,
    pub files: Vec<FileDiff>,
    places: Places<'a>,
    /// Where each file was last found to have gone. The next commit mostly has it there too.
    homes: HashMap<BString, BString>,
}

/// Where to look for a file that has been moved.
#[derive(Clone, Copy)]
pub(super) enum Places<'a> {
    Within(&'a Paths),
    Among(&'a HashSet<BString>),
}

/// Where to look for a file that a change adds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewFiles {
    InPlace,
    /// Also under other names. An unrelated file that says the same then passes for it, so this may only ever keep a
    /// commit out, and never call a change live.
    Anywhere,
}

struct File {
    path: BString,
    entry: TreeEntry,
}

impl<'a> Change<'a> {
    pub fn new(base: Option<ObjectId>, files: Vec<FileDiff>, places: Places<'a>) -> Self {
        Self {
            base,
            files,
            places,
            homes: HashMap::default(),
        }
    }

    fn deleted_files(&self) -> Vec<File> {
        let deleted = self.files.iter().filter(|it| it.new.is_none());
        Vec::from_iter(deleted.filter_map(|it| File::new(&it.path, it.old)))
    }
}

impl File {
    /// `None` unless there is an ordinary file with something in it. Empty files are all alike.
    fn new(path: &BString, entry: Option<TreeEntry>) -> Option<Self> {
        let entry = entry.filter(|it| it.mode.is_blob() && !it.id.is_empty_blob())?;
        Some(Self {
            path: path.clone(),
            entry,
        })
    }

    fn name(&self) -> Option<&[u8]> {
        self.path.rsplit_str("/").next()
    }
}

impl Graph {
    /// Whether making `change` in `commit` would neither conflict nor alter anything.
    pub(super) fn has_change(
        &mut self,
        commit: ObjectId,
        change: &mut Change<'_>,
    ) -> Result<bool, Gap> {
        for index in 0..change.files.len() {
            let file = change.files[index].clone();
            let mut present = self.file_at(commit, &file.path)?;
            // A merge would add a new file even beside a copy of it, so only a file that was there before is followed.
            if present.is_none() && file.old.is_some() {
                present = self.moved_file(commit, change, &file)?;
            }
            if !self.leaves_alone(change, &file, present)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether `commit` has `change`, perhaps under later work. Unlike [`Self::has_change`], this also finds a new file
    /// that has since been added to, and an edit whose neighbouring lines have changed.
    pub(super) fn has_trace_of(
        &mut self,
        commit: ObjectId,
        change: &mut Change<'_>,
        new_files: NewFiles,
    ) -> Result<bool, Gap> {
        for index in 0..change.files.len() {
            let file = change.files[index].clone();
            let mut present = self.file_at(commit, &file.path)?;
            if present.is_none()
                && (file.old.is_some()
                    || new_files == NewFiles::Anywhere && self.is_distinctive(file.new)?)
            {
                present = self.moved_file(commit, change, &file)?;
            }
            if !self.leaves_alone(change, &file, present)?
                && !self.has_lines_despite_conflict(&file, present)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn file_at(
        &mut self,
        commit: ObjectId,
        path: &BString,
    ) -> Result<Option<TreeEntry>, Gap> {
        let tree = self.commit(commit)?.tree;
        Ok(self
            .objects
            .entry(tree, path.as_bstr())?
            .filter(|it| !it.mode.is_tree()))
    }

    /// Whether one file's part of `change` would leave `present` as it is. Where the change moves a file, the file at
    /// its new path is judged as an edit of the old one.
    fn leaves_alone(
        &mut self,
        change: &Change<'_>,
        file: &FileDiff,
        present: Option<TreeEntry>,
    ) -> Result<bool, Gap> {
        if self.merges_to(file, present, present)? {
            return Ok(true);
        }
        let (None, Some(added), Some(_)) = (file.old, File::new(&file.path, file.new), present)
        else {
            return Ok(false);
        };
        let Some(source) = self.most_like(&added, change.deleted_files())? else {
            return Ok(false);
        };
        let edit = FileDiff {
            old: Some(source.entry),
            ..file.clone()
        };
        self.merges_to(&edit, present, present)
    }

    /// Whether `present` conflicts with the change to `file`, and yet has the lines that it adds and none that it removes.
    fn has_lines_despite_conflict(
        &mut self,
        file: &FileDiff,
        present: Option<TreeEntry>,
    ) -> Result<bool, Gap> {
        let (Some(new), Some(present)) = (self.contents(file.new)?, self.contents(present)?) else {
            return Ok(false);
        };
        let old = self.contents(file.old)?;
        if old
            .as_ref()
            .is_some_and(|old| merge_text(old, &present, &new).is_some())
        {
            return Ok(false);
        }
        let old = old.unwrap_or_default();
        let mut adds_a_line = false;
        for (line, [before, after, now]) in count_lines([&old, &new, &present]) {
            if after > before && now < after || after < before && now > after {
                return Ok(false);
            }
            adds_a_line |= after > before && !line.trim().is_empty();
        }
        Ok(adds_a_line || has_deletions([&old, &new], &present))
    }

    fn is_distinctive(&mut self, entry: Option<TreeEntry>) -> Result<bool, Gap> {
        let text = self.contents(entry)?.unwrap_or_default();
        Ok(text.lines().nth(FEWEST_LINES_TO_FOLLOW - 1).is_some())
    }

    /// The bytes of an ordinary file; `None` for anything else.
    fn contents(&mut self, entry: Option<TreeEntry>) -> Result<Option<Vec<u8>>, Gap> {
        match entry {
            Some(entry) if entry.mode.is_blob() => {
                Ok(Some(self.objects.read(entry.id, "blob")?.to_vec()))
            }
            _ => Ok(None),
        }
    }

    /// The file of `commit` that one of the changed files has become.
    fn moved_file(
        &mut self,
        commit: ObjectId,
        change: &mut Change<'_>,
        file: &FileDiff,
    ) -> Result<Option<TreeEntry>, Gap> {
        let Some(gone) = File::new(&file.path, file.old.or(file.new)) else {
            return Ok(None);
        };
        if let Some(home) = change.homes.get(&gone.path)
            && let Some(present) = self.file_at(commit, home)?
        {
            return Ok(Some(present));
        }
        let mut candidates = self.files_new_since_base(commit, change)?;
        // A file that the change itself adds is accounted for.
        candidates.retain(|it| !change.files.iter().any(|own| own.path == it.path));
        let changed = candidates
            .iter()
            .position(|it| file.new.is_some_and(|new| new.id == it.entry.id));
        let found = match changed {
            Some(index) => Some(candidates.swap_remove(index)),
            None => self.most_like(&gone, candidates)?,
        };
        let Some(found) = found else {
            return Ok(None);
        };
        change.homes.insert(gone.path, found.path);
        Ok(Some(found.entry))
    }

    /// The files in the change's places that `commit` has, and the change's base does not.
    fn files_new_since_base(
        &mut self,
        commit: ObjectId,
        change: &Change<'_>,
    ) -> Result<Vec<File>, Gap> {
        let mut files = Vec::new();
        match change.places {
            Places::Within(paths) => {
                let diffs = self.diff(change.base, commit, paths)?;
                let added = diffs.iter().filter(|it| it.old.is_none());
                files.extend(added.filter_map(|it| File::new(&it.path, it.new)));
            }
            Places::Among(paths) => {
                for path in paths {
                    let in_base = match change.base {
                        Some(base) => self.file_at(base, path)?,
                        None => None,
                    };
                    if in_base.is_none() {
                        files.extend(File::new(path, self.file_at(commit, path)?));
                    }
                }
                files.sort_by(|one, other| one.path.cmp(&other.path));
            }
        }
        Ok(files)
    }

    /// The candidate that has the most of `original`'s lines, if that is at least half. Of equals, the smallest wins.
    fn most_like(
        &mut self,
        original: &File,
        mut candidates: Vec<File>,
    ) -> Result<Option<File>, Gap> {
        if candidates.is_empty() {
            return Ok(None);
        }
        if let Some(index) = candidates
            .iter()
            .position(|it| it.entry.id == original.entry.id)
        {
            return Ok(Some(candidates.swap_remove(index)));
        }
        candidates.sort_by_key(|it| it.name() != original.name());
        let text = self.objects.read(original.entry.id, "blob")?.to_vec();
        let mut alike = Vec::new();
        for candidate in candidates.into_iter().take(MOST_COMPARED) {
            let other = self.objects.read(candidate.entry.id, "blob")?;
            let counts = count_lines([&text, other]).into_iter();
            let shared: usize = counts
                .map(|(line, [one, other])| line.len() * one.min(other))
                .sum();
            if 2 * shared >= text.len() {
                alike.push(((Reverse(shared), other.len()), candidate));
            }
        }
        Ok(alike
            .into_iter()
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, file)| file))
    }
}

/// Whether the lines that go from `old` to `new` have gone from `present` too, and have not just been reworded there.
fn has_deletions([old, new]: [&[u8]; 2], present: &[u8]) -> bool {
    let hunks = |text| {
        let diff = Diff::compute(Algorithm::Histogram, &InternedInput::new(old, text));
        Vec::from_iter(diff.hunks())
    };
    let old_lines = Vec::from_iter(old.lines().map(ByteSlice::to_str_lossy));
    let present_lines = Vec::from_iter(present.lines().map(ByteSlice::to_str_lossy));
    // A new line is a rewording of the old line in its hunk that it is most like.
    let rewords_one_of = |deleted: &Range<u32>, hunk: &Hunk| {
        hunk.after.clone().any(|added| {
            let likeness = |line: &u32| {
                strsim::sorensen_dice(&old_lines[*line as usize], &present_lines[added as usize])
            };
            let others = hunk.before.clone().filter(|line| !deleted.contains(line));
            let best_other = others.map(|line| likeness(&line)).fold(0.0, f64::max);
            deleted.clone().any(|line| likeness(&line) > best_other)
        })
    };
    let of_present = hunks(present);
    hunks(new).iter().all(
        |Hunk {
             before: deleted,
             after,
         }| {
            after.is_empty()
                && of_present.iter().any(|hunk| {
                    hunk.before.contains(&deleted.start)
                        && hunk.before.len() >= hunk.after.len() + deleted.len()
                        && hunk.before.len() <= MOST_COMPARED
                        && !rewords_one_of(deleted, hunk)
                })
        },
    )
}

/// How often each line occurs in each of `texts`.
fn count_lines<const N: usize>(texts: [&[u8]; N]) -> HashMap<&[u8], [usize; N]> {
    let mut counts = HashMap::default();
    for (index, text) in texts.into_iter().enumerate() {
        for line in text.lines_with_terminator() {
            counts.entry(line).or_insert([0; N])[index] += 1;
        }
    }
    counts
}
