//! Whether the journal is intact, complete and shared, and whether the clone has its commits.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Diagnosis, Examination, fine, wrong};
use crate::config::FILE_NAME;
use crate::deploy::import::{Batch, DEFAULT_LOG, Mapping};
use crate::error::Result;
use crate::ledger::{LastSync, Snapshot};
use crate::sys;
use crate::sys::text::{count, join, shell_word};
use crate::watchdog::rules::Health;

impl Examination<'_> {
    pub(super) fn integrity(
        &self,
        snapshot: &Snapshot,
        progress: impl Fn(u64, u64),
    ) -> Result<Diagnosis> {
        let found = crate::workspace::journal::verify(self.workspace, progress)?;
        Ok(match (found.problems.first(), snapshot.state()) {
            (Some(first), _) => {
                let message = format!(
                    "damaged in {}; line {}: {}",
                    count(found.problems.len(), "place"),
                    first.line,
                    first.message
                );
                wrong(
                    "journal",
                    Health::Alert,
                    message,
                    "kittyclaw journal repair",
                )
            }
            (None, Err(too_new)) => wrong(
                "journal",
                Health::Alert,
                too_new.message,
                "upgrade kittyclaw",
            ),
            (None, Ok(_)) if snapshot.remote_losses > 0 => wrong(
                "journal",
                Health::Alert,
                format!(
                    "the remote's has {}",
                    count(snapshot.remote_losses, "damaged record")
                ),
                "sync a clone that has a good copy; if there is none: kittyclaw journal repair",
            ),
            (None, Ok(_)) => fine(
                "journal",
                format!("{}, all intact", count(found.records, "record")),
            ),
        })
    }

    /// Looks for old logs that have not been imported: in the git directory, in each worktree's own part of it, and in
    /// each worktree.
    pub(super) fn old_logs(&self, snapshot: &Snapshot) -> Result<Diagnosis> {
        let common = self.repo.common_dir();
        let private = std::fs::read_dir(common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let folders = [common.to_owned()]
            .into_iter()
            .chain(private)
            .chain(self.repo.all_worktrees()?);
        let candidates = folders.flat_map(|folder| {
            [
                folder.join(DEFAULT_LOG),
                folder.join(format!(".{DEFAULT_LOG}")),
            ]
        });
        let logs: BTreeSet<PathBuf> = candidates
            .filter(|path| path.is_file() && path != self.journal.path())
            .collect();
        let mut new = 0;
        if !logs.is_empty() {
            let mapping = Mapping::lenient(snapshot.now);
            let mut batch = Batch::new()?;
            logs.iter()
                .try_for_each(|log| batch.read_file(log, &mapping, &|| ()))?;
            let mut entries = batch.finish()?;
            entries.compare(snapshot, None)?;
            new = entries.lacking();
        }
        if new == 0 {
            return Ok(fine("import", "no old log is waiting to be imported"));
        }
        let files = join(
            logs.iter().map(|log| shell_word(&log.to_string_lossy())),
            " ",
        );
        let message = format!(
            "the journal lacks {} of {}",
            count(new, "line"),
            count(logs.len(), "old log")
        );
        Ok(wrong(
            "import",
            Health::Warn,
            message,
            format!("kittyclaw receipt import {files}"),
        ))
    }

    pub(super) fn depth(&self) -> Diagnosis {
        if self.repo.shallow_boundary().is_empty() {
            return fine("clone", "it has the whole history");
        }
        wrong(
            "clone",
            Health::Warn,
            "it is shallow, so what needs older commits may be unknown",
            "git fetch --unshallow",
        )
    }

    pub(super) fn sync(&self) -> Diagnosis {
        match &self.config.sync {
            Some(sync) if !sync.may_create() && !self.workspace.ledger.has_synced() => wrong(
                "sync",
                Health::Warn,
                format!(
                    "this clone has never synced with {}, so it cannot tell whether a journal has been begun there",
                    sys::secrets::mask_url(&sync.remote)
                ),
                "kittyclaw journal sync; if there has never been one: kittyclaw journal sync --create",
            ),
            Some(sync) => {
                let LastSync { worked_at, failure } = self.workspace.ledger.last_sync();
                let worked = worked_at
                    .map(|at| {
                        format!(
                            "; the last sync that worked was {} ago",
                            self.workspace.now() - at
                        )
                    })
                    .unwrap_or_default();
                match failure {
                    Some(why) => wrong(
                        "sync",
                        Health::Warn,
                        format!("{why}{worked}"),
                        "mend that, then: kittyclaw journal sync",
                    ),
                    None => fine(
                        "sync",
                        format!(
                            "the journal is shared through {}{worked}",
                            sys::secrets::mask_url(&sync.remote)
                        ),
                    ),
                }
            }
            None if sys::is_on_ci() && !self.config.is_only_clone => {
                let fix = format!(
                    "put `sync = \"origin\"` on the first line of {FILE_NAME}, then: kittyclaw journal sync --create"
                );
                wrong(
                    "sync",
                    Health::Alert,
                    "this is a CI runner without sync, so its journal starts empty and is then lost",
                    fix,
                )
            }
            None => fine("sync", "the journal stays in this clone"),
        }
    }
}
