//! The part of a checkout that `git switch` leaves undone: submodules.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Gap, Graph, ObjectId, Paths, Repo, TreeEntry};
use crate::error::{Context, Result};
use crate::sys::disk;

/// A submodule that is checked out, and the commit that it is to be brought to.
pub(super) struct MovingSubmodule {
    pub path: String,
    pub repo: Repo,
    pub to: ObjectId,
}

impl MovingSubmodule {
    /// The files in the way of its move, by their paths in the outer worktree. A commit that the submodule has yet to
    /// fetch cannot be looked into, so it has none.
    pub fn in_the_way(&self) -> Vec<String> {
        let files = self
            .repo
            .in_the_way_of(self.to, &mut Graph::new(&self.repo));
        Vec::from_iter(
            files
                .into_iter()
                .flatten()
                .map(|file| format!("{}/{file}", self.path)),
        )
    }

    /// Fetches the commit, as `git submodule update` would. A failure is left for that command to report.
    fn fetch(&self) {
        let to = self.to.to_string();
        for source in [&[][..], &["origin", &to]] {
            if !Graph::new(&self.repo).knows(self.to) {
                let fetch = self
                    .repo
                    .in_worktree(&["fetch", "--quiet", "--no-recurse-submodules"]);
                let _ = fetch.and_then(|fetch| fetch.args(source).output());
            }
        }
    }
}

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
    pub(super) fn submodules_lacking_in(
        &self,
        commit: ObjectId,
        graph: &mut Graph,
    ) -> Result<Vec<String>, Gap> {
        let mut diffs = graph.diff(self.head()?, commit, Paths::ALL)?;
        diffs.retain(|it| gitlink(it.old).is_some() && gitlink(it.new).is_none());
        Ok(diffs.iter().map(|it| it.path.to_string()).collect())
    }

    /// The submodules of which HEAD and `commit` name different commits.
    pub(super) fn submodules_moving_to(
        &self,
        commit: ObjectId,
        graph: &mut Graph,
    ) -> Result<Vec<MovingSubmodule>, Gap> {
        let diffs = graph.diff(self.head()?, commit, Paths::ALL)?;
        let moving = diffs.iter().filter(|it| gitlink(it.old).is_some());
        Ok(Vec::from_iter(moving.filter_map(|it| {
            let path = it.path.to_string();
            Some(MovingSubmodule {
                to: gitlink(it.new)?,
                repo: self.submodule(&path)?,
                path,
            })
        })))
    }

    /// Readies the submodules, at any depth, for a move to `commit`: sets aside those that it lacks, and fails if the
    /// update of another would overwrite someone's file.
    pub fn ready_submodules_for(&self, commit: ObjectId, graph: &mut Graph) -> Result<()> {
        let moving = self.submodules_moving_to(commit, graph);
        let moving = moving.map_err(|gap| gap.to_string())?;
        for submodule in &moving {
            submodule.fetch();
            if let Some(file) = submodule.in_the_way().first() {
                return Err(format!("the untracked file {file} is in the way").into());
            }
        }
        let lacking = self.submodules_lacking_in(commit, graph);
        for path in lacking.map_err(|gap| gap.to_string())? {
            self.set_submodule_aside(&path)?;
        }
        for MovingSubmodule { repo, to, .. } in moving {
            let mut graph = Graph::new(&repo);
            if graph.knows(to) {
                repo.ready_submodules_for(to, &mut graph)?;
            }
        }
        Ok(())
    }

    /// The submodules that are untouched since the last move put them in place, although HEAD now names other commits.
    /// `git switch -` leaves them so after a rollback.
    pub fn stranded_submodules(&self) -> Vec<String> {
        let note = fs::read_to_string(self.placed_note()).unwrap_or_default();
        let (Ok(placed_for), Ok(Some(head))) = (note.parse(), self.head()) else {
            return Vec::new();
        };
        let diffs = Graph::new(self).diff(Some(placed_for), head, Paths::ALL);
        let is_untouched = |path: &str, placed: ObjectId| {
            self.submodule(path).is_some_and(|repo| {
                let status = ["status", "--porcelain", "--untracked-files=no"];
                let edits = || repo.in_worktree(&status)?.output();
                repo.head().ok() == Some(Some(placed)) && edits().is_ok_and(|it| it.is_empty())
            })
        };
        let changed = diffs
            .into_iter()
            .flatten()
            .filter(|it| gitlink(it.new).is_some());
        Vec::from_iter(changed.filter_map(|it| {
            let path = it.path.to_string();
            is_untouched(&path, gitlink(it.old)?).then_some(path)
        }))
    }

    /// Moves a submodule's files out of the worktree. Git would leave them there, and they would be deployed.
    fn set_submodule_aside(&self, path: &str) -> Result<()> {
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
            let head = self.head()?.map(|id| id.to_string()).unwrap_or_default();
            disk::keep(&self.placed_note(), head.as_bytes(), self.sharing())
                .context(|| "cannot note where the submodules are")?;
        }
        Ok(())
    }

    /// Undoes what an earlier move did to the submodules, once someone has moved HEAD on.
    pub fn catch_up_submodules(&self) -> Result<()> {
        self.bring_back_submodules()?;
        for path in self.stranded_submodules() {
            self.check_out_submodules(&[&format!(":(literal){path}")])?;
        }
        if self.parking().is_none() {
            let _ = fs::remove_file(self.placed_note());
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

    /// The file that names the commit for which the submodules were last put in place.
    fn placed_note(&self) -> PathBuf {
        self.own_git_dir().join("kittyclaw-submodules-placed")
    }

    fn checkout_note(&self) -> PathBuf {
        self.own_git_dir().join("kittyclaw-moving")
    }
}

/// The commit of a submodule; `None` for any other entry.
fn gitlink(entry: Option<TreeEntry>) -> Option<ObjectId> {
    entry.filter(|it| it.mode.is_commit()).map(|it| it.id)
}

fn is_vacant(folder: &Path) -> bool {
    fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none())
}
