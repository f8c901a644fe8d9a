//! `kittyclaw receipt import`

use std::path::PathBuf;

use serde::Serialize;

use crate::cli::{Context, Exit, values};
use crate::error::{Error, Result};
use crate::receipt::import::{Batch, DEFAULT_LOG, Mapping, Unreadable};
use crate::sys::text::count;
use crate::views::terminal::Text;

/// Fold older JSON Lines logs into the journal, keeping their times
///
/// A line that is imported twice is one receipt. Unreadable lines are listed, and the exit code is then 1.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw receipt import --worktrees logs/deploy.jsonl --dry-run\n  \
    kittyclaw receipt import old.jsonl --time-field finished --status-field result --success ok"
)]
pub struct Import {
    /// Logs to read [default: kittyclaw/daily-deploy-success.jsonl in the git directory]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read this path in every worktree that has it
    #[arg(long, value_name = "RELATIVE-PATH")]
    worktrees: Option<PathBuf>,
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    channel: Option<String>,
    /// The field that holds the time [default: the only one with a usual name]
    #[arg(long, value_name = "K")]
    time_field: Option<String>,
    /// The field that holds the status
    #[arg(long, value_name = "K", default_value = "status")]
    status_field: String,
    /// A status that means success, so that any other is a failure; repeatable
    #[arg(long, value_name = "VALUE", value_parser = values::name)]
    success: Vec<String>,
    /// Take a line for a success unless its status suggests otherwise, as `failed` and `timeout` do
    #[arg(long, conflicts_with = "success")]
    assume_success: bool,
    /// Say what would be imported, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Outcome<'a> {
    files: usize,
    imported: usize,
    duplicates: usize,
    unreadable: &'a [Unreadable],
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Context { journal, ui, .. } = context;
        let config = context.config()?;
        let channel = self.channel.as_deref().unwrap_or(config.default_channel());
        let mapping = Mapping {
            channel,
            time_field: self.time_field.as_deref(),
            status_field: &self.status_field,
            success: &self.success,
            assume_success: self.assume_success,
            now: journal.clock.now(),
        };
        let files = self.sources(context)?;
        let mut batch = Batch::default();
        let bar = ui.progress("reading {wide_bar} {pos}/{len}");
        bar.set_length(files.len() as u64);
        bar.wrap_iter(files.iter())
            .try_for_each(|file| batch.read_file(file, &mapping))?;

        let (imported, duplicates) = if self.dry_run {
            batch
                .news(&journal.read()?, Some(channel))
                .map(|(new, duplicates)| (new.len(), duplicates))?
        } else {
            context.try_sync(&config);
            let mut writer = journal.lock()?;
            let (new, duplicates) = batch.news(&writer, Some(channel))?;
            let imported = writer.append(new)?.len();
            drop(writer);
            context.try_sync(&config);
            (imported, duplicates)
        };
        let unreadable = &batch.unreadable;
        unreadable.iter().for_each(
            |Unreadable {
                 file,
                 line,
                 message,
             }| ui.warn(format!("{file}:{line}: {message}")),
        );
        config
            .undeclared(channel)
            .into_iter()
            .for_each(|warning| ui.warn(warning));
        ui.confirm(
            &Outcome {
                files: files.len(),
                imported,
                duplicates,
                unreadable,
            },
            || {
                let verb = if self.dry_run {
                    "would import"
                } else {
                    "imported"
                };
                let (imported, files, duplicates) = (
                    count(imported, "receipt"),
                    count(files.len(), "file"),
                    count(duplicates, "duplicate"),
                );
                Text::of(format!(
                    "{verb} {imported} to {channel} from {files}; {duplicates}, {} unreadable",
                    unreadable.len()
                ))
            },
        );
        Ok(Exit::WARN.unless(unreadable.is_empty()))
    }

    fn sources(&self, context: &Context) -> Result<Vec<PathBuf>> {
        let mut files = self.files.clone();
        if let Some(path) = &self.worktrees {
            let found = context
                .repo
                .all_worktrees()?
                .into_iter()
                .map(|root| root.join(path));
            files.extend(found.filter(|file| path.is_relative() && file.exists()));
            if files.len() == self.files.len() {
                return Err(Error::new(format!("no worktree has {}", path.display()))
                    .hint("give the path from a worktree's root"));
            }
        }
        if files.is_empty() {
            files.push(context.repo.common_dir().join(DEFAULT_LOG));
        }
        if files.iter().any(|file| {
            std::fs::canonicalize(file).is_ok_and(|file| file == context.journal.path())
        }) {
            return Err(Error::new("that file is the journal itself"));
        }
        Ok(files)
    }
}
