//! Finding stale dependencies before an attempt's command, and restoring them.

use std::path::Path;

use super::{DEPENDENCIES, Performance};
use crate::config::{Deps, PackageManager};
use crate::deploy::deps::npm;
use crate::deploy::deps::stamp::Stamp;
use crate::error::{Result, in_words};
use crate::sys::process::Ending;
use crate::sys::text::count;

impl Performance<'_> {
    pub(super) fn preflight(&mut self, deps: &Deps) {
        let dir = self.job.root.join(&deps.dir);
        match deps.check {
            PackageManager::Npm => self.preflight_npm(deps, &dir),
            PackageManager::Files => self
                .preflight_files(deps, &dir)
                .unwrap_or_else(|error| self.conclusion.stale(error.message)),
        }
    }

    fn preflight_npm(&mut self, deps: &Deps, dir: &Path) {
        let staleness = || match npm::check(dir, &deps.restore) {
            Ok(found) => found
                .stale
                .first()
                .map(|first| format!("{} stale: {first}", count(found.stale.len(), "package"))),
            Err(error) => Some(error.message),
        };
        let Some(stale) = staleness() else { return };
        if self.restore(deps, dir, &stale)
            && let Some(stale) = staleness()
        {
            self.conclusion.receipt.notes.meta.remove(DEPENDENCIES);
            self.conclusion
                .stale(format!("even after the restore, {stale}"));
        }
    }

    fn preflight_files(&mut self, deps: &Deps, dir: &Path) -> Result<()> {
        let stamp = Stamp::new(deps, dir, self.workspace.repo.own_git_dir());
        // The digests are read before the restore, so that files pulled during the restore are not recorded as
        // restored.
        let digests = stamp.digests()?;
        let Some(stale) = stamp.staleness(&digests) else {
            return Ok(());
        };
        stamp.clear()?;
        if self.restore(deps, dir, &stale)
            && let Err(error) = stamp.save(&digests)
        {
            self.workspace
                .warn(error.within("the next attempt will restore again"));
        }
        Ok(())
    }

    /// Runs the restore command, and fails the attempt unless that exits 0.
    fn restore(&mut self, deps: &Deps, dir: &Path, stale: &str) -> bool {
        if deps.restore.is_empty() {
            self.conclusion.stale(stale.into());
            return false;
        }
        self.workspace
            .note(&format!("{stale}; running {}", deps.restore.join(" ")));
        let ending = self.spawn(&deps.restore, dir);
        let conclusion = &mut self.conclusion;
        match ending {
            Ending::Exited(0) => {
                conclusion
                    .receipt
                    .notes
                    .meta
                    .insert(DEPENDENCIES.into(), "restored".into());
                return true;
            }
            Ending::Exited(code) => {
                conclusion.stale(format!("{stale}, and the restore exited with code {code}"))
            }
            Ending::NotStarted { program, cause } => conclusion.stale(format!(
                "{stale}, and {program} cannot start: {}",
                in_words(&cause)
            )),
            ending => self.end_before_command(ending),
        }
        false
    }
}
