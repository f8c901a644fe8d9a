//! `kittyclaw journal`

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use serde_json::json;

use super::{Context, Exit};
use crate::error::Result;
use crate::git::Remote;
use crate::model::record::Repair;
use crate::sys::text::count;
use crate::views::terminal::{Text, Tone};

/// A first sync by hand may carry a whole history.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the journal's absolute path, which is the same from every worktree
    #[command(after_help = "Example:\n  kittyclaw journal path")]
    Path,
    /// Read every record, and name each bad line, missing link and repeated id
    #[command(after_help = "Example:\n  kittyclaw journal verify")]
    Verify,
    /// Move bad lines to a quarantine file, and record which ids are lost
    #[command(after_help = "Example:\n  kittyclaw journal repair")]
    Repair,
    /// Exchange records with a git remote, through refs/kittyclaw/journal
    #[command(after_help = "Example:\n  kittyclaw journal sync origin")]
    Sync {
        /// A remote's name or URL [default: `sync` in the config, else origin]
        remote: Option<String>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let path = context.journal.path();
        match self {
            Self::Path if context.ui.json => context
                .ui
                .show(&json!({ "path": path.to_string_lossy() }), Text::default)?,
            Self::Path => context
                .ui
                .raw(&[path.as_os_str().as_bytes(), b"\n"].concat())?,
            Self::Verify => return verify(context),
            Self::Repair => repair(context)?,
            Self::Sync { remote } => return sync(context, remote),
        }
        Ok(Exit::OK)
    }
}

fn verify(Context { journal, ui, .. }: &Context) -> Result<Exit> {
    let found = journal.verify(ui.reading())?;
    if !found.ok {
        // So that the watchdog meets the damage too.
        journal.discard_checkpoint();
    }
    ui.show(&found, || {
        let (path, records) = (
            journal.path().display(),
            count(found.records, "intact record"),
        );
        let unfinished = found.unfinished_line.map(|line| {
            format!("{path}:{line}: an unfinished write, which the next will set aside")
        });
        let text = Text::default()
            .lines(
                found
                    .problems
                    .iter()
                    .map(|p| format!("{path}:{}: {}", p.line, p.message)),
            )
            .lines(unfinished);
        match found.problems.len() {
            0 => text.tagged(Tone::Good, "ok", format!(": {records}")),
            n => text.tagged(
                Tone::Bad,
                "damaged",
                format!(
                    ": {}, {records}; run `kittyclaw journal repair`",
                    count(n, "problem")
                ),
            ),
        }
    })?;
    Ok(Exit::ALERT.unless(found.ok))
}

fn repair(context: &Context) -> Result<()> {
    let config = context.config()?;
    let repair = context.journal.repair()?;
    let nothing = Repair {
        missing: Vec::new(),
        quarantined: 0,
    };
    context
        .ui
        .confirm(repair.as_ref().unwrap_or(&nothing), || match &repair {
            None => Text::of("nothing to repair"),
            Some(Repair {
                missing,
                quarantined,
            }) => {
                let moved = format!(
                    "moved {} to {}",
                    count(quarantined, "line"),
                    context.journal.beside("quarantine").display()
                );
                Text::default()
                    .lines((*quarantined > 0).then_some(moved))
                    .line(format!("recorded {} as lost", count(missing.len(), "id")))
            }
        });
    context.try_sync(&config);
    Ok(())
}

fn sync(context: &Context, remote: Option<String>) -> Result<Exit> {
    let configured = context.config()?.sync;
    let limit = configured
        .as_ref()
        .map_or(PATIENCE, |sync| sync.timeout.map_or(PATIENCE, Into::into));
    let address = remote
        .or(configured.map(|sync| sync.remote))
        .unwrap_or_else(|| "origin".into());
    let exchange = context
        .journal
        .sync(&Remote::new(&context.repo, &address, limit))?;
    exchange
        .warnings
        .iter()
        .for_each(|warning| context.ui.warn(warning));
    context.ui.confirm(&exchange, || {
        Text::of(format!(
            "synced with {}: fetched {}, pushed {}",
            exchange.remote,
            count(exchange.fetched, "record"),
            exchange.pushed
        ))
    });
    Ok(Exit::WARN.unless(exchange.warnings.is_empty()))
}
