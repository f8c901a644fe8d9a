//! `kittyclaw watchdog`

mod check;

use clap::ArgGroup;

use super::{Exit, Ui, values};
use crate::error::Result;
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::join;
use crate::time::{Instant, Span, UTC};
use crate::watchdog::history::{self, PastSlot};
use crate::watchdog::pause;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum WatchdogCommand {
    Check(check::CheckArgs),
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
    History(HistoryArgs),
}

/// Show how each past slot went
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw watchdog history --channel daily --since 2026-08-01")]
pub struct HistoryArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// From this time, or this long ago [default: 30d, or the first receipt if that is later]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl WatchdogCommand {
    pub fn run(
        self,
        open: crate::cli::Open<'_>,
        config: Option<&std::path::Path>,
        ui: Ui,
    ) -> Result<Exit> {
        match self {
            Self::Check(check) => check.run(open, config, ui),
            Self::Pause { name, span, until } => pause(&open()?, ui, &name, |now| {
                until.or(span.map(|span| now + span))
            }),
            Self::Resume { name } => pause(&open()?, ui, &name, |_| None),
            Self::History(history) => history.run(&open()?, ui),
        }
    }
}

fn pause(
    workspace: &Workspace,
    ui: Ui,
    name: &str,
    until: impl Fn(Instant) -> Option<Instant>,
) -> Result<Exit> {
    let outcome = pause::pause(workspace, name, until)?;
    let subjects = join(&outcome.subjects, " and ");
    ui.confirm(&outcome, || match outcome.until {
        Some(until) => Text::of(format!("paused {subjects} until {}", until.in_zone(UTC))),
        None if subjects.is_empty() => Text::of(format!("{name} is not paused")),
        None => Text::of(format!("resumed {subjects}")),
    });
    Ok(Exit::OK)
}

impl HistoryArgs {
    fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let since = self
            .since
            .map(|text| values::since("--since", &text, UTC, workspace.now()))
            .transpose()?;
        let slots = history::history(
            workspace,
            self.channel.as_deref(),
            since.map(|since| since.instant),
        )?;
        let row = |past: &PastSlot| {
            let success = Cell::maybe(past.success_at.map(|at| at.in_zone(past.zone)));
            [
                (&past.channel).into(),
                past.slot.in_zone(past.zone).into(),
                Cell::toned(past.outcome),
                success,
            ]
        };
        ui.show(&slots, || match slots.is_empty() {
            true => Text::of("no slots in that time; only a channel with a `schedule` has them"),
            false => table(
                ["CHANNEL", "SLOT", "OUTCOME", "SUCCESS"],
                slots.iter().map(row),
            ),
        })?;
        Ok(Exit::OK)
    }
}
