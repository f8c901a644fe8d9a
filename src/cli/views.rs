//! `kittyclaw status|report|metrics`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Exit, Ui, values};
use crate::error::Result;
use crate::ops::overview::{self, Overview};
use crate::ops::{Workspace, report};
use crate::sys::disk;
use crate::time::UTC;
use crate::views::terminal::Text;
use crate::views::{html, metrics, status};

/// Show what is wrong, whether to redeploy, and how everything else stands
///
/// It opens no incident and sends nothing. The exit codes are those of `watchdog check`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw status")]
pub struct StatusArgs;

/// Write one self-contained HTML page of slots, incidents and queue lag
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw report --output report.html")]
pub struct ReportArgs {
    /// The page to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME", default_value = "365d")]
    since: String,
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
}

/// Writes a view. The exit code says nothing of the verdicts in it, only whether they are in doubt.
fn emit(
    ui: Ui,
    overview: &Overview,
    output: Option<&Path>,
    text: &str,
    mode: Option<u32>,
) -> Result<Exit> {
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
    Ok(Exit::WARN.unless(overview.warnings.is_empty()))
}

impl StatusArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let overview = overview::overview(workspace)?;
        ui.show(&overview, || status::render(&overview))?;
        Ok(overview.status.into())
    }
}

impl MetricsArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let overview = overview::overview(workspace)?;
        let mut gauges = metrics::Gauges::default();
        gauges.add(workspace.given_name(), &overview);
        emit(
            ui,
            &overview,
            self.output.as_deref(),
            &gauges.render(),
            Some(0o644),
        )
    }
}

impl ReportArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let since = values::since("--since", &self.since, UTC, workspace.now())?.instant;
        let report = report::report(workspace, since, ui.walking())?;
        emit(
            ui,
            &report.overview,
            Some(&self.output),
            &html::render(&report),
            None,
        )
    }
}
