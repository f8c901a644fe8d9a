//! `kittyclaw doctor`

use serde_json::json;

use super::fleet::FleetFlags;
use super::{Exit, Ui};
use crate::error::Result;
use crate::overview::doctor::{self, Diagnosis};
use crate::overview::text;
use crate::watchdog::rules::Health;

/// Find out whether this repository is really protected, and how to mend it
///
/// It looks for a watchdog that has never run here, or has been silent for twice its last interval (at least 1 hour,
/// at most 25); a channel that nothing says is due, or whose `paths` match no file; no notifier, or one that lacks its variable or has failed; and routing
/// that matches nothing or reaches nobody.
///
/// It also looks for damage anywhere in the journal; old logs that are not imported; a shallow clone; a CI runner
/// without sync, or a sync that has never worked or now fails; a config that has vanished or left its seal; and a
/// queue that cannot be read or that the gate does not guard. It says whose time zone rules are in use, and
/// whether KITTYCLAW_NOW is set.
///
/// The checks are named watchdog, channel, paths, notify, routing, journal, import, clone, sync, config, seal, queue, hook,
/// clock and zones.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw doctor")]
pub struct DoctorArgs {
    #[command(flatten)]
    fleet: FleetFlags,
}

impl DoctorArgs {
    pub fn run(self, open: super::Open<'_>, ui: Ui) -> Result<Exit> {
        let worst = |findings: &Vec<Diagnosis>| {
            findings
                .iter()
                .map(|finding| finding.status)
                .fold(Health::Ok, Health::max)
        };
        if let Some(fleet) =
            self.fleet
                .survey(ui, |workspace| doctor::examine(workspace, |_, _| ()), worst)?
        {
            let wrong = |findings: &Vec<Diagnosis>| {
                text::doctor::diagnoses(&Vec::from_iter(
                    findings.iter().filter(|finding| finding.fix.is_some()),
                ))
            };
            ui.show(
                &fleet.json(|findings| json!({ "checks": findings })),
                || fleet.sections(wrong),
            )?;
            return Ok(fleet.exit());
        }
        let findings = doctor::examine(&open()?, ui.reading())?;
        ui.show(
            &json!({ "status": worst(&findings), "checks": findings }),
            || text::doctor::diagnoses(&Vec::from_iter(&findings)),
        )?;
        Ok(worst(&findings).into())
    }
}
