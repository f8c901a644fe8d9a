//! For any package manager: what its files were at this worktree's last good restore.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::config::Deps;
use crate::error::{Context, Error, Result};
use crate::sys::digest::{self, sha256_hex};
use crate::sys::{disk, limit};

/// A digest for each file, by its name, and then one of the restore command.
pub type Digests = Vec<(String, String)>;

/// The record of the last good restore of one set of files.
pub struct Stamp<'a> {
    deps: &'a Deps,
    dir: &'a Path,
    path: PathBuf,
}

impl<'a> Stamp<'a> {
    /// `dir` holds the files, and `git_dir` is their worktree's own.
    pub fn new(deps: &'a Deps, dir: &'a Path, git_dir: &Path) -> Self {
        let key = digest::short(&format!("{}\0{}", dir.display(), deps.files.join("\0")));
        let path = git_dir.join(format!("kittyclaw-restored-{key}"));
        Self { deps, dir, path }
    }

    /// The files as they are now. One that is missing is an error, since a mistyped name never changes.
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

    /// Forgets the last restore. One that then breaks off leaves an install that matches no files.
    pub fn clear(&self) -> Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context(|| format!("cannot remove {}", self.path.display())),
        }
    }

    /// Records a good restore.
    pub fn save(&self, digests: &Digests) -> Result<()> {
        let bytes = serde_json::to_vec(digests).context(|| "cannot encode the digests")?;
        disk::replace(&self.path, &bytes, None)
    }
}
