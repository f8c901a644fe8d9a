//! `kittyclaw incident`

use super::{Context, Exit, values};
use crate::error::{Error, Result};
use crate::model::record::{Body, IncidentEvent};
use crate::rules::Health;
use crate::rules::incidents::{self, Moment};
use crate::state::{Incident, Phase};
use crate::time::UTC;
use crate::views::terminal::{Cell, Text, table};

#[derive(clap::Subcommand)]
pub enum Command {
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
        #[arg(value_parser = values::name)]
        id: String,
    },
    /// Acknowledge an open incident, which stops its reminders
    #[command(after_help = "Example:\n  kittyclaw incident ack 3f9a1c --message 'looking into it'")]
    Ack {
        /// The start of its id
        #[arg(value_parser = values::name)]
        id: String,
        /// A note for its timeline
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::List { open } => list(context, open)?,
            Self::Show { id } => show(context, &id)?,
            Self::Ack { id, message } => acknowledge(context, &id, message.as_deref())?,
        }
        Ok(Exit::OK)
    }
}

fn list(context: &Context, only_open: bool) -> Result<()> {
    context.try_sync(&context.config()?);
    let snapshot = context.journal.read()?;
    let all = incidents::stories(&snapshot)?
        .into_iter()
        .map(|story| story.incident);
    let listed: Vec<_> = all
        .filter(|incident| !only_open || incident.status == Phase::Open)
        .collect();
    let row = |incident: &Incident| {
        let lasted = incident.resolved_at.unwrap_or(snapshot.now) - incident.opened_at;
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
            format!("{}; {state} {lasted}", incident.reasons.join(", ")).into(),
        ]
    };
    context.ui.show(&listed, || match listed.is_empty() {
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

fn show(context: &Context, id: &str) -> Result<()> {
    context.try_sync(&context.config()?);
    let story = incidents::find(&context.journal.read()?, id)?;
    let Incident {
        id,
        subject,
        status,
        level,
        reasons,
        ..
    } = &story.incident;
    let row = |moment: &Moment| {
        [
            moment.at.in_zone(UTC).into(),
            moment.event.into(),
            moment.message.as_deref().unwrap_or_default().into(),
        ]
    };
    context.ui.show(&story, || {
        Text::of(format!(
            "incident {} for {subject} is {status}: {level} ({})",
            id.short(),
            reasons.join(", ")
        ))
        .then(table(["", "", ""], story.timeline.iter().map(row)))
    })
}

fn acknowledge(context: &Context, id: &str, message: Option<&str>) -> Result<()> {
    let config = context.config()?;
    context.try_sync(&config);
    let mut writer = context.journal.lock()?;
    let Incident {
        id: full_id,
        subject,
        status,
        acknowledged_at,
        ..
    } = incidents::find(&writer, id)?.incident;
    if status == Phase::Resolved {
        return Err(Error::refused(
            "resolved",
            format!("incident {} is resolved already", full_id.short()),
        ));
    }
    if acknowledged_at.is_none() || message.is_some() {
        writer.append_one(Body::Incident(incidents::bare(
            &subject,
            IncidentEvent::Acknowledged,
            message,
        )))?;
    }
    let incident = writer.known_state().incidents.get(&subject).cloned();
    drop(writer);
    context.ui.confirm(&incident, || {
        Text::of(format!(
            "acknowledged incident {} for {subject}",
            full_id.short()
        ))
    });
    context.try_sync(&config);
    Ok(())
}
