//! `kittyclaw unfreeze`

use super::ui::Ui;
use super::{Exit, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::workspace::text::guards as text;
use crate::workspace::{Workspace, freeze};

/// End a freeze early; exits 1 if another still holds the channel
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw unfreeze site")]
pub struct UnfreezeArgs {
    /// Only this channel's own freezes [default: all]
    #[arg(value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// The channel, in place of the argument
    #[arg(long = "channel", value_name = "NAME", conflicts_with = "channel", value_parser = values::name::<ChannelName>)]
    channel_flag: Option<ChannelName>,
}

impl UnfreezeArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = freeze::freeze(
            workspace,
            self.channel.or(self.channel_flag),
            |_| None,
            None,
        )?;
        let is_held = outcome
            .freezes
            .iter()
            .any(|frozen| frozen.channel.is_none());
        if is_held {
            ui.warn(
                "a freeze of every channel still holds it; `kittyclaw unfreeze` alone lifts that",
            );
        }
        ui.confirm(&outcome, || text::freezes(&outcome));
        Ok(Exit::WARN.unless(outcome.is_shared && !is_held))
    }
}
