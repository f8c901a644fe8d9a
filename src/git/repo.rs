//! Finding the repository, its worktrees and its revisions.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use gix::config::Source;

use super::program::Git;
use super::{ObjectId, Objects};
use crate::error::{Context, Error, Result};
use crate::sys;
use crate::sys::sharing::{SharedMode, Sharing};

/// A git repository, as seen from one folder in it.
#[derive(Clone)]
pub struct Repo {
    pub(super) gix: gix::Repository,
    pub(super) git: Git,
    common_dir: PathBuf,
    worktree: Option<PathBuf>,
}

impl Repo {
    /// The repository that git would use in the folder `here`.
    pub fn open(here: &Path) -> Result<Self> {
        let git = Git::at(here);
        // The options must not be isolated from the environment: a hook under `commit -a` needs GIT_INDEX_FILE.
        let options = gix::open::Options::default().bail_if_untrusted(true);
        // A `post-receive` hook runs inside `.git` with `GIT_DIR=.`. From that path, gix cannot tell that the git
        // directory is inside a worktree.
        let is_in_git_dir = sys::env("GIT_DIR").is_some_and(|dir| dir == ".")
            && sys::env("GIT_WORK_TREE").is_none();
        let gix = if is_in_git_dir {
            options.open(here)
        } else {
            // Git ignores ceilings that do not lie above the folder.
            let upwards = gix::discover::upwards::Options {
                match_ceiling_dir_or_error: false,
                ..Default::default()
            };
            gix::discover_with_environment_overrides_opts(here, upwards, options)
        };
        let gix = gix.map_err(|cause| unusable(&git, &cause))?;
        // gix ignores GIT_COMMON_DIR, and leaves `worktrees/x/../..` unresolved in the path that it returns.
        let common_dir =
            sys::env("GIT_COMMON_DIR").map_or_else(|| gix.common_dir().to_owned(), PathBuf::from);
        let common_dir = fs::canonicalize(&common_dir)
            .context(|| format!("cannot open {}", common_dir.display()))?;
        let worktree = gix.workdir().and_then(|dir| fs::canonicalize(dir).ok());
        Ok(Self {
            gix,
            git,
            common_dir,
            worktree,
        })
    }

    /// The submodule at `path` in this worktree, if it is checked out. The environment's variables are about the outer
    /// repository, so they are ignored.
    pub(super) fn submodule(&self, path: &str) -> Option<Self> {
        let folder = self.worktree()?.join(path);
        let gix = gix::open_opts(&folder, gix::open::Options::isolated()).ok()?;
        Some(Self {
            common_dir: fs::canonicalize(gix.common_dir()).ok()?,
            gix,
            git: Git::at(&folder),
            worktree: Some(folder),
        })
    }

    /// Makes an empty bare repository in `dir`.
    #[cfg(test)]
    pub fn create_bare(dir: &Path) -> Self {
        Self {
            gix: gix::init_bare(dir).unwrap(),
            git: Git::at(dir),
            common_dir: dir.into(),
            worktree: None,
        }
    }

    /// Writes a line of `length` commits, each a second after the last and with one more file. The last one says
    /// that it fixes all the others. Returns them oldest first.
    #[cfg(test)]
    pub fn write_history(&self, length: usize) -> Vec<ObjectId> {
        use gix::objs::{Commit, Tree, tree};
        let blob = self.gix.write_blob("").unwrap().detach();
        let mut files = Tree::empty();
        let mut line = Vec::new();
        for number in 0..length {
            let filename = format!("{number:04}").into();
            files.entries.push(tree::Entry {
                mode: tree::EntryKind::Blob.into(),
                filename,
                oid: blob,
            });
            let author = gix::actor::Signature {
                name: "test".into(),
                email: "test@example.com".into(),
                time: gix::date::Time::new(number as i64, 0),
            };
            let mut message = "Add a file\n\n".to_owned();
            if number + 1 == length {
                message.extend(line.iter().map(|id| format!("Fixes: {id}\n")));
            }
            let commit = Commit {
                tree: self.gix.write_object(&files).unwrap().detach(),
                parents: line.last().copied().into_iter().collect(),
                committer: author.clone(),
                author,
                encoding: None,
                message: message.into(),
                extra_headers: Vec::new(),
            };
            line.push(self.gix.write_object(&commit).unwrap().detach());
        }
        line
    }

    /// The git directory that all worktrees share. The path is absolute and canonical, so it is the same from each.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The current worktree's own git directory, which is deleted when the worktree is removed.
    pub fn own_git_dir(&self) -> &Path {
        self.gix.git_dir()
    }

    /// Where kittyclaw keeps its own files.
    pub fn data_dir(&self) -> PathBuf {
        self.common_dir.join("kittyclaw")
    }

    /// The folder that the repository was opened from.
    pub fn opened_at(&self) -> &Path {
        &self.git.dir
    }

    /// The root of the current worktree; `None` in a bare repository.
    pub fn worktree(&self) -> Option<&Path> {
        self.worktree.as_deref()
    }

    /// The root of the current worktree, for a command that cannot work in a bare repository.
    pub fn require_worktree(&self) -> Result<&Path> {
        self.worktree().ok_or_else(|| {
            Error::new(format!(
                "{} is a bare repository, and this needs a worktree",
                self.common_dir.display()
            ))
        })
    }

    /// The root of the main worktree; `None` if the repository is bare.
    pub fn main_worktree(&self) -> Option<PathBuf> {
        if self.gix.git_dir() == self.gix.common_dir() {
            return self.worktree.clone();
        }
        self.main()?.worktree
    }

    /// The main worktree, then the linked ones.
    pub fn all_worktrees(&self) -> Result<Vec<PathBuf>> {
        let linked = self
            .gix
            .worktrees()
            .context(|| "cannot list the worktrees")?;
        Ok(self
            .main_worktree()
            .into_iter()
            .chain(linked.iter().filter_map(|proxy| proxy.base().ok()))
            .collect())
    }

    /// Whether a worktree other than this one is on `branch`, so that git would refuse to switch to it or move it.
    pub fn is_checked_out_elsewhere(&self, branch: &str) -> bool {
        let linked = self
            .gix
            .worktrees()
            .into_iter()
            .flatten()
            .filter_map(|it| it.into_repo().ok());
        let main = self
            .main()
            .filter(|main| main.worktree.is_some())
            .map(|main| main.gix);
        let own = crate::sys::path::canonical(self.own_git_dir());
        let mut others = linked
            .chain(main)
            .filter(|it| crate::sys::path::canonical(it.git_dir()) != own);
        others.any(|it| {
            it.head_name()
                .ok()
                .flatten()
                .is_some_and(|name| name.shorten() == branch)
        })
    }

    /// Who may use the files that are created here, as `core.sharedRepository` says.
    pub fn sharing(&self) -> Sharing {
        let config = self.gix.config_snapshot();
        let setting = config
            .string("core.sharedRepository")
            .map(|value| value.to_string().to_lowercase());
        let mode = match setting.as_deref() {
            Some("group" | "true" | "yes" | "on" | "1") => SharedMode::AtLeast(0o660),
            Some("all" | "world" | "everybody" | "2") => SharedMode::AtLeast(0o664),
            Some(other) => match u32::from_str_radix(other, 8) {
                Ok(bits @ 0o600..) => SharedMode::Exactly(bits & 0o666),
                _ => SharedMode::Umask,
            },
            None if config.boolean("core.sharedRepository") == Some(true) => {
                SharedMode::AtLeast(0o660)
            }
            None => SharedMode::Umask,
        };
        Sharing::new(mode, &self.common_dir)
    }

    /// A reader of this repository's objects, for one thread.
    pub fn objects(&self) -> Objects {
        Objects::new(self.gix.clone(), self.git.clone())
    }

    /// The commit at HEAD; `None` before the first commit.
    pub fn head(&self) -> Result<Option<ObjectId>> {
        if self.uses_reftable() {
            return self.find("HEAD");
        }
        Ok(self.head_and_branch()?.0)
    }

    /// The repository as its main worktree sees it, or the bare repository itself.
    pub fn main(&self) -> Option<Self> {
        if self.gix.git_dir() == self.gix.common_dir() {
            return Some(self.clone());
        }
        let gix = gix::open::Options::isolated().open(&self.common_dir).ok()?;
        let worktree = gix.workdir().and_then(|dir| fs::canonicalize(dir).ok());
        Some(Self {
            git: Git::at(worktree.as_ref().unwrap_or(&self.common_dir)),
            gix,
            common_dir: self.common_dir.clone(),
            worktree,
        })
    }

    /// Creates an empty bare repository at `dir`, unless one already exists.
    pub fn ensure_bare(dir: &Path) -> Result<()> {
        if !dir.join("HEAD").exists() {
            Git::at(Path::new("/"))
                .command(&["init", "--quiet", "--bare", "--template="])
                .arg(dir)
                .output()?;
        }
        Ok(())
    }

    /// The name of the current branch; `None` on a detached HEAD.
    pub fn branch(&self) -> Result<Option<String>> {
        if self.uses_reftable() {
            return self
                .git
                .command(&["symbolic-ref", "--quiet", "--short", "HEAD"])
                .answer();
        }
        Ok(self.head_and_branch()?.1)
    }

    /// The results of [`Self::head`] and [`Self::branch`], from a single read of HEAD.
    pub fn head_and_branch(&self) -> Result<(Option<ObjectId>, Option<String>)> {
        if self.uses_reftable() {
            return Ok((self.head()?, self.branch()?));
        }
        let head = self.gix.head().context(|| "cannot read HEAD")?;
        let branch = head.referent_name().map(|name| name.shorten().to_string());
        Ok((head.id().map(gix::Id::detach), branch))
    }

    /// The commit that `revision` names, if there is one.
    pub fn find(&self, revision: &str) -> Result<Option<ObjectId>> {
        if self.uses_reftable() || self.git.boundary.is_some() {
            let commit = format!("{revision}^{{commit}}");
            let answer = self
                .git
                .command(&[
                    "rev-parse",
                    "--quiet",
                    "--verify",
                    "--end-of-options",
                    &commit,
                ])
                .answer()?;
            return Ok(answer.and_then(|hex| hex.parse().ok()));
        }
        let object = self
            .gix
            .rev_parse_single(revision)
            .ok()
            .and_then(|id| id.object().ok());
        Ok(object
            .and_then(|object| object.peel_to_commit().ok())
            .map(|commit| commit.id))
    }

    /// The commit that `revision` names; it is an error if there is none.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        self.find(revision)?.ok_or_else(|| {
            let error = Error::new(format!("{revision:?} names no commit in this repository"));
            if self.shallow_boundary().is_empty() {
                error
            } else {
                error.hint(UNSHALLOW)
            }
        })
    }

    /// Whether this object is in the repository, without fetching it.
    pub fn has(&self, id: ObjectId) -> bool {
        self.gix.has_object(id)
    }

    /// The latest common ancestor of two commits.
    pub fn merge_base(&self, one: ObjectId, other: ObjectId) -> Option<ObjectId> {
        self.gix
            .merge_base(one, other)
            .ok()
            .flatten()
            .map(gix::Id::detach)
    }

    /// The commits whose parents a shallow clone lacks.
    pub fn shallow_boundary(&self) -> Vec<ObjectId> {
        if let Some(boundary) = &self.git.boundary {
            return boundary.commits.clone();
        }
        self.gix
            .shallow_commits()
            .ok()
            .flatten()
            .map(|ids| ids.iter().copied().collect())
            .unwrap_or_default()
    }

    /// The user's name from git's config, or else their email address.
    pub fn user(&self) -> Option<String> {
        let config = self.gix.config_snapshot();
        ["user.name", "user.email"]
            .into_iter()
            .find_map(|key| Some(config.string(key)?.to_string()).filter(|value| !value.is_empty()))
    }

    /// The committer that git would use, as `Name <address>`, if one is set.
    pub fn identity(&self) -> Option<String> {
        let committer = self.gix.committer()?.ok()?;
        let [name, address] = [committer.name, committer.email].map(|part| {
            part.to_string()
                .replace(['<', '>', '\n', '\0'], "")
                .trim()
                .to_owned()
        });
        (!name.is_empty() && !address.is_empty()).then(|| format!("{name} <{address}>"))
    }

    /// A setting's value, and whether this repository's own config is what sets it.
    pub fn setting(&self, key: &str) -> Option<(String, bool)> {
        let config = self.gix.config_snapshot();
        let value = config.string(key)?;
        let own = config.plumbing().string_filter(key, |file| {
            matches!(file.source, Source::Local | Source::Worktree)
        });
        Some((value.to_string(), own.is_some_and(|own| own == value)))
    }

    /// A setting that names a path, with `~` expanded.
    pub fn path_setting(&self, key: &str) -> Option<PathBuf> {
        self.gix.config_snapshot().trusted_path(key).ok()?
    }

    /// A setting of this repository's own config, as the file has it now.
    pub fn local_setting(&self, key: &str) -> Option<String> {
        self.git
            .command(&["config", "--local", "--get", key])
            .answer()
            .ok()?
    }

    /// Writes a setting to this repository's own config.
    pub fn set_local(&self, key: &str, value: &OsStr) -> Result<()> {
        self.git
            .command(&["config", "--local", key])
            .arg(value)
            .output()
            .map(drop)
    }

    /// Removes a setting from this repository's own config, if it is there.
    pub fn unset_local(&self, key: &str) -> Result<()> {
        self.git
            .command(&["config", "--local", "--unset", key])
            .answer()
            .map(drop)
    }

    /// Whether refs are stored in the reftable format, which gix cannot read.
    pub(super) fn uses_reftable(&self) -> bool {
        self.gix
            .config_snapshot()
            .string("extensions.refStorage")
            .is_some_and(|format| format == "reftable")
    }
}

/// The hint for anything that fails because the clone is shallow.
pub const UNSHALLOW: &str =
    "this clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on GitHub Actions";

/// The error for a repository that cannot be opened. Git is asked for its own message, which names the cause best: no
/// repository, another user's repository, or a bad config line.
fn unusable(git: &Git, cause: &impl std::error::Error) -> Error {
    let here = &git.dir;
    let said = git
        .command(&["rev-parse", "--git-dir"])
        .output()
        .err()
        .map(|error| error.details)
        .unwrap_or_default();
    if said
        .iter()
        .any(|line| line.contains("not a git repository"))
    {
        return Error::new(format!("{} is not in a git repository", here.display()))
            .hint("run this inside one, or name one with `-C DIR`");
    }
    let details = if said.is_empty() {
        vec![cause.to_string()]
    } else {
        said
    };
    Error::new(format!(
        "cannot open the git repository at {}",
        here.display()
    ))
    .details(details)
}
