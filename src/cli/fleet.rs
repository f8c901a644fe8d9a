//! `--fleet`: what its commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Exit;
use super::ui::Ui;
use crate::error::Result;
use crate::overview::fleet::{self, FleetMember, FleetStatus};
use crate::overview::text::fleet::Surveyed;
use crate::time::Span;
use crate::watchdog::rules::Health;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct FleetFlags {
    /// Do this for each repository in a folder, or in a file that lists them
    #[arg(long, value_name = "PATH", conflicts_with = "config")]
    pub fleet: Option<PathBuf>,
    /// How long each repository may take before it counts as unknown
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "45s",
        requires = "fleet"
    )]
    fleet_timeout: Span,
}

impl FleetFlags {
    /// `None` without `--fleet`. `health` says how an outcome stands.
    pub fn survey<T: Send + 'static>(
        &self,
        ui: Ui,
        work: impl Fn(&Workspace) -> Result<T> + Send + Sync + 'static,
        health: impl Fn(&T) -> Health,
    ) -> Result<Option<Surveyed<T>>> {
        let members = self
            .fleet
            .as_ref()
            .map(|path| self.visit(path, ui, move |workspace, _| work(workspace)));
        Ok(members
            .transpose()?
            .map(|members| Surveyed::new(members, health)))
    }

    pub fn visit<T: Send + 'static>(
        &self,
        path: &Path,
        ui: Ui,
        work: impl Fn(&Workspace, &dyn Fn(T)) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<FleetMember<T>>> {
        fleet::survey(
            path,
            self.fleet_timeout,
            Arc::new(ui),
            ui.measuring("repositories {wide_bar} {pos}/{len}"),
            work,
        )
    }
}

impl<T> Surveyed<T> {
    pub(super) fn exit(&self) -> Exit {
        match self.status {
            FleetStatus::Ok => Exit::OK,
            FleetStatus::Warn => Exit::WARN,
            FleetStatus::Unknown => Exit::UNKNOWN,
            FleetStatus::Alert => Exit::ALERT,
        }
    }
}
