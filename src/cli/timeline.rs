//! `kittyclaw timeline`

use super::fleet::FleetFlags;
use super::{Exit, Open, Ui, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::overview::text::timeline::render;
use crate::overview::timeline::timeline;
use crate::time::UTC;
use crate::watchdog::rules::Health;
use crate::workspace::Workspace;

/// List deploys, failures, rollbacks, freezes and incidents, with who did each
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw timeline --since 2d")]
pub struct TimelineArgs {
    /// Only this channel, and what applies to every channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time; a date takes in its whole day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl TimelineArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        let Self {
            channel,
            since,
            until,
            fleet,
        } = self;
        let look = move |workspace: &Workspace| {
            timeline(
                workspace,
                channel.as_ref(),
                values::period(since.as_deref(), until.as_deref(), UTC, workspace.now())?,
            )
        };
        let Some(fleet) = fleet.survey(ui, look.clone(), |_| Health::Ok)? else {
            let entries = look(&open()?)?;
            return ui
                .show(&entries, || {
                    render(entries.iter().map(|entry| (None, entry)))
                })
                .map(|()| Exit::OK);
        };
        let mut all = Vec::new();
        for (_, member) in &fleet.members {
            match &member.outcome {
                Ok(entries) => all.extend(entries.iter().map(|entry| (Some(&*member.name), entry))),
                Err(error) => ui.warn_of(&error.clone().within(&member.name)),
            }
        }
        all.sort_by_key(|(_, entry)| entry.at);
        ui.show(
            &fleet.json(|entries| serde_json::json!({ "timeline": entries })),
            || render(all.into_iter()),
        )?;
        Ok(fleet.exit())
    }
}
