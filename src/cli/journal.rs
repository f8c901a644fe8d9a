//! `kittyclaw journal`

use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::{Exit, Ui};
use crate::error::Result;
use crate::model::Repair;
use crate::sys::terminal::Text;
use crate::workspace::text::journal as text;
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
    ui.show(&found, || text::verified(&found, journal::path(workspace)))?;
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
    ui.confirm(&repair, || {
        text::repaired(&repair, &journal::quarantine_path(workspace))
    });
    Ok(())
}

fn sync(workspace: &Workspace, ui: Ui, remote: Option<String>, create: bool) -> Result<Exit> {
    let traffic = journal::sync(workspace, remote, create)?;
    ui.confirm(&traffic, || text::synced(&traffic));
    Ok(Exit::WARN.unless(traffic.warnings.is_empty()))
}
