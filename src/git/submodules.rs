//! The part of a checkout that `git switch` leaves undone: submodules.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Gap, Graph, ObjectId, Paths, Repo};
use crate::error::{Context, Result};
use crate::sys::disk;

impl Repo {
    /// Notes that the worktree is about to move. Until [`Self::finish_checkout`], its files cannot be trusted to be HEAD's.
    pub fn begin_checkout(&self) -> Result<()> {
        disk::keep(&self.checkout_note(), b"", self.sharing())
            .context(|| "cannot note that the worktree is moving")
    }

    pub fn finish_checkout(&self) {
        let _ = fs::remove_file(self.checkout_note());
    }

    /// Whether an earlier move failed halfway.
    pub fn has_unfinished_checkout(&self) -> bool {
        self.checkout_note().exists()
    }

    /// The submodules of HEAD that `commit` lacks.
    pub fn submodules_lacking_in(
        &self,
        commit: ObjectId,
        graph: &mut Graph,
    ) -> Result<Vec<String>, Gap> {
        let mut diffs = graph.diff(self.head()?, commit, Paths::ALL)?;
        diffs.retain(|it| {
            it.old.is_some_and(|old| old.mode.is_commit())
                && !it.new.is_some_and(|new| new.mode.is_commit())
        });
        Ok(diffs.iter().map(|it| it.path.to_string()).collect())
    }

    /// Moves a submodule's files out of the worktree. Git would leave them there, and they would be deployed.
    pub fn set_submodule_aside(&self, path: &str) -> Result<()> {
        let folder = self.require_worktree()?.join(path);
        if is_vacant(&folder) {
            return Ok(());
        }
        let place = self
            .aside_folder()
            .join(utf8_percent_encode(path, NON_ALPHANUMERIC).to_string());
        let set_aside = || {
            fs::create_dir_all(self.aside_folder())?;
            // A copy from an earlier time may hold someone's files, so it is kept too.
            if place.exists() {
                let mut spares = (1..).map(|number| place.with_extension(number.to_string()));
                fs::rename(
                    &place,
                    spares
                        .find(|spare| !spare.exists())
                        .expect("some number is free"),
                )?;
            }
            fs::rename(&folder, &place)?;
            fs::create_dir(&folder)
        };
        set_aside().context(|| format!("cannot set the submodule {path} aside"))
    }

    /// Brings the submodules that this clone uses to the commits that HEAD names. Others are not initialised, since
    /// the clone may have no right to read them.
    pub fn update_submodules(&self) -> Result<()> {
        self.bring_back_submodules()?;
        if self.require_worktree()?.join(".gitmodules").exists() {
            self.check_out_submodules(&[])?;
        }
        Ok(())
    }

    /// Returns to the worktree each submodule that was set aside and that HEAD has again. Other submodules are left as
    /// they are, since someone may be at work in them.
    pub fn bring_back_submodules(&self) -> Result<()> {
        for (place, path) in self.returning_submodules() {
            fs::rename(place, self.require_worktree()?.join(&path))
                .context(|| format!("cannot bring the submodule {path} back"))?;
            if let Err(error) = self.check_out_submodules(&[&format!(":(literal){path}")]) {
                // Files of the wrong commit must not be deployed, and the next run will find them here again.
                self.set_submodule_aside(&path)?;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Checks out the submodules that `pathspecs` name, or all of them if there is none.
    fn check_out_submodules(&self, pathspecs: &[&str]) -> Result<()> {
        let update = [
            "submodule",
            "--quiet",
            "update",
            "--checkout",
            "--recursive",
            "--",
        ];
        self.in_worktree(&[&update, pathspecs].concat())?.output()?;
        Ok(())
    }

    /// Where each submodule is kept that HEAD has again, and its path in the worktree, where there is nothing yet.
    fn returning_submodules(&self) -> Vec<(PathBuf, String)> {
        let returning = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let path = percent_decode_str(name.to_str()?).decode_utf8().ok()?;
            let folder = self.worktree()?.join(&*path);
            let in_head = self.objects().entry_at(self.head().ok()??, &path).ok()??;
            (in_head.mode.is_commit() && is_vacant(&folder))
                .then(|| (entry.path(), path.into_owned()))
        };
        fs::read_dir(self.aside_folder())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(returning)
            .collect()
    }

    fn aside_folder(&self) -> PathBuf {
        self.own_git_dir().join("kittyclaw-submodules")
    }

    fn checkout_note(&self) -> PathBuf {
        self.own_git_dir().join("kittyclaw-moving")
    }
}

fn is_vacant(folder: &Path) -> bool {
    fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none())
}
