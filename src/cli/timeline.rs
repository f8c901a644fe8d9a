//! `kittyclaw timeline`

use std::ops::ControlFlow;

use super::fleet::FleetFlags;
use super::stream::{JsonArray, Table};
use super::{Exit, Open, Ui, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::overview::text::timeline as text;
use crate::overview::timeline::{EntrySink, timeline};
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
        let tell = move |workspace: &Workspace, visit: EntrySink<'_>| {
            let dates = values::period(since.as_deref(), until.as_deref(), UTC, workspace.now())?;
            timeline(workspace, channel.as_ref(), dates, visit)
        };
        let tell_member = tell.clone();
        let collect = move |workspace: &Workspace| {
            let mut entries = Vec::new();
            tell_member(workspace, &mut |entry| {
                entries.push(entry);
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(entries)
        };
        let Some(fleet) = fleet.survey(ui, collect, |_| Health::Ok)? else {
            let workspace = open()?;
            return stream(ui, |visit| tell(&workspace, visit)).map(|()| Exit::OK);
        };
        let mut all = Vec::new();
        for (_, member) in &fleet.members {
            match &member.outcome {
                Ok(entries) => all.extend(entries.iter().map(|entry| (&*member.name, entry))),
                Err(error) => ui.warn_of(&error.clone().within(&member.name)),
            }
        }
        all.sort_by_key(|(_, entry)| entry.at);
        ui.show(
            &fleet.json(|entries| serde_json::json!({ "timeline": entries })),
            || text::of_fleet(&all),
        )?;
        Ok(fleet.exit())
    }
}

/// Prints the entries as `tell` finds them.
fn stream(ui: Ui, tell: impl FnOnce(EntrySink<'_>) -> Result<()>) -> Result<()> {
    if ui.json {
        let mut array = JsonArray::new(None);
        tell(&mut |entry| array.push(&entry))?;
        return array.finish();
    } else if ui.quiet {
        return tell(&mut |_| Ok(ControlFlow::Break(())));
    }
    let mut table = Table::new(text::HEADINGS);
    tell(&mut |entry| {
        for row in text::rows(None, &entry) {
            if table.push(row)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    table.finish(text::NOTHING)
}
