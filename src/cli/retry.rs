//! `kittyclaw retry`

use std::collections::BTreeSet;

use super::{Context, Exit, values};
use crate::error::{Error, Result};
use crate::model::record::{Body, Retry, RetryEvent};
use crate::ops as watchdog;
use crate::run::retry;
use crate::sys::text::join;
use crate::views::status;
use crate::views::terminal::Text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each channel's attempts, and when the next may start
    #[command(after_help = "Example:\n  kittyclaw retry status --channel daily")]
    Status {
        /// Only this channel
        #[arg(long, value_name = "NAME")]
        channel: Option<String>,
    },
    /// Cancel the armed retry, and hold `run --if-due` until the next slot
    #[command(after_help = "Example:\n  kittyclaw retry stop --channel daily")]
    Stop(Scope),
    /// Forget the count, the delay and any run that left no result
    #[command(after_help = "Example:\n  kittyclaw retry reset --channel daily")]
    Reset(Scope),
}

#[derive(clap::Args)]
pub struct Scope {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    channel: Option<String>,
    /// Only this subject [default: all]
    #[arg(long, value_name = "S", value_parser = values::name)]
    subject: Option<String>,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Status { channel } => show(context, channel)?,
            Self::Stop(scope) => scope.record(context, RetryEvent::Stopped, "stopped")?,
            Self::Reset(scope) => scope.record(context, RetryEvent::Reset, "reset")?,
        }
        Ok(Exit::OK)
    }
}

fn show(context: &Context, only: Option<String>) -> Result<()> {
    let config = context.config()?;
    context.sync_to_judge(&config)?;
    let snapshot = context.journal.read()?;
    let (state, now) = (snapshot.state()?, snapshot.now);
    let attempted = state
        .channels
        .iter()
        .filter(|(_, channel)| channel.streaks().next().is_some())
        .map(|(name, _)| name.clone());
    let names: BTreeSet<_> = only.map_or_else(
        || {
            attempted
                .chain(watchdog::channel_names(&config, state))
                .collect()
        },
        |name| [name].into(),
    );
    let of = |name: &String| {
        retry::standings(
            &context.journal,
            name,
            &config.channel(name),
            state.channel(name),
            now,
        )
    };
    let standings: Vec<_> = names.iter().flat_map(of).collect();
    context.ui.show(&standings, || {
        status::retries(&Vec::from_iter(&standings), now)
    })
}

impl Scope {
    fn record(self, context: &Context, event: RetryEvent, verb: &str) -> Result<()> {
        let config = context.config()?;
        let channel = self
            .channel
            .unwrap_or_else(|| config.default_channel().into());
        context.try_sync(&config);
        let mut writer = context.journal.lock()?;
        let state = writer.state()?;
        let known: BTreeSet<_> = watchdog::channel_names(&config, state)
            .into_iter()
            .chain(state.channels.keys().cloned())
            .collect();
        // A mistyped name would leave the real channel's retry running.
        let has_channels = !config.channels.is_empty() || !state.channels.is_empty();
        if has_channels && !known.contains(&channel) {
            return Err(Error::new(format!("there is no channel {channel:?}"))
                .hint(format!("pick one with --channel: {}", join(known, ", "))));
        }
        let message = format!(
            "{verb} the retries of {}",
            join([&channel].into_iter().chain(&self.subject), " on ")
        );
        let stored = writer.append_one(Body::Retry(Retry {
            channel,
            subject: self.subject,
            event,
            available_at: None,
            message: None,
        }))?;
        drop(writer);
        context.ui.confirm(&stored, || Text::of(message));
        context.try_sync(&config);
        Ok(())
    }
}
