//! Arguments in; text, JSON and an exit code out. A command makes a request of an operation, and
//! prints the outcome.

mod changes;
mod config;
mod deps;
mod doctor;
mod fleet;
mod freeze;
mod github;
mod help;
mod hook;
mod incident;
mod init;
mod journal;
mod live;
mod log;
mod manual;
mod metrics;
mod notify;
mod progress;
mod queue;
mod receipt;
mod report;
mod retry;
mod rollback;
mod run;
mod seal;
mod spinner;
mod stats;
mod status;
mod stream;
mod timeline;
mod ui;
mod unfreeze;
mod unseal;
mod values;
mod views;
mod watchdog;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};

use self::ui::Ui;
use crate::error::{Context, Error, Result};
use crate::ledger::policy::Prefer;
use crate::watchdog::rules::Health;
use crate::workspace::{Options, Workspace};

/// Deploy receipts, a watchdog and a post-queue gate for a git repository
#[derive(Parser)]
#[command(
    name = "kittyclaw",
    bin_name = "kittyclaw",
    version,
    max_term_width = 100
)]
#[command(
    after_help = "`kittyclaw help COMMAND` says more about one command.\nExit codes: 0 fine, 1 warning, 2 alert or refusal, 3 could not do it.\n\nExample:\n  kittyclaw init"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Use FILE instead of kittyclaw.toml; paths in it start at the worktree root
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sign with this SSH key, as loosening a sealed guard requires
    #[arg(long, global = true, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    /// Print only warnings and errors
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Init(init::InitArgs),
    Status(status::StatusArgs),
    /// Record and look up what was deployed
    #[command(subcommand, after_help = "Example:\n  kittyclaw receipt write")]
    Receipt(receipt::ReceiptCommand),
    /// Turn silence into one incident
    #[command(
        subcommand,
        after_help = "Example:\n  kittyclaw watchdog check --quiet"
    )]
    Watchdog(watchdog::WatchdogCommand),
    /// Look at incidents, and acknowledge them
    #[command(subcommand, after_help = "Example:\n  kittyclaw incident list --open")]
    Incident(incident::IncidentCommand),
    Run(run::RunArgs),
    Rollback(rollback::RollbackArgs),
    Log(log::LogArgs),
    Live(live::LiveArgs),
    Changes(changes::ChangesArgs),
    Stats(stats::StatsArgs),
    Timeline(timeline::TimelineArgs),
    /// See, stop or reset a channel's retries
    #[command(subcommand, after_help = "Example:\n  kittyclaw retry status")]
    Retry(retry::RetryCommand),
    Freeze(freeze::FreezeArgs),
    Unfreeze(unfreeze::UnfreezeArgs),
    Seal(seal::SealArgs),
    Unseal(unseal::UnsealArgs),
    /// Measure, check and plan a queue of posts
    #[command(after_help = "Example:\n  kittyclaw queue lag")]
    Queue(queue::QueueArgs),
    /// Manage the git hooks that guard the queue
    #[command(subcommand, after_help = "Example:\n  kittyclaw hook install")]
    Hook(hook::HookCommand),
    /// Find, verify, repair or share the journal
    #[command(subcommand, after_help = "Example:\n  kittyclaw journal verify")]
    Journal(journal::JournalCommand),
    /// Try the notifiers
    #[command(subcommand, after_help = "Example:\n  kittyclaw notify test")]
    Notify(notify::NotifyCommand),
    /// Check installed dependencies against their lockfile
    #[command(subcommand, after_help = "Example:\n  kittyclaw deps check")]
    Deps(deps::DepsCommand),
    Report(report::ReportArgs),
    Metrics(metrics::MetricsArgs),
    Doctor(doctor::DoctorArgs),
    Config(config::ConfigArgs),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    #[command(name = crate::process::SENTINEL, hide = true)]
    Sentinel,
    #[command(name = crate::process::output::RELAY, hide = true)]
    Relay {
        orders: String,
    },
}

/// Opens the repository, for a command that may work on a fleet instead.
type Open<'a> = &'a dyn Fn() -> Result<Workspace>;

/// The Nagios convention, except from `run`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Exit(u8);

impl Exit {
    const OK: Self = Self(0);
    const WARN: Self = Self(1);
    const ALERT: Self = Self(2);
    const UNKNOWN: Self = Self(3);

    fn unless(self, fine: bool) -> Self {
        if fine { Self::OK } else { self }
    }
}

impl From<Health> for Exit {
    fn from(health: Health) -> Self {
        Self(health.code())
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        if error.refusal.is_some() {
            Self::ALERT
        } else {
            Self::UNKNOWN
        }
    }
}

pub fn main() -> ExitCode {
    let Exit(code) = match parse(&arguments()) {
        Ok(cli) => {
            let ui = Ui {
                json: cli.global.json,
                quiet: cli.global.quiet,
            };
            dispatch(cli, ui).unwrap_or_else(|error| {
                ui.error(&error);
                let refused = error.refusal.map(|reason| format!("refused ({reason}): "));
                github::annotate(
                    Health::Alert,
                    &(refused.unwrap_or_default() + &error.message),
                );
                Exit::from(&error)
            })
        }
        Err(usage) => {
            let _ = usage.print();
            // clap's own code for bad usage is 2, which here would be an alert.
            Exit::UNKNOWN.unless(!usage.use_stderr())
        }
    };
    code.into()
}

/// Only the chosen command's flags are set up, since the rest would cost more than writing a receipt.
/// Help and complaints speak of the others too, so for those everything is set up.
fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(arguments).map_err(|brief| {
        if brief.kind() == clap::error::ErrorKind::DisplayVersion {
            return brief;
        }
        let mut whole = Cli::command();
        whole.build();
        help::grouped(whole)
            .try_get_matches_from(arguments)
            .err()
            .unwrap_or(brief)
    })
}

/// Through a link named `receipt` or `watchdog`, the binary is that group of commands.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let name = arguments
        .first()
        .and_then(|program| Path::new(program).file_name());
    if let Some(group) = name
        .filter(|name| *name == "receipt" || *name == "watchdog")
        .map(OsString::from)
    {
        arguments.insert(1, group);
    }
    arguments
}

fn dispatch(Cli { command, global }: Cli, ui: Ui) -> Result<Exit> {
    if let Some(dir) = &global.directory {
        std::env::set_current_dir(dir).context(|| format!("cannot change to {}", dir.display()))?;
    }
    let open = |prefer| {
        let here = std::env::current_dir().context(|| "cannot find the current directory")?;
        Workspace::open(
            &here,
            Options {
                config_file: global.config.clone(),
                prefer,
                key: global.key.clone(),
            },
            Arc::new(ui),
        )
    };
    let workspace = || open(Prefer::Main);
    match command {
        Command::Init(command) => command.run(&workspace()?, ui),
        Command::Status(command) => command.run(&workspace, ui),
        Command::Receipt(command) => command.run(&workspace()?, ui),
        Command::Watchdog(command) => command.run(&workspace, global.config.as_deref(), ui),
        Command::Incident(command) => command.run(&workspace()?, ui),
        Command::Run(command) => command.run(workspace()?, ui),
        Command::Rollback(command) => command.run(&workspace()?, ui),
        Command::Log(command) => command.run(&workspace()?, ui),
        Command::Live(command) => command.run(&workspace, ui),
        Command::Changes(command) => command.run(&workspace()?, ui),
        Command::Stats(command) => command.run(&workspace()?, ui),
        Command::Timeline(command) => command.run(&workspace, ui),
        Command::Retry(command) => command.run(&workspace()?, ui),
        Command::Freeze(command) => command.run(&workspace()?, ui),
        Command::Unfreeze(command) => command.run(&workspace()?, ui),
        Command::Seal(command) => command.run(&workspace()?, ui),
        Command::Unseal(command) => command.run(&workspace()?, ui),
        Command::Queue(command) => command.run(&open(Prefer::Current)?, ui),
        Command::Hook(command) => command.run(&workspace()?, ui),
        Command::Journal(command) => command.run(&workspace()?, ui),
        Command::Notify(command) => command.run(&workspace()?, ui),
        Command::Deps(command) => command.run(ui),
        Command::Report(command) => command.run(&workspace, ui),
        Command::Metrics(command) => command.run(&workspace, ui),
        Command::Doctor(command) => command.run(&workspace, ui),
        Command::Config(command) => command.run(ui),
        Command::Completions(command) => command.run(ui),
        Command::Man(command) => command.run(ui),
        Command::Relay { orders } => crate::process::output::relay(&orders)
            .map(|()| Exit::OK)
            .context(|| "relay"),
        Command::Sentinel => std::io::copy(&mut std::io::stdin(), &mut std::io::sink())
            .map(|_| Exit::OK)
            .context(|| "sentinel"),
    }
}
