//! `kittyclaw metrics`

use std::path::PathBuf;

use super::fleet::FleetFlags;
use super::views::{doubt, emit, exit_of_view};
use super::{Exit, Open, Ui};
use crate::error::Result;
use crate::overview::status::overview;
use crate::overview::text::metrics;

/// Print Prometheus metrics, for node_exporter's textfile collector
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw metrics --output /var/lib/node_exporter/kittyclaw.prom"
)]
pub struct MetricsArgs {
    /// Replace this file atomically, with mode 0644 [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl MetricsArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        let mut gauges = metrics::Gauges::default();
        let exit = if let Some(fleet) = self.fleet.overviews(ui)? {
            for (_, member) in &fleet.members {
                gauges.add_member(&member.name, member.outcome.is_ok());
                match &member.outcome {
                    Ok(overview) => gauges.add(Some(&member.name), overview),
                    Err(error) => ui.warn_of(&error.clone().within(&member.name)),
                }
            }
            exit_of_view(&fleet)
        } else {
            let workspace = open()?;
            let overview = overview(&workspace, None)?;
            gauges.add(workspace.given_name().as_deref(), &overview);
            doubt(&overview).into()
        };
        emit(ui, self.output.as_deref(), &gauges.render(), Some(0o644)).map(|()| exit)
    }
}
