//! `kittyclaw freeze|unfreeze|seal|unseal`

use std::path::PathBuf;

use super::ui::Ui;
use super::{Exit, values};
use crate::error::Result;
use crate::model::ChannelName;
use crate::sys::terminal::Text;
use crate::sys::text::join;
use crate::time::{Instant, Span};
use crate::workspace::Workspace;
use crate::workspace::freeze::{self, FreezeOutcome};
use crate::workspace::seal::{self, SealOutcome};

/// Refuse every run for a while, in every clone, and excuse the slots meanwhile
///
/// It exits 1 if the remote could not be told.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("end").required(true)))]
#[command(after_help = "Example:\n  kittyclaw freeze site --for 2d --message 'the sale'")]
pub struct FreezeArgs {
    /// The channel [default: all]
    #[arg(value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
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

/// End a freeze early; exits 1 if another still holds the channel
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw unfreeze site")]
pub struct UnfreezeArgs {
    /// Only this channel's own freezes [default: all]
    #[arg(value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
}

/// Sign the guarding part of the config, so that loosening a guard takes a trusted key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw seal --key ~/.ssh/id_ed25519 --trust spare.pub")]
pub struct SealArgs {
    /// Also trust the public keys in this file; repeatable
    #[arg(long, value_name = "FILE")]
    trust: Vec<PathBuf>,
}

/// End the seal, and forget its keys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw unseal --key ~/.ssh/id_ed25519")]
pub struct UnsealArgs;

impl FreezeArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = freeze::freeze(
            workspace,
            self.channel,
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
        Ok(show_freezes(&outcome, ui))
    }
}

impl UnfreezeArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let outcome = freeze::freeze(workspace, self.channel, |_| None, None)?;
        let is_held = outcome
            .freezes
            .iter()
            .any(|frozen| frozen.channel.is_none());
        if is_held {
            ui.warn(
                "a freeze of every channel still holds it; `kittyclaw unfreeze` alone lifts that",
            );
        }
        Ok(show_freezes(&outcome, ui).max(Exit::WARN.unless(!is_held)))
    }
}

fn show_freezes(outcome: &FreezeOutcome, ui: Ui) -> Exit {
    ui.confirm(outcome, || {
        Text::default()
            .lines(&outcome.freezes)
            .lines(outcome.freezes.is_empty().then_some(if outcome.has_lifted {
                "the freeze is lifted"
            } else {
                "there was no freeze to lift"
            }))
    });
    Exit::WARN.unless(outcome.is_shared)
}

impl SealArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        Ok(show_seal(&seal::seal(workspace, &self.trust)?, ui))
    }
}

impl UnsealArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        Ok(show_seal(&seal::unseal(workspace)?, ui))
    }
}

fn show_seal(outcome: &SealOutcome, ui: Ui) -> Exit {
    let sealed = || {
        format!(
            "the guards are sealed; trusted keys: {}",
            join(&outcome.trusted, ", ")
        )
    };
    ui.confirm(outcome, || {
        Text::of(if outcome.sealed {
            sealed()
        } else {
            "the guards are not sealed".into()
        })
    });
    Exit::OK
}
