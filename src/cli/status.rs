//! `kittyclaw status`

use super::fleet::FleetFlags;
use super::{Exit, Open, Ui};
use crate::error::Result;
use crate::overview::status::overview;
use crate::overview::text::status;

/// Show what is wrong, whether to redeploy, and how everything else stands
///
/// It opens no incident and sends nothing. The exit codes are those of `watchdog check`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw status")]
pub struct StatusArgs {
    /// Only this channel or queue
    #[arg(long, value_name = "NAME", conflicts_with = "fleet")]
    channel: Option<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl StatusArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        if let Some(fleet) = self.fleet.overviews(ui)? {
            ui.show(&fleet.json(|overview| overview), || {
                fleet.lines(crate::overview::text::fleet::of_overview)
            })?;
            return Ok(fleet.exit());
        }
        let overview = overview(&open()?, self.channel.as_deref())?;
        ui.show(&overview, || status::render(&overview))?;
        Ok(overview.status.into())
    }
}
