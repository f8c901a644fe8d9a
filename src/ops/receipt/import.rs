//! Folding older JSON Lines logs into the journal, with their own times.

use std::path::PathBuf;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::ledger::Transaction;
use crate::model::{Body, ChannelName};
use crate::ops::Workspace;
use crate::ops::run::Enclosing;
use crate::setup::old_log::{BadLine, Batch, DEFAULT_LOG, Mapping};

/// Which logs to import, and how to read them.
pub struct ImportRequest {
    pub files: Vec<PathBuf>,
    /// A path to read in every worktree that has it.
    pub worktrees: Option<PathBuf>,
    pub channel: Option<ChannelName>,
    pub time_field: Option<String>,
    pub status_field: String,
    /// The statuses that mean success.
    pub success: Vec<String>,
    pub assume_success: bool,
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
    pub unreadable: Vec<BadLine>,
}

/// Imports the lines that the journal lacks. `progress` hears how many files are read, of how many.
pub fn import(
    workspace: &Workspace,
    request: &ImportRequest,
    progress: impl Fn(u64, u64),
) -> Result<Imported> {
    let config = workspace.config_for_facts()?;
    let channel = config.channel_or_default(request.channel.as_ref());
    let mapping = Mapping {
        channel: &channel,
        time_field: request.time_field.as_deref(),
        status_field: &request.status_field,
        success: &request.success,
        assume_success: request.assume_success,
        now: workspace.now(),
    };
    let (files, mut batch) = (sources(workspace, request)?, Batch::default());
    for (done, file) in (0..).zip(&files) {
        progress(done, files.len() as u64);
        batch.read_file(file, &mapping)?;
    }
    batch.finish();

    let within = Enclosing::find(workspace)?.and_then(|outer| outer.run_on(&channel));
    let add_news = |transaction: &mut Transaction| {
        let news = batch.news(transaction, Some(&channel))?;
        for (at, receipt) in &news {
            let mut receipt = (*receipt).clone();
            receipt.origin.within.clone_from(&within);
            transaction.add_dated(Body::Receipt(receipt), Some(*at))?;
        }
        Ok(news.len())
    };
    let imported = match request.dry_run {
        true => workspace.ledger.rehearse(add_news)?,
        false => workspace.transact_with_key(add_news)?,
    };
    if let Some(warning) = config.undeclared(&channel) {
        workspace.warn(warning);
    }
    let duplicates = batch.lines() - imported;
    Ok(Imported {
        channel,
        files: files.len(),
        imported,
        duplicates,
        unreadable: batch.unreadable,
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
