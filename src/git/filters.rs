//! Files that git stores through a filter, such as git-crypt or LFS, and so in a different form from the worktree's.

use std::path::PathBuf;

use foldhash::HashMap;

use super::ObjectId;
use super::program::Git;
use crate::error::Result;

/// Tracks which paths have a filter, and asks git to apply the filters.
pub(super) struct Filters {
    git: Git,
    /// The worktree's root, which is empty in a bare repository.
    root: PathBuf,
    known: HashMap<String, bool>,
}

impl Filters {
    /// The filters of a repository. `None` if git's config defines no filter, so that such a repository never pays for
    /// starting git.
    pub fn of(gix: &gix::Repository, git: &Git) -> Option<Self> {
        gix.config_snapshot().sections_by_name("filter")?.next()?;
        let root = gix.workdir().and_then(|root| root.canonicalize().ok());
        Some(Self {
            git: git.clone(),
            root: root.unwrap_or_default(),
            known: HashMap::default(),
        })
    }

    /// Looks up which of `paths` have a filter, with one git call for all the paths that are not yet known.
    pub fn learn(&mut self, paths: impl Iterator<Item = String>) {
        let new: Vec<_> = paths
            .filter(|path| !self.known.contains_key(path))
            .collect();
        if new.is_empty() {
            return;
        }
        let input: String = new
            .iter()
            .map(|path| format!("{}\0", self.root.join(path).display()))
            .collect();
        // If git fails, the paths count as unfiltered, and a file that needs its filter is later reported unreadable.
        let answer = self
            .git
            .command(&["check-attr", "-z", "--stdin", "filter"])
            .input(input.as_bytes())
            .output()
            .unwrap_or_default();
        let mut values = answer.split(|byte| *byte == 0).skip(2).step_by(3);
        for path in new {
            let has_one = values
                .next()
                .is_some_and(|value| value != b"unspecified" && value != b"unset");
            self.known.insert(path, has_one);
        }
    }

    /// Whether any path that has been looked up has a filter.
    pub fn has_found_one(&self) -> bool {
        self.known.values().any(|has_one| *has_one)
    }

    /// The blob as a checkout would write it at `path`; `None` if that path has no filter.
    pub fn apply(&mut self, blob: ObjectId, path: &str) -> Result<Option<Vec<u8>>> {
        self.learn([path.to_owned()].into_iter());
        let arguments = [
            "cat-file",
            "--filters",
            &format!("--path={path}"),
            &blob.to_string(),
        ];
        let filtered = self.known[path]
            .then(|| self.git.command(&arguments).output())
            .transpose();
        filtered.map_err(|error| error.within(format!("cannot read {path} through its filter")))
    }
}

/// The error message for content that git-crypt or LFS should have decoded; `None` for any other content.
pub fn unfiltered(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"\0GITCRYPT") {
        Some("it is encrypted; run `git-crypt unlock` in this clone")
    } else if bytes.starts_with(b"version https://git-lfs.github.com/spec/") {
        Some("it is only a Git LFS pointer; run `git lfs install` and `git lfs pull` in this clone")
    } else {
        None
    }
}
