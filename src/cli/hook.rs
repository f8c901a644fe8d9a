//! `kittyclaw hook`

use super::{Exit, Ui};
use crate::error::Result;
use crate::ops::{Workspace, hook};
use crate::views::terminal::Text;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum HookCommand {
    /// Put the commit gate where git will run it, for all worktrees
    ///
    /// It never replaces another hook, and never writes to a global or generated hooks folder: it
    /// prints the line to add instead, and exits 2.
    #[command(after_help = "Example:\n  kittyclaw hook install --chain")]
    Install {
        /// If there is another hook, run both
        #[arg(long)]
        chain: bool,
    },
    /// Remove the gate, and put back what it displaced
    #[command(after_help = "Example:\n  kittyclaw hook uninstall")]
    Uninstall,
    /// Say whether git will run the gate here; exits 1 if not
    #[command(after_help = "Example:\n  kittyclaw hook status")]
    Status,
}

impl HookCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let survey = match self {
            Self::Install { chain } => hook::install(workspace, chain)?,
            Self::Uninstall => hook::uninstall(workspace)?,
            Self::Status => hook::status(workspace),
        };
        let lines = survey.hooks.iter().map(|hook| {
            let chained = if hook.chained {
                ", after the hook that it displaced"
            } else {
                ""
            };
            format!("{}{chained}", hook.describe())
        });
        ui.show(&survey, || Text::default().lines(lines))?;
        Ok(Exit::WARN.unless(survey.installed || !matches!(self, Self::Status)))
    }
}
