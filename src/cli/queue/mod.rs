//! `kittyclaw queue`

mod add;
mod check;
mod done;
mod drop;
mod history;
mod horizon;
mod lag;
mod next;
mod project;
mod realign;
mod release;
mod replay;
mod restore;
mod rewrite;
mod send;
mod swap;

use std::path::PathBuf;

use super::{Exit, Ui};
use crate::error::Result;
use crate::ledger::policy::Purpose;
use crate::model::QueueName;
use crate::queue::QueueSelector;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct QueueArgs {
    #[command(subcommand)]
    command: Command,
    /// The queue, if several are configured
    #[arg(long, global = true, value_name = "NAME")]
    queue: Option<QueueName>,
    /// The queue's file [default: its `path`, else content/posts-drafts/stock.jsonl]
    #[arg(long, global = true, value_name = "PATH")]
    file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    Lag(lag::LagArgs),
    Project(project::ProjectArgs),
    Horizon(horizon::HorizonArgs),
    History(history::QueueHistoryArgs),
    Replay(replay::ReplayArgs),
    Check(check::GateArgs),
    Realign(realign::RealignArgs),
    Add(add::AddArgs),
    Swap(swap::SwapArgs),
    Restore(restore::RestoreArgs),
    Drop(drop::DropArgs),
    Send(send::SendArgs),
    Next(next::NextArgs),
    Done(done::DoneArgs),
    Release(release::ReleaseArgs),
    /// Git's merge driver for a queue
    #[command(hide = true)]
    Merge {
        base: PathBuf,
        ours: PathBuf,
        theirs: PathBuf,
    },
}

impl QueueArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let selector = QueueSelector {
            name: self.queue,
            file: self.file,
        };
        let selected = || selector.one(workspace, Purpose::Verdict);
        let to_post = || selector.one(workspace, Purpose::Effect);
        match self.command {
            Command::Lag(command) => command.run(&selected()?, ui),
            Command::Project(command) => command.run(&selected()?, ui),
            Command::Horizon(command) => command.run(&selected()?, ui),
            Command::History(command) => command.run(&selected()?, ui),
            Command::Replay(command) => command.run(&selected()?, ui),
            Command::Check(command) => command.run(workspace, &selector, ui),
            Command::Realign(command) => command.run(&selected()?, ui),
            Command::Add(command) => command.run(&selected()?, ui),
            Command::Swap(command) => command.run(&selected()?, ui),
            Command::Restore(command) => command.run(&selected()?, ui),
            Command::Drop(command) => command.run(&selected()?, ui),
            Command::Send(command) => command.run(workspace, &selector, ui),
            Command::Merge { base, ours, theirs } => {
                Ok(Exit::WARN.unless(selected()?.merge(&base, &ours, &theirs)?))
            }
            Command::Next(command) => command.run(&to_post()?, ui),
            Command::Done(command) => command.run(workspace, &selector, ui),
            Command::Release(command) => command.run(&selected()?, ui),
        }
    }
}
