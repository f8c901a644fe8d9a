//! `kittyclaw changes`

use super::Exit;
use super::ui::Ui;
use crate::deploy::live::changes::{self, ChangesRequest};
use crate::deploy::text::changes as text;
use crate::error::Result;
use crate::model::ChannelName;
use crate::workspace::Workspace;

/// List the commits that are not yet live, or those between two deploys
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw changes\n  kittyclaw changes --from ci-6 --to ci-7")]
pub struct ChangesArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Only what this target lacks [default: what any lacks]
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    target: Option<String>,
    /// From this revision, or this run's commit [default: what is live]
    #[arg(long, value_name = "RUN|REV")]
    from: Option<String>,
    /// To this revision, or this run's commit [default: HEAD, or the branch that max_behind watches if that is newer]
    #[arg(long, value_name = "RUN|REV")]
    to: Option<String>,
}

impl ChangesArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            channel,
            target,
            from,
            to,
        } = self;
        let all = changes::changes(
            workspace,
            &ChangesRequest {
                channel,
                target,
                from,
                to,
            },
        )?;

        ui.show(&all, || text::render(&all))?;
        Ok(Exit::OK)
    }
}
