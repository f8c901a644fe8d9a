//! `kittyclaw watchdog`

mod check;

use clap::ArgGroup;
use serde::Serialize;

use super::{Context, Exit, Ui, values};
use crate::error::{Error, Result};
use crate::journal::Draft;
use crate::model::record::{Body, Pause};
use crate::rules::Outcome;
use crate::sys::text::join;
use crate::time::{Instant, Span, UTC};
use crate::views::terminal::{Cell, Text, table};
use crate::{ops as watchdog, views as report};

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Check),
    /// Stop judging a channel or queue for a while
    #[command(group(ArgGroup::new("end").required(true)))]
    #[command(after_help = "Example:\n  kittyclaw watchdog pause daily --for 3d")]
    Pause {
        /// A channel or queue
        name: String,
        /// For this long
        #[arg(long = "for", value_name = "DURATION", group = "end")]
        span: Option<Span>,
        /// Until this time, in UTC unless it has an offset
        #[arg(long, value_name = "TIME", group = "end", value_parser = values::instant)]
        until: Option<Instant>,
    },
    /// End a pause early
    #[command(after_help = "Example:\n  kittyclaw watchdog resume daily")]
    Resume {
        /// A channel or queue
        name: String,
    },
    History(History),
}

/// Show how each past slot went
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw watchdog history --channel daily --since 2026-08-01")]
pub struct History {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// From this time, or this long ago [default: 30d, or the first receipt if that is later]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl Command {
    pub fn run(self, context: Result<Context>, ui: Ui) -> Result<Exit> {
        match self {
            Self::Check(check) => {
                context
                    .and_then(|context| check.run(&context))
                    .inspect_err(|error| {
                        // A monitor reads only standard output.
                        if !ui.json {
                            ui.confirm(&(), || {
                                Text::of(format!(
                                    "KITTYCLAW UNKNOWN - {}",
                                    error.message.replace('|', "/")
                                ))
                            });
                        }
                    })
            }
            Self::Pause { name, span, until } => pause(&context?, &name, |now| {
                until.or(span.map(|span| now + span))
            }),
            Self::Resume { name } => pause(&context?, &name, |_| None),
            Self::History(history) => history.run(&context?),
        }
    }
}

fn pause(
    context: &Context,
    name: &str,
    until: impl FnOnce(Instant) -> Option<Instant>,
) -> Result<Exit> {
    let config = context.config()?;
    context.try_sync(&config);
    let mut writer = context.journal.lock()?;
    let (state, now) = (writer.state()?, writer.now);
    let until = until(now);
    if let Some(until) = until.filter(|until| *until <= now) {
        return Err(Error::new(format!(
            "a pause must end in the future, and {} has passed",
            until.in_zone(UTC)
        )));
    }
    let mut subjects = watchdog::subjects_named(name, &config, state)?;
    subjects.retain(|subject| until.is_some() || state.pause_at(subject, now).is_some());
    writer.append(subjects.iter().map(|subject| {
        Draft::from(Body::Pause(Pause {
            subject: subject.clone(),
            until,
        }))
    }))?;
    drop(writer);
    context.ui.confirm(
        &serde_json::json!({ "subjects": subjects, "until": until }),
        || match until {
            Some(until) => Text::of(format!(
                "paused {} until {}",
                join(&subjects, " and "),
                until.in_zone(UTC)
            )),
            None if subjects.is_empty() => Text::of(format!("{name} is not paused")),
            None => Text::of(format!("resumed {}", join(&subjects, " and "))),
        },
    );
    context.try_sync(&config);
    Ok(Exit::OK)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PastSlot<'a> {
    channel: &'a str,
    slot: Instant,
    outcome: Outcome,
    success_at: Option<Instant>,
}

impl History {
    fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        context.sync_to_judge(&config)?;
        let snapshot = context.journal.read()?;
        let since = values::since(
            "--since",
            self.since.as_deref().unwrap_or("30d"),
            UTC,
            snapshot.now,
        )?
        .instant;
        let mut names = watchdog::channel_names(&config, snapshot.state()?);
        if let Some(name) = self.channel {
            watchdog::subjects_named(&name, &config, snapshot.state()?)?;
            names.retain(|known| *known == name);
        }
        let mut slots = Vec::new();
        for name in &names {
            let found = report::slots_of(
                &snapshot,
                name,
                &config.channel(name),
                since,
                self.since.is_none(),
            )?;
            slots.extend(found.iter().map(|slot| PastSlot {
                channel: name,
                slot: slot.at,
                outcome: slot.outcome,
                success_at: slot.covered_at,
            }));
        }
        slots.sort_by_key(|past| past.slot);
        let row = |past: &PastSlot<'_>| {
            let zone = config
                .channels
                .get(past.channel)
                .map_or(UTC, |channel| channel.zone);
            let success = Cell::maybe(past.success_at.map(|at| at.in_zone(zone)));
            [
                past.channel.into(),
                past.slot.in_zone(zone).into(),
                Cell::toned(past.outcome),
                success,
            ]
        };
        context.ui.show(&slots, || match slots.is_empty() {
            true => Text::of("no slots in that time; only a channel with a `schedule` has them"),
            false => table(
                ["CHANNEL", "SLOT", "OUTCOME", "SUCCESS"],
                slots.iter().map(row),
            ),
        })?;
        Ok(Exit::OK)
    }
}
