//! `kittyclaw queue`

mod check;
mod history;
mod look;
mod plan;
mod rewrite;
mod send;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Context, Exit};
use crate::config::{Config, DEFAULT_QUEUE, FILE_NAME, Queue};
use crate::error::{Context as _, Error, Result};
use crate::queue::{Document, Sent, Situation, Store};
use crate::receipt::post;
use crate::sys::disk;
use crate::sys::text::join;
use crate::time::Instant;

#[derive(clap::Args)]
pub struct Group {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
struct Choice {
    /// The queue, if several are configured
    #[arg(long, global = true, value_name = "NAME")]
    queue: Option<String>,
    /// The queue's file [default: its `path`, else content/posts-drafts/stock.jsonl]
    #[arg(long, global = true, value_name = "PATH")]
    file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    Lag(look::Lag),
    Project(look::Project),
    Horizon(look::Horizon),
    History(history::History),
    Check(check::Check),
    Realign(plan::Realign),
    Add(plan::Add),
    Swap(plan::Swap),
    Restore(plan::Restore),
    Drop(plan::Drop),
    Next(send::Next),
    Done(send::Done),
}

/// The one queue that a command is about.
struct Chosen<'a> {
    context: &'a Context,
    config: Config,
    name: String,
    queue: Queue,
}

/// A queue's file, and what the journal says has gone out.
struct Loaded {
    document: Document,
    sent: Vec<Sent>,
    now: Instant,
}

impl Group {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let chosen = || self.choice.one(context);
        match self.command {
            Command::Lag(command) => command.run(&chosen()?),
            Command::Project(command) => command.run(&chosen()?),
            Command::Horizon(command) => command.run(&chosen()?),
            Command::History(command) => command.run(&chosen()?),
            Command::Check(command) => command.run(context, &self.choice),
            Command::Realign(command) => command.run(&chosen()?),
            Command::Add(command) => command.run(&chosen()?),
            Command::Swap(command) => command.run(&chosen()?),
            Command::Restore(command) => command.run(&chosen()?),
            Command::Drop(command) => command.run(&chosen()?),
            Command::Next(command) => command.run(&chosen()?),
            Command::Done(command) => command.run(&chosen()?),
        }
    }
}

impl Choice {
    fn all(&self, context: &Context, config: &Config) -> Result<BTreeMap<String, Queue>> {
        let mut queues = config.queues.clone();
        if queues.is_empty() {
            queues.insert(DEFAULT_QUEUE.into(), Queue::default());
        }
        if let Some(name) = &self.queue {
            let known = join(queues.keys(), ", ");
            queues.retain(|other, _| other == name);
            if queues.is_empty() {
                return Err(Error::new(format!("{FILE_NAME} has no [queue.{name}]"))
                    .hint(format!("the queues are: {known}")));
            }
        }
        if let Some(file) = &self.file {
            let path = context
                .repo
                .worktree()
                .map_or(Ok(file.to_string_lossy().into()), |root| {
                    path_in(root, file)
                })?;
            if queues.values().any(|queue| queue.path == path) {
                queues.retain(|_, queue| queue.path == path);
            } else {
                let (name, queue) = only(queues)?;
                queues = [(name, Queue { path, ..queue })].into();
            }
        }
        Ok(queues)
    }

    fn one<'a>(&self, context: &'a Context) -> Result<Chosen<'a>> {
        let config = context.local_config()?;
        let (name, queue) = only(self.all(context, &config)?)?;
        Ok(Chosen {
            context,
            config,
            name,
            queue,
        })
    }
}

fn only(mut queues: BTreeMap<String, Queue>) -> Result<(String, Queue)> {
    let names = join(queues.keys(), ", ");
    let first = queues.pop_first().filter(|_| queues.is_empty());
    first.ok_or_else(|| {
        Error::new(format!("there are several queues: {names}")).hint("pick one with --queue")
    })
}

/// A path that was typed, from the worktree root; absolute if it lies outside.
pub fn path_in(root: &Path, typed: &Path) -> Result<String> {
    let folder = std::fs::canonicalize(disk::parent(typed))
        .or_else(|_| std::path::absolute(disk::parent(typed)));
    let path = folder
        .context(|| format!("cannot find {}", typed.display()))?
        .join(typed.file_name().unwrap_or_default());
    Ok(path
        .strip_prefix(root)
        .unwrap_or(&path)
        .to_string_lossy()
        .into_owned())
}

impl Chosen<'_> {
    fn store(&self) -> Result<Store<'_>> {
        Ok(Store::new(
            &self.context.repo,
            &self.queue,
            self.context.repo.require_worktree()?,
        ))
    }

    /// The file first, then the journal: `done` writes them the other way round, so a row that it
    /// is busy with is never seen without its receipt.
    fn load(&self, document: Document) -> Result<Loaded> {
        let snapshot = self.context.journal.read()?;
        snapshot.state()?;
        if snapshot.damage().is_some() {
            self.context.ui.warn(
                "the journal is damaged, so a post that was sent may look unsent; run `kittyclaw journal verify`",
            );
        }
        Ok(Loaded {
            sent: post::sent(&snapshot, &self.name, &self.queue, &document)?,
            document,
            now: snapshot.now,
        })
    }

    fn read(&self) -> Result<Loaded> {
        self.load(self.store()?.read()?)
    }
}

impl Loaded {
    fn situation<'a>(&'a self, queue: &'a Queue) -> Situation<'a> {
        Situation {
            queue,
            document: &self.document,
            sent: &self.sent,
            now: self.now,
        }
    }
}
