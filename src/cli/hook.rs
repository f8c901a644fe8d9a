//! `kittyclaw hook`

use super::{Exit, Ui};
use crate::error::Result;
use crate::queue::hook;
use crate::queue::text::hook as text;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum HookCommand {
    /// Put the commit gate where git will run it, for all worktrees
    ///
    /// It never replaces another hook. Where it finds one, or lefthook, pre-commit, or a global or generated folder
    /// such as husky's, it prints the lines to add and where they belong, and exits 2.
    ///
    /// --chain moves the other hook to hooks.chained/ and runs it first. If core.hooksPath is in the worktree, the
    /// gate goes there; commit the scripts so that other worktrees have them.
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
    ///
    /// It runs no hook. It reads someone else's (`untried` in JSON), with the settings of lefthook, husky or
    /// pre-commit. Such a hook counts only if it always reaches the gate and ends when the gate fails. Where that
    /// depends on a condition or another program (`unclear`), stage a broken row and see that `git hook run
    /// pre-commit` fails.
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

        ui.show(&survey, || text::render(&survey))?;
        Ok(Exit::WARN.unless(survey.installed || !matches!(self, Self::Status)))
    }
}
