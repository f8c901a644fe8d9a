//! `kittyclaw hook`

use serde::Serialize;

use super::{Context, Exit};
use crate::error::Result;
use crate::git::hooks::{Hook, Hooks, Owner};
use crate::views::terminal::Text;

#[derive(clap::Subcommand)]
pub enum Command {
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

#[derive(Serialize)]
struct Survey {
    installed: bool,
    hooks: [Hook; 2],
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (hooks, ui) = (Hooks::locate(&context.repo), context.ui);
        match self {
            Self::Install { chain } => hooks.install(&context.program()?, chain)?,
            Self::Uninstall => hooks.uninstall()?,
            Self::Status => {}
        }
        let found = hooks.survey();
        let survey = Survey {
            installed: found.iter().all(|hook| hook.state.runs()),
            hooks: found,
        };
        let line = |hook: &Hook| {
            format!(
                "{} {}{}",
                hook.path.display(),
                hook.state.describe(),
                if hook.chained {
                    ", after the hook that it displaced"
                } else {
                    ""
                }
            )
        };
        ui.show(&survey, || {
            Text::default().lines(survey.hooks.iter().map(line))
        })?;
        if matches!(self, Self::Install { .. }) && hooks.owner == Owner::Worktree {
            ui.warn("core.hooksPath is in the worktree; commit these hooks, so that other worktrees have them");
        }
        Ok(Exit::WARN.unless(survey.installed || !matches!(self, Self::Status)))
    }
}
