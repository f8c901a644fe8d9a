//! `kittyclaw incident`

use super::{Exit, Ui, values};
use crate::error::Result;
use crate::ledger::state::{Incident, Phase};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::join;
use crate::time::UTC;
use crate::watchdog::incident;
use crate::watchdog::rules::Health;
use crate::watchdog::rules::incidents::IncidentMoment;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum IncidentCommand {
    /// List incidents, oldest first
    #[command(after_help = "Example:\n  kittyclaw incident list --open")]
    List {
        /// Only those that are open
        #[arg(long)]
        open: bool,
    },
    /// Show an incident's timeline
    #[command(after_help = "Example:\n  kittyclaw incident show 3f9a1c")]
    Show {
        /// The start of its id
        #[arg(value_parser = values::name::<String>)]
        id: String,
    },
    /// Acknowledge an open incident, which stops its reminders
    #[command(after_help = "Example:\n  kittyclaw incident ack 3f9a1c --message 'looking into it'")]
    Ack {
        /// The start of its id
        #[arg(value_parser = values::name::<String>)]
        id: String,
        /// A note for its timeline
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
}

impl IncidentCommand {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        match self {
            Self::List { open } => list(workspace, ui, open)?,
            Self::Show { id } => show(workspace, ui, &id)?,
            Self::Ack { id, message } => {
                let incident = incident::acknowledge(workspace, &id, message.as_deref())?;
                let text = format!(
                    "acknowledged incident {} for {}",
                    incident.id.short(),
                    incident.subject
                );
                ui.confirm(&incident, || Text::of(text));
            }
        }
        Ok(Exit::OK)
    }
}

fn list(workspace: &Workspace, ui: Ui, only_open: bool) -> Result<()> {
    let listed = incident::list(workspace, only_open)?;
    let row = |incident: &Incident| {
        let lasted = incident.resolved_at.unwrap_or(workspace.now()) - incident.opened_at;
        let state = if incident.status == Phase::Open {
            "open for"
        } else {
            "resolved after"
        };
        [
            incident.id.short().into(),
            (&incident.subject).into(),
            Cell::toned(Health::from(incident.level)),
            incident.opened_at.in_zone(UTC).format("%F %R").into(),
            format!("{}; {state} {lasted}", join(&incident.reasons, ", ")).into(),
        ]
    };
    ui.show(&listed, || match listed.is_empty() {
        true => Text::of(if only_open {
            "no open incidents"
        } else {
            "no incidents"
        }),
        false => table(
            ["ID", "SUBJECT", "LEVEL", "OPENED (UTC)", "STATUS"],
            listed.iter().map(row),
        ),
    })
}

fn show(workspace: &Workspace, ui: Ui, id: &str) -> Result<()> {
    let story = incident::show(workspace, id)?;
    let Incident {
        id,
        subject,
        status,
        level,
        reasons,
        ..
    } = &story.incident;
    let row = |moment: &IncidentMoment| {
        [
            moment.at.in_zone(UTC).into(),
            moment.event.into(),
            Cell::maybe(moment.by.actor.as_ref().map(|_| &moment.by)),
            moment.message.as_deref().unwrap_or_default().into(),
        ]
    };
    ui.show(&story, || {
        Text::of(format!(
            "incident {} for {subject} is {status}: {level} ({})",
            id.short(),
            join(reasons, ", ")
        ))
        .then(table(["", "", "", ""], story.timeline.iter().map(row)))
    })
}
