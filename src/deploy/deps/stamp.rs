//! Detecting stale dependencies for any package manager, by comparing its files with their digests at this worktree's
//! last successful restore.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::config::Deps;
use crate::error::{Context, Error, Result};
use crate::sys::digest::{self, sha256_hex};
use crate::sys::{disk, limit};

/// The name and digest of each file, followed by the digest of the restore command.
pub type Digests = Vec<(String, String)>;

/// The record of the last successful restore of one set of files.
pub struct Stamp<'a> {
    deps: &'a Deps,
    dir: &'a Path,
    path: PathBuf,
}

impl<'a> Stamp<'a> {
    /// The stamp for the files in `dir`. `git_dir` is the own git directory of the worktree that holds them.
    pub fn new(deps: &'a Deps, dir: &'a Path, git_dir: &Path) -> Self {
        let key = digest::short(&format!("{}\0{}", dir.display(), deps.files.join("\0")));
        let path = git_dir.join(format!("kittyclaw-restored-{key}"));
        Self { deps, dir, path }
    }

    /// The current digests. A missing file is an error, since a mistyped name would otherwise never show a change.
    pub fn digests(&self) -> Result<Digests> {
        let of_file = |name: &String| {
            let path = self.dir.join(name);
            let bytes = limit::PACKAGE_FILE
                .read(&path)?
                .ok_or_else(|| Error::new(format!("{} does not exist", path.display())))?;
            Ok((name.clone(), sha256_hex(&bytes)))
        };
        let command = (
            "`restore`".into(),
            sha256_hex(self.deps.restore.join("\0").as_bytes()),
        );
        self.deps
            .files
            .iter()
            .map(of_file)
            .chain([Ok(command)])
            .collect()
    }

    /// Why a restore is needed, if it is.
    pub fn staleness(&self, now: &Digests) -> Option<String> {
        let saved = fs::read(&self.path)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Digests>(&bytes).ok());
        let Some(saved) = saved else {
            return Some("this worktree has had no good restore".into());
        };
        let (changed, _) = now.iter().find(|digest| !saved.contains(digest))?;
        Some(format!("{changed} has changed since the last restore"))
    }

    /// Forgets the last restore. If the next restore is interrupted, the partial install then counts as stale.
    pub fn clear(&self) -> Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context(|| format!("cannot remove {}", self.path.display())),
        }
    }

    /// Records a successful restore.
    pub fn save(&self, digests: &Digests) -> Result<()> {
        let bytes = serde_json::to_vec(digests).context(|| "cannot encode the digests")?;
        disk::replace(&self.path, &bytes, None)
    }
}
