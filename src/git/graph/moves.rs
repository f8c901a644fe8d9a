//! Following a file that has been moved, as a merge would. Otherwise a move would pass for the file's deletion.

use foldhash::HashMap;
use gix::bstr::{BString, ByteSlice};

use super::files::FileDiff;
use super::{Gap, Graph};
use crate::git::{ObjectId, Paths, TreeEntry};

/// The most new files whose contents are compared with a file that has gone.
const MOST_COMPARED: usize = 200;

/// What some commits change in some `paths`.
pub(super) struct Change<'a> {
    /// The commit that has the old sides of `files`.
    pub base: Option<ObjectId>,
    pub files: Vec<FileDiff>,
    pub paths: &'a Paths,
    /// Where each file was last found to have gone. The next commit mostly has it there too.
    homes: HashMap<BString, BString>,
}

impl<'a> Change<'a> {
    pub fn new(base: Option<ObjectId>, files: Vec<FileDiff>, paths: &'a Paths) -> Self {
        Self {
            base,
            files,
            paths,
            homes: HashMap::default(),
        }
    }
}

impl Graph {
    /// Whether `commit` has `change`: making it there would neither conflict nor alter anything.
    pub(super) fn has_change(
        &mut self,
        commit: ObjectId,
        change: &mut Change<'_>,
    ) -> Result<bool, Gap> {
        for index in 0..change.files.len() {
            let present = match self.file_at(commit, &change.files[index].path)? {
                Some(present) => Some(present),
                None => self.moved_file(commit, change, index)?,
            };
            if !self.merges_to(&change.files[index], present, present)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn file_at(&mut self, commit: ObjectId, path: &BString) -> Result<Option<TreeEntry>, Gap> {
        let tree = self.commit(commit)?.tree;
        Ok(self
            .objects
            .entry(tree, path.as_bstr())?
            .filter(|it| !it.mode.is_tree()))
    }

    /// The file of `commit` that one of the changed files has become: a new one that is at least half the same.
    fn moved_file(
        &mut self,
        commit: ObjectId,
        change: &mut Change<'_>,
        index: usize,
    ) -> Result<Option<TreeEntry>, Gap> {
        let file = &change.files[index];
        let Some(old) = file
            .old
            .filter(|it| it.mode.is_blob() && !it.id.is_empty_blob())
        else {
            return Ok(None);
        };
        if let Some(home) = change.homes.get(&file.path)
            && let Some(present) = self.file_at(commit, home)?
        {
            return Ok(Some(present));
        }
        let mut added = self.diff(change.base, commit, change.paths)?;
        // A file that the change itself adds is accounted for.
        added.retain(|it| it.old.is_none() && !change.files.iter().any(|own| own.path == it.path));
        let added = Vec::from_iter(
            added
                .into_iter()
                .filter_map(|it| Some((it.path, it.new.filter(|new| new.mode.is_blob())?))),
        );

        let versions = Vec::from_iter(
            [old]
                .into_iter()
                .chain(file.new.filter(|it| it.mode.is_blob())),
        );
        let mut found = added
            .iter()
            .find(|(_, new)| versions.iter().any(|it| it.id == new.id));
        if found.is_none() {
            let name = |path: &BString| path.rsplit_str("/").next().map(<[u8]>::to_vec);
            let mut candidates = Vec::from_iter(&added);
            candidates.sort_by_key(|(path, _)| name(path) != name(&file.path));
            let original = self.objects.read(old.id, "blob")?.to_vec();
            for candidate in candidates.into_iter().take(MOST_COMPARED) {
                if is_half_the_same(&original, self.objects.read(candidate.1.id, "blob")?) {
                    found = Some(candidate);
                    break;
                }
            }
        }
        change
            .homes
            .extend(found.map(|(home, _)| (file.path.clone(), home.clone())));
        Ok(found.map(|(_, present)| *present))
    }
}

/// Whether the lines that two files share make up half of the larger.
fn is_half_the_same(one: &[u8], other: &[u8]) -> bool {
    let mut unmatched = HashMap::<&[u8], usize>::default();
    for line in one.lines_with_terminator() {
        *unmatched.entry(line).or_default() += 1;
    }
    let mut shared = 0;
    for line in other.lines_with_terminator() {
        if let Some(left @ 1..) = unmatched.get_mut(line) {
            *left -= 1;
            shared += line.len();
        }
    }
    2 * shared >= one.len().max(other.len())
}
