//! `kittyclaw journal`

use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::{Exit, Ui};
use crate::error::Result;
use crate::model::Repair;
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::count;
use crate::workspace::{Workspace, journal};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum JournalCommand {
    /// Print the journal's absolute path, which is the same from every worktree
    #[command(after_help = "Example:\n  kittyclaw journal path")]
    Path,
    /// Read every record, and name each bad line, missing link and repeated id
    #[command(after_help = "Example:\n  kittyclaw journal verify")]
    Verify,
    /// Move bad lines to a quarantine file, and record which ids are lost
    #[command(after_help = "Example:\n  kittyclaw journal repair")]
    Repair,
    /// Exchange records with a git remote
    ///
    /// If the journal's ref has been deleted there, a clone that has synced before restores it.
    #[command(
        after_help = "Examples:\n  kittyclaw journal sync --create\n  kittyclaw journal sync origin"
    )]
    Sync {
        /// A remote's name or URL [default: `sync` in the config, else origin]
        remote: Option<String>,
        /// Begin a journal on the remote if it has none
        #[arg(long)]
        create: bool,
    },
}

impl JournalCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let path = journal::path(workspace);
        match self {
            Self::Path if ui.json => {
                ui.show(&json!({ "path": path.to_string_lossy() }), Text::default)?
            }
            Self::Path => ui.raw(&[path.as_os_str().as_bytes(), b"\n"].concat())?,
            Self::Verify => return verify(workspace, ui),
            Self::Repair => repair(workspace, ui)?,
            Self::Sync { remote, create } => return sync(workspace, ui, remote, create),
        }
        Ok(Exit::OK)
    }
}

fn verify(workspace: &Workspace, ui: Ui) -> Result<Exit> {
    let found = journal::verify(workspace, ui.reading())?;
    ui.show(&found, || {
        let (path, records) = (
            journal::path(workspace).display(),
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

fn repair(workspace: &Workspace, ui: Ui) -> Result<()> {
    let Some(repair) = journal::repair(workspace)? else {
        ui.confirm(
            &Repair {
                missing: Vec::new(),
                quarantined: 0,
            },
            || Text::of("nothing to repair"),
        );
        return Ok(());
    };
    let (lines, quarantine) = (
        count(repair.quarantined, "line"),
        journal::quarantine_path(workspace),
    );
    let moved =
        (repair.quarantined > 0).then(|| format!("moved {lines} to {}", quarantine.display()));
    let lost = format!("recorded {} as lost", count(repair.missing.len(), "id"));
    ui.confirm(&repair, || Text::default().lines(moved).line(lost));
    Ok(())
}

fn sync(workspace: &Workspace, ui: Ui, remote: Option<String>, create: bool) -> Result<Exit> {
    let traffic = journal::sync(workspace, remote, create)?;
    let (remote, fetched, pushed) = (
        &traffic.remote,
        count(traffic.fetched, "record"),
        traffic.pushed,
    );
    ui.confirm(&traffic, || {
        Text::of(format!(
            "synced with {remote}: fetched {fetched}, pushed {pushed}"
        ))
    });
    Ok(Exit::WARN.unless(traffic.warnings.is_empty()))
}
