//! `kittyclaw status|report|metrics`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Open;
use super::fleet::{FleetFlags, Surveyed};
use super::{Exit, Ui, values};
use crate::error::Result;
use crate::overview::report;
use crate::overview::status::{Overview, overview};
use crate::overview::text::{html, metrics, status};
use crate::sys::disk;
use crate::sys::terminal::Text;
use crate::time::UTC;
use crate::watchdog::rules::Health;

/// Show what is wrong, whether to redeploy, and how everything else stands
///
/// It opens no incident and sends nothing. The exit codes are those of `watchdog check`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw status")]
pub struct StatusArgs {
    #[command(flatten)]
    fleet: FleetFlags,
}

/// Write one self-contained HTML page of slots, incidents and queue lag
///
/// It has no script, and suits light and dark screens of any width. Every state has a shape as well as a colour.
///
/// For a channel it shows what is live, a calendar of slots or receipts, successes a week, the share of failures and
/// the median time to recover. For a queue it shows the daily lag, and the first 30 rows' labels against their
/// projected times. It also has the timeline and the last 50 incidents.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw report --output report.html")]
pub struct ReportArgs {
    /// The page to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME", default_value = "365d")]
    since: String,
    #[command(flatten)]
    fleet: FleetFlags,
}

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

/// Whether a view's verdicts are in doubt. Its exit code says that, and nothing of the verdicts themselves.
fn doubt(overview: &Overview) -> Health {
    if overview.warnings.is_empty() {
        Health::Ok
    } else {
        Health::Warn
    }
}

/// As [`doubt`], for a fleet.
fn exit_of_view(fleet: &Surveyed<Overview>) -> Exit {
    let each = fleet.members.iter().map(|(_, member)| {
        member
            .outcome
            .as_ref()
            .map_or(Exit::UNKNOWN, |overview| doubt(overview).into())
    });
    each.fold(Exit::OK, Exit::max)
}

fn emit(ui: Ui, output: Option<&Path>, text: &str, mode: Option<u32>) -> Result<()> {
    match output.filter(|path| *path != Path::new("-")) {
        None if ui.json => ui.show(&json!({ "text": text }), Text::default)?,
        None => ui.raw(text.as_bytes())?,
        Some(path) => {
            disk::replace(path, text.as_bytes(), mode)?;
            ui.confirm(&json!({ "output": path.to_string_lossy() }), || {
                Text::of(format!("wrote {}", path.display()))
            });
        }
    }
    Ok(())
}

impl FleetFlags {
    fn overviews(&self, ui: Ui) -> Result<Option<Surveyed<Overview>>> {
        self.survey(ui, overview, |overview| overview.status)
    }
}

impl StatusArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        if let Some(fleet) = self.fleet.overviews(ui)? {
            ui.show(&fleet.json(|overview| overview), || {
                fleet.lines(crate::overview::text::fleet::of_overview)
            })?;
            return Ok(fleet.exit());
        }
        let overview = overview(&open()?)?;
        ui.show(&overview, || status::render(&overview))?;
        Ok(overview.status.into())
    }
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
            let overview = overview(&workspace)?;
            gauges.add(workspace.given_name().as_deref(), &overview);
            doubt(&overview).into()
        };
        emit(ui, self.output.as_deref(), &gauges.render(), Some(0o644)).map(|()| exit)
    }
}

impl ReportArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        let (page, exit) = if let Some(fleet) = self.fleet.overviews(ui)? {
            (
                html::fleet::render(fleet.status, &fleet.members),
                exit_of_view(&fleet),
            )
        } else {
            let workspace = open()?;
            let since = values::since("--since", &self.since, UTC, workspace.now())?.instant;
            let report = report::report(&workspace, since, ui.walking())?;
            (html::render(&report), doubt(&report.overview).into())
        };
        emit(ui, Some(&self.output), &page, None).map(|()| exit)
    }
}
