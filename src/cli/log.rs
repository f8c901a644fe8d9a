//! `kittyclaw log`

use std::io::IsTerminal;

use super::Exit;
use super::ui::Ui;
use crate::deploy::log::{self, LogRequest};
use crate::deploy::text::log as text;
use crate::error::Result;
use crate::model::{ChannelName, RunId};
use crate::workspace::Workspace;

/// Print what an attempt of `run` printed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw log\n  kittyclaw log ci-7 --attempt 1")]
pub struct LogArgs {
    /// The run's id [default: the latest]
    run: Option<RunId>,
    /// Only this channel's runs
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// This attempt [default: the run's last]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

impl LogArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            run,
            channel,
            attempt,
        } = self;
        let found = log::find(
            workspace,
            &LogRequest {
                run,
                channel,
                attempt,
            },
        )?;
        if !ui.json {
            ui.note(text::heading(&found.head));
        }
        if ui.json || std::io::stdout().is_terminal() {
            ui.show(&found, || text::output(&found))?;
        } else {
            ui.raw(&found.output)?;
        }
        Ok(Exit::OK)
    }
}
