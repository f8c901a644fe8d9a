//! Folding older logs into the journal, with their own times.

use std::path::PathBuf;

use serde::Serialize;

use crate::deploy::import::{BadLine, Batch, DEFAULT_LOG, Mapping, Pattern};
use crate::error::{Error, Result};
use crate::ledger::policy::{Effective, Purpose};
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, ChannelName};
use crate::workspace::Workspace;
use crate::workspace::enclosing::Enclosing;

/// The size, in bytes, of each import transaction. A long log is split so that a deploy can write between the
/// transactions.
const CHUNK: usize = 4 << 20;

/// Which logs to import, and how to read them.
pub struct ImportRequest {
    pub files: Vec<PathBuf>,
    /// A path to read in every worktree that has it.
    pub worktrees: Option<PathBuf>,
    pub channel: Option<ChannelName>,
    pub time_field: Option<String>,
    pub time_format: Option<String>,
    /// The zone of a time that has no offset, if not the channel's.
    pub zone: Option<crate::time::Zone>,
    pub commit_field: Option<String>,
    pub status_field: String,
    /// The statuses that mean success.
    pub success: Vec<String>,
    pub assume_success: bool,
    /// Pairs of a field and the value that a line must have in that field.
    pub conditions: Vec<(String, String)>,
    pub pattern: Option<Pattern>,
    pub dry_run: bool,
}

/// What an import did, or would do.
#[derive(Serialize)]
pub struct Imported {
    #[serde(skip)]
    pub channel: ChannelName,
    pub files: usize,
    pub imported: usize,
    pub duplicates: usize,
    /// The number of lines that the pattern or the conditions excluded; `None` if neither was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<usize>,
    pub unreadable: Vec<BadLine>,
}

/// Imports the lines that the journal lacks. `progress` is called for each line when it is read, and again when it is
/// written.
pub fn import(
    workspace: &Workspace,
    request: &ImportRequest,
    progress: impl Fn(),
) -> Result<Imported> {
    let config = workspace.config(Purpose::Fact)?;
    let channel = config.channel_or_default(request.channel.as_ref());
    let mapping = Mapping {
        time_field: request.time_field.as_deref(),
        time_format: request.time_format.as_deref(),
        zone: request.zone.unwrap_or(config.channel(&channel).zone),
        commit_field: request.commit_field.as_deref(),
        status_field: &request.status_field,
        success: &request.success,
        assume_success: request.assume_success,
        conditions: &request.conditions,
        pattern: request.pattern.as_ref(),
        now: workspace.now(),
    };
    let files = sources(workspace, request)?;
    let mut batch = Batch::new()?;
    files
        .iter()
        .try_for_each(|file| batch.read_file(file, &mapping, &progress))?;
    let has_commit = batch.has_commit;
    let mut entries = batch.finish()?;
    entries.corrects_times = request.zone.is_some() || request.time_format.is_some();
    if !has_commit && entries.count() > 0 && !config.channel(&channel).is_job() {
        let remedy = if request.pattern.is_some() {
            "give the pattern a group `(?<commit>…)`"
        } else {
            "pass --commit-field"
        };
        workspace.note(&format!(
            "no line gave a commit, so `live` cannot name one; if the log has them, {remedy}, after voiding any that were imported without",
        ));
    }
    let within = Enclosing::find(workspace)?.and_then(|outer| outer.run_on(&channel));
    // Most of the comparing is done before the lock is taken.
    entries.compare(&workspace.read(Consistency::Local)?, Some(&channel))?;

    let mut done = 0;
    let mut imported = 0;
    while done < entries.count() {
        let add_chunk = |transaction: &mut Transaction, _: &Effective| {
            entries.compare(transaction, Some(&channel))?;
            let mut next = done;
            let mut added = 0;
            while next < entries.count() && transaction.size() < CHUNK {
                if let Some((at, mut receipt)) = entries.receipt(next, &channel)? {
                    receipt.origin.within.clone_from(&within);
                    transaction.add_dated(Body::Receipt(receipt), Some(at))?;
                    added += 1;
                }
                next += 1;
                progress();
            }
            Ok((next, added))
        };
        let (next, added) = if request.dry_run {
            workspace.rehearse(add_chunk)?
        } else {
            workspace
                .transact(Consistency::Shared, add_chunk)
                .map_err(|error| match imported {
                    0 => error,
                    _ => error.within(format!(
                        "only {imported} receipts are in; the same import again adds the rest"
                    )),
                })?
        };
        done = next;
        imported += added;
    }
    if let Some(warning) = config.undeclared(request.channel.as_ref(), []) {
        workspace.warn(format!(
            "{warning}; the watchdog does not count what was recorded"
        ));
    }

    Ok(Imported {
        channel,
        files: files.len(),
        imported,
        duplicates: entries.lines - imported,
        skipped: (request.pattern.is_some() || !request.conditions.is_empty())
            .then_some(entries.skipped),
        unreadable: entries.unreadable,
    })
}

fn sources(workspace: &Workspace, request: &ImportRequest) -> Result<Vec<PathBuf>> {
    let mut files = request.files.clone();
    if let Some(path) = &request.worktrees {
        let found = workspace
            .repo
            .all_worktrees()?
            .into_iter()
            .map(|root| root.join(path));
        files.extend(found.filter(|file| path.is_relative() && file.exists()));
        if files.len() == request.files.len() {
            return Err(Error::new(format!("no worktree has {}", path.display()))
                .hint("give the path from a worktree's root"));
        }
    }
    if files.is_empty() {
        files.push(workspace.repo.common_dir().join(DEFAULT_LOG));
    }
    let is_journal = |file: &PathBuf| {
        std::fs::canonicalize(file).is_ok_and(|file| file == workspace.journal.path())
    };
    if files.iter().any(is_journal) {
        return Err(Error::new("that file is the journal itself"));
    }
    Ok(files)
}
