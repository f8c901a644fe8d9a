//! `--fleet`: what its commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::Exit;
use super::ui::Ui;
use crate::error::Result;
use crate::overview::fleet::{self, FleetMember, FleetStatus};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::join;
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

/// What came of one command in each repository, worst first.
pub struct Surveyed<T> {
    pub members: Vec<(FleetStatus, FleetMember<T>)>,
    pub status: FleetStatus,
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
    pub fn new(members: Vec<FleetMember<T>>, health: impl Fn(&T) -> Health) -> Self {
        let mut members: Vec<_> = members
            .into_iter()
            .map(|member| (member.status(&health), member))
            .collect();
        members.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
        Self {
            status: members
                .first()
                .map_or(FleetStatus::Unknown, |(status, _)| *status),
            members,
        }
    }

    pub fn exit(&self) -> Exit {
        match self.status {
            FleetStatus::Ok => Exit::OK,
            FleetStatus::Warn => Exit::WARN,
            FleetStatus::Unknown => Exit::UNKNOWN,
            FleetStatus::Alert => Exit::ALERT,
        }
    }

    /// `{status, repositories}`, where each has its own keys from `keys`, or else `error`.
    pub fn json<'a, K: Serialize>(&'a self, keys: impl Fn(&'a T) -> K) -> serde_json::Value {
        let one = |(status, member): &'a (FleetStatus, FleetMember<T>)| {
            let mut json = match &member.outcome {
                Ok(outcome) => serde_json::json!(keys(outcome)),
                Err(error) => {
                    serde_json::json!({ "error": crate::overview::text::fleet::cause(error) })
                }
            };
            (json["name"], json["path"], json["status"]) = (
                member.name.as_str().into(),
                member.path.to_string_lossy().into(),
                status.to_string().into(),
            );
            json
        };
        serde_json::json!({ "status": self.status, "repositories": Vec::from_iter(self.members.iter().map(one)) })
    }

    /// A line for each repository, with what `gist` says of its outcome.
    pub fn lines(&self, gist: impl Fn(&T) -> String) -> Text {
        let row = |(status, member): &(FleetStatus, FleetMember<T>)| {
            [
                Cell::toned(*status),
                (&member.name).into(),
                member
                    .outcome
                    .as_ref()
                    .map_or_else(crate::overview::text::fleet::cause, &gist)
                    .into(),
            ]
        };
        table(["", "", ""], self.members.iter().map(row))
    }

    /// Each repository's own text, under its name.
    pub fn sections(&self, section: impl Fn(&T) -> Text) -> Text {
        self.members
            .iter()
            .enumerate()
            .fold(Text::default(), |text, (n, (status, member))| {
                let body = member.outcome.as_ref().map_or_else(
                    |error| Text::of(crate::overview::text::fleet::cause(error)),
                    &section,
                );
                text.lines((n > 0).then_some(""))
                    .tagged(*status, status, format!(" {}", member.name))
                    .then(body)
            })
    }

    /// How many stand each way, as `ok=18 warn=1 unknown=0 alert=1`.
    pub fn tally(&self) -> String {
        let all = [
            FleetStatus::Ok,
            FleetStatus::Warn,
            FleetStatus::Unknown,
            FleetStatus::Alert,
        ];
        join(
            all.map(|wanted| {
                format!(
                    "{wanted}={}",
                    self.members
                        .iter()
                        .filter(|(status, _)| *status == wanted)
                        .count()
                )
            }),
            " ",
        )
    }
}
