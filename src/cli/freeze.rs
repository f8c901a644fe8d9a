//! `kittyclaw freeze`

use super::ui::Ui;
use super::{Exit, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::time::{Instant, Span};
use crate::workspace::text::guards as text;
use crate::workspace::{Workspace, freeze};

/// Refuse every run for a while, in every clone that syncs, and excuse the slots meanwhile
///
/// It exits 1 if the remote could not be told.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("end").required(true)))]
#[command(after_help = "Example:\n  kittyclaw freeze site --for 2d --message 'the sale'")]
pub struct FreezeArgs {
    /// The channel [default: all]
    #[arg(value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// The channel, in place of the argument
    #[arg(long = "channel", value_name = "NAME", conflicts_with = "channel", value_parser = values::name::<ChannelName>)]
    channel_flag: Option<ChannelName>,
    /// For this long
    #[arg(long = "for", value_name = "DURATION", group = "end")]
    span: Option<Span>,
    /// Until this time, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", group = "end", value_parser = values::instant)]
    until: Option<Instant>,
    /// Why; whoever is refused will read it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = values::name::<String>)]
    message: Option<String>,
}

impl FreezeArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = freeze::freeze(
            workspace,
            self.channel.or(self.channel_flag),
            |now| self.until.or(self.span.map(|span| now + span)),
            self.message,
        )?;
        if outcome
            .freezes
            .last()
            .is_some_and(|frozen| !frozen.excuses_slots)
        {
            ui.warn("the guards are sealed, so without --key it excuses no slot");
        }
        let policy = workspace.policy();
        if policy.rules().sync.is_none() && !policy.rules().is_only_clone {
            ui.warn("there is no `sync`, so the freeze holds in this clone only");
        }
        ui.confirm(&outcome, || text::freezes(&outcome));
        Ok(Exit::WARN.unless(outcome.is_shared))
    }
}
