//! `kittyclaw init|doctor`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit};
use crate::config::{Config, FILE_NAME};
use crate::error::{Context as _, Error, Result};
use crate::rules::Health;
use crate::setup::doctor::{Finding, Patient};
use crate::setup::{self, init};
use crate::sys::text::{count, join};
use crate::views::terminal::{Cell, Text, Tone, table};

/// Write a kittyclaw.toml fitted to this repository, and print the crontab line
///
/// It never replaces one, and it marks what it guessed.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw init\n  kittyclaw init --file social/queue.json --dry-run"
)]
pub struct Init {
    /// The queue [default: look for one among the tracked files]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// Find out whether the hook, the watchdog and the journal really protect this repository
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw doctor")]
pub struct Doctor;

impl Init {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Context {
            repo, journal, ui, ..
        } = context;
        let root = repo.require_worktree()?;
        // The main worktree's config is the one that the watchdog reads, so a second would be ignored.
        let main = repo.main_worktree().unwrap_or_else(|| root.into());
        let existing = Some(main.join(FILE_NAME)).filter(|path| path.exists());
        let path = context
            .config_file
            .clone()
            .or(existing)
            .unwrap_or_else(|| root.join(FILE_NAME));
        let file = self
            .file
            .map(|file| super::queue::path_in(root, &file))
            .transpose()?;
        let draft = init::draft(repo, &journal.read()?, file)?;
        Config::parse(draft.text.as_bytes(), "the config that was guessed")?;
        let crontab = setup::crontab_line(&context.program()?, &main);
        let (channels, queue) = (&draft.channels, &draft.queue);
        let result = json!({
            "path": path.to_string_lossy(),
            "written": !self.dry_run,
            "config": draft.text,
            "channels": channels,
            "queue": queue,
            "crontab": crontab,
        });
        if self.dry_run {
            return ui
                .show(&result, || Text::default().lines(draft.text.lines()))
                .map(|()| Exit::OK);
        }
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(
                    Error::refused("exists", format!("{} exists already", path.display()))
                        .hint("--dry-run prints what would be guessed"),
                );
            }
            created => created
                .and_then(|mut file| {
                    file.write_all(draft.text.as_bytes())
                        .inspect_err(|_| _ = std::fs::remove_file(&path))
                })
                .context(|| format!("cannot write {}", path.display()))?,
        }
        ui.confirm(&result, || {
            let watched = channels
                .iter()
                .map(|name| format!("channel {name}"))
                .chain(queue.iter().map(|path| format!("the queue {path}")));
            let step = |text: Text, (purpose, line)| {
                text.line("")
                    .line(purpose)
                    .tagged(Tone::Strong, format!("  {line}"), "")
            };
            let steps = [
                (!channels.is_empty())
                    .then_some(("End the deploy script with:", "kittyclaw receipt write")),
                queue
                    .as_ref()
                    .map(|_| ("Guard the queue's commits:", "kittyclaw hook install")),
                Some(("Run `crontab -e`, and add:", &crontab)),
            ];
            let head = Text::of(format!(
                "wrote {}, for {}",
                path.display(),
                join(watched, ", ")
            ));
            steps.into_iter().flatten().fold(
                head.line(format!(
                    "Check the {} marked \"guessed\", and commit it.",
                    count(draft.guesses, "line")
                )),
                step,
            )
        });
        Ok(Exit::OK)
    }
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Context {
            repo, journal, ui, ..
        } = context;
        let findings = Patient {
            repo,
            journal,
            config: &context.config()?,
            program: &context.program()?,
        }
        .examine(ui.reading())?;
        let status = findings
            .iter()
            .map(|finding| finding.status)
            .fold(Health::Ok, Health::max);
        ui.show(&json!({ "status": status, "checks": findings }), || {
            let row = |finding: &Finding| {
                [
                    Cell::toned(finding.status),
                    finding.name.into(),
                    (&finding.message).into(),
                ]
            };
            // Outside the table, where a command is not wrapped and can be copied.
            let fixes = findings
                .iter()
                .filter_map(|finding| Some((finding.name, finding.fix.as_ref()?)));
            let text = table(["", "", ""], findings.iter().map(row))
                .lines((status != Health::Ok).then_some(""));
            fixes.fold(text, |text, (name, fix)| {
                text.tagged(Tone::Strong, format!("to mend {name}: "), fix)
            })
        })?;
        Ok(status.into())
    }
}
