//! `kittyclaw notify`

use serde::Serialize;

use super::{Context, Exit};
use crate::config::FILE_NAME;
use crate::error::{Error, Result};
use crate::notify;
use crate::views::terminal::{Cell, Tone, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a trial notice, and record nothing
    #[command(after_help = "Example:\n  kittyclaw notify test ops")]
    Test {
        /// One notifier [default: all]
        name: Option<String>,
    },
}

#[derive(Serialize)]
struct Trial<'a> {
    notifier: &'a str,
    delivered: bool,
    error: Option<String>,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self::Test { name: only } = self;
        let config = context.config()?;
        let wanted = config
            .notifiers
            .iter()
            .filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name));
        let mut trials = Vec::new();
        for (name, notifier) in wanted {
            let error = notify::trial(notifier, context.root(&config), context.journal.clock.now())
                .err()
                .map(|failure| failure.cause);
            trials.push(Trial {
                notifier: name,
                delivered: error.is_none(),
                error,
            });
        }
        if trials.is_empty() {
            return Err(Error::new(format!(
                "{FILE_NAME} has no [notify.{}]",
                only.as_deref().unwrap_or("NAME")
            )));
        }
        let row = |trial: &Trial<'_>| match &trial.error {
            None => [
                trial.notifier.into(),
                Cell::from("delivered").tone(Tone::Good),
            ],
            Some(cause) => [
                trial.notifier.into(),
                Cell::from(format!("failed: {cause}")).tone(Tone::Bad),
            ],
        };
        context
            .ui
            .show(&trials, || table(["", ""], trials.iter().map(row)))?;
        Ok(Exit::WARN.unless(trials.iter().all(|trial| trial.delivered)))
    }
}
