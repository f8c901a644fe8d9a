//! `kittyclaw notify`

use super::{Exit, Ui};
use crate::error::Result;
use crate::notify::{text, trial};
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum NotifyCommand {
    /// Send a trial notice, and record nothing
    ///
    /// A notifier is a [notify.NAME] table in kittyclaw.toml. Its `type` is slack, discord, ntfy, webhook, kittyclaw or
    /// heartbeat, with a `url` or `url_env`; pagerduty or github, with a `token_env`; or command, with a `command` that
    /// gets the notice as JSON on standard input, and in words in KITTYCLAW_TITLE and KITTYCLAW_TEXT.
    ///
    /// On PagerDuty, the trial triggers an alert and resolves it. On GitHub, it only reads the project's Deployments.
    #[command(after_help = "Example:\n  kittyclaw notify test ops")]
    Test {
        /// One notifier [default: all]
        name: Option<String>,
    },
}

impl NotifyCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self::Test { name: only } = self;
        let trials = trial::test(workspace, only.as_deref())?;

        ui.show(&trials, || text::trials(&trials))?;
        Ok(Exit::WARN.unless(trials.iter().all(|trial| trial.delivered)))
    }
}
