//! Installing and uninstalling the git hooks that run the commit gate.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{BINARY_KEY, CALL, HookState, Hooks, MARK, Manager, Owner, SCRIPTS, text_of};
use crate::error::{Context, Error, Refusal, Result};
use crate::sys::disk;
use crate::sys::text::{join, shell_word};

impl Hooks<'_> {
    /// Installs both hooks, unless either of them must be refused.
    pub fn install(&self, binary: &Path, chain: bool) -> Result<()> {
        let hooks = self.survey();
        let wanted = || {
            hooks
                .iter()
                .zip(SCRIPTS)
                .filter(|(hook, _)| hook.state != HookState::Called)
        };
        let add_the_line = |reason, message: String, paths: Vec<&PathBuf>, or: &str| {
            let line = format!("{} {CALL} || exit", shell_word(&binary.to_string_lossy()));
            let files = join(paths.iter().map(|path| path.display()), " and ");
            Err(Error::refused(reason, message)
                .details([line])
                .hint(format!("put that shell line near the top of {files}{or}")))
        };
        let all: Vec<_> = wanted().map(|(hook, _)| &hook.path).collect();
        let taken: Vec<_> = wanted()
            .filter(|(hook, _)| !hook.ours && hook.state != HookState::Missing)
            .collect();
        let dir = self.dir.display();
        // Chaining does not work with lefthook, which overwrites our hook. The pre-commit framework keeps our hook.
        let manager = taken
            .iter()
            .find_map(|(hook, _)| hook.manager)
            .filter(|manager| !chain || *manager == Manager::Lefthook);
        if let Some(manager) = manager {
            let reason = match manager {
                Manager::Lefthook => Refusal::GeneratedHooks,
                Manager::PreCommit => Refusal::HookExists,
            };
            return Err(
                Error::refused(reason, format!("{manager} generates the hooks in {dir}"))
                    .details(manager.entry())
                    .hint(format!("add those lines to {}", manager.procedure())),
            );
        }
        match self.owner {
            _ if all.is_empty() => return Ok(()),
            Owner::Global => {
                return add_the_line(
                    Refusal::GlobalHooks,
                    format!("other repositories share the hooks in {dir}"),
                    all,
                    "",
                );
            }
            Owner::Generated => {
                return add_the_line(
                    Refusal::GeneratedHooks,
                    format!("a tool generates the hooks in {dir}"),
                    all,
                    "",
                );
            }
            _ if !chain && !taken.is_empty() => {
                let or = ", or run `kittyclaw hook install --chain` to run both";
                let paths = taken.iter().map(|(hook, _)| &hook.path).collect();
                return add_the_line(
                    Refusal::HookExists,
                    format!("{dir} already has another hook"),
                    paths,
                    or,
                );
            }
            _ => {}
        }
        self.repo.set_local(BINARY_KEY, binary.as_ref())?;
        fs::create_dir_all(&self.dir).context(|| format!("cannot create {dir}"))?;
        for (hook, _) in taken {
            self.move_aside(hook.name)
                .context(|| format!("cannot move {} aside", hook.path.display()))?;
        }
        wanted().try_for_each(|(hook, (_, script))| {
            disk::replace(&hook.path, script.as_bytes(), Some(0o755))
        })
    }

    /// Moves an existing hook into the folder for chained hooks. The hook keeps its name, since it may dispatch on the
    /// name, and gets symbolic links to the files that were beside it.
    fn move_aside(&self, name: &str) -> std::io::Result<()> {
        let chained = self.chained_dir();
        fs::create_dir_all(&chained)?;
        if fs::symlink_metadata(chained.join(name)).is_ok() {
            return Err(std::io::Error::other(format!(
                "{} is in the way",
                chained.join(name).display()
            )));
        }
        for entry in fs::read_dir(&self.dir)? {
            let neighbour = entry?.file_name();
            let link = chained.join(&neighbour);
            let skip = SCRIPTS.iter().any(|(name, _)| neighbour == *name)
                || link.extension() == Some("sample".as_ref());
            if !skip && fs::symlink_metadata(&link).is_err() {
                symlink(self.link_to(&neighbour), link)?;
            }
        }
        fs::rename(self.dir.join(name), chained.join(name))
    }

    fn link_to(&self, neighbour: &OsStr) -> PathBuf {
        Path::new("..")
            .join(self.dir.file_name().unwrap_or_default())
            .join(neighbour)
    }

    /// Removes our hooks, and restores the hooks that they displaced.
    pub fn uninstall(&self) -> Result<()> {
        let chained = self.chained_dir();
        let writable = matches!(self.owner, Owner::Repository | Owner::Worktree);
        for (name, _) in SCRIPTS {
            let path = self.dir.join(name);
            let displaced = chained.join(name);
            if !writable || !text_of(&path).contains(MARK) {
                continue;
            }
            let undone = match fs::symlink_metadata(&displaced) {
                Ok(_) => fs::rename(displaced, &path),
                Err(_) => fs::remove_file(&path),
            };
            undone.context(|| format!("cannot remove {}", path.display()))?;
        }
        // Errors in this cleanup are ignored, since leftover files are never run.
        for entry in fs::read_dir(&chained).into_iter().flatten().flatten() {
            if fs::read_link(entry.path())
                .is_ok_and(|target| target == self.link_to(&entry.file_name()))
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = fs::remove_dir(chained);
        self.repo.unset_local(BINARY_KEY)
    }
}
