//! `kittyclaw watchdog`

mod check;
mod history;

use clap::ArgGroup;

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::time::{Instant, Span};
use crate::watchdog::{pause, text};
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum WatchdogCommand {
    Check(check::CheckArgs),
    /// Stop judging a channel or queue for a while
    #[command(group(ArgGroup::new("end").required(true)))]
    #[command(after_help = "Example:\n  kittyclaw watchdog pause daily --for 3d")]
    Pause {
        #[command(flatten)]
        name: Named,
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
        #[command(flatten)]
        name: Named,
    },
    History(history::HistoryArgs),
}

// The channel or queue that is paused or resumed.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Named {
    /// A channel or queue
    name: Option<String>,
    /// The channel or queue, in place of the argument
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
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
            Self::Pause { name, span, until } => pause(&open()?, ui, name, |now| {
                until.or(span.map(|span| now + span))
            }),
            Self::Resume { name } => pause(&open()?, ui, name, |_| None),
            Self::History(history) => history.run(&open()?, ui),
        }
    }
}

fn pause(
    workspace: &Workspace,
    ui: Ui,
    named: Named,
    until: impl Fn(Instant) -> Option<Instant>,
) -> Result<Exit> {
    let name = &named
        .name
        .or(named.channel)
        .expect("clap requires one of them");
    let outcome = pause::pause(workspace, name, until)?;
    ui.confirm(&outcome, || text::pause::render(name, &outcome));
    Ok(Exit::OK)
}
