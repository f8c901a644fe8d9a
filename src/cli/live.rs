//! `kittyclaw live`

use super::fleet::FleetFlags;
use super::ui::Ui;
use super::{Exit, values};
use crate::deploy::live;
use crate::deploy::text::live as text;
use crate::error::Result;
use crate::model::ChannelName;
use crate::time::UTC;
use crate::workspace::Workspace;

/// Show which commit each channel and target is running, and the one to roll back to
///
/// With --contains it exits 0 if that commit is live on every target, 2 if not, and 3 if this clone
/// cannot tell. Otherwise it exits 0.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw live\n  kittyclaw live --contains 3f9a1c")]
pub struct LiveArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Say whether this commit has shipped, and when first
    #[arg(long, value_name = "REV", conflicts_with = "fleet")]
    contains: Option<String>,
    /// Say what was live at this time, or this long ago
    #[arg(long, value_name = "TIME", conflicts_with = "contains")]
    at: Option<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl LiveArgs {
    pub fn run(self, open: super::Open<'_>, ui: Ui) -> Result<Exit> {
        let Self {
            channel: only,
            contains: asked,
            at,
            fleet,
        } = self;
        let is_asked = asked.is_some();
        let look = move |workspace: &Workspace| match &at {
            Some(at) => {
                let at = values::since("--at", at, UTC, workspace.now())?.instant;
                Ok((live::live_at(workspace, only.as_ref(), at)?, at))
            }
            None => Ok((
                live::live(workspace, only.as_ref(), asked.as_deref())?,
                workspace.now(),
            )),
        };
        if let Some(fleet) =
            fleet.survey(ui, look.clone(), |_| crate::watchdog::rules::Health::Ok)?
        {
            ui.show(
                &fleet.json(|(live, _)| serde_json::json!({ "live": live })),
                || fleet.sections(|(live, now)| text::render(live, *now)),
            )?;
            return Ok(fleet.exit());
        }
        let (all, now) = look(&open()?)?;
        if !is_asked {
            ui.show(&all, || text::listing(&all, now))?;
            return Ok(Exit::OK);
        }

        ui.show(&all, || text::shipped(&all))?;
        let answers = Vec::from_iter(all.iter().map(|live| live.shipped?.contains));
        if answers.is_empty() || answers.contains(&Some(false)) {
            return Ok(Exit::ALERT);
        }
        Ok(Exit::UNKNOWN.unless(!answers.contains(&None)))
    }
}
