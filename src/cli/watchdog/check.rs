//! `kittyclaw watchdog check`

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::ops::Workspace;
use crate::ops::watchdog::check::{self, CheckRequest, Checked, IncidentNews};
use crate::rules::{Health, Verdict};
use crate::sys::text::join;
use crate::time::Span;
use crate::views::terminal::{Cell, Text, table};

/// Judge each channel and queue, open and resolve incidents, and send what is owed
///
/// Exits 0, 1 or 2 for the worst verdict, or 3 if it could not look. With --quiet it prints only
/// when an incident opens, worsens or resolves.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw -C /srv/site watchdog check --quiet\n  \
    kittyclaw watchdog check --channel daily --max-age 26h --dry-run"
)]
pub struct CheckArgs {
    /// Only this channel or queue; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::name::<String>)]
    channel: Vec<String>,
    /// Need a success no older than this, whatever the schedule; incidents follow it, unless --dry-run
    #[arg(long, value_name = "DURATION")]
    max_age: Option<Span>,
    /// Write and send nothing
    #[arg(long)]
    dry_run: bool,
}

impl CheckArgs {
    pub fn run(self, workspace: Result<Workspace>, ui: Ui) -> Result<Exit> {
        let request = CheckRequest {
            only: self.channel,
            max_age: self.max_age,
            dry_run: self.dry_run,
        };
        let checked = workspace
            .and_then(|workspace| check::check(&workspace, &request))
            .inspect_err(|error| {
                // A monitor reads only standard output.
                if !ui.json {
                    ui.confirm(&(), || {
                        Text::of(format!(
                            "KITTYCLAW UNKNOWN - {}",
                            error.message.replace('|', "/")
                        ))
                    });
                }
            })?;
        if !ui.quiet || !checked.events.is_empty() {
            Ui { quiet: false, ..ui }.confirm(&checked, || text(&checked, request.dry_run));
        }
        Ok(checked.status.into())
    }
}

/// The first line is a Nagios plugin's, where `|` starts the figures.
fn text(checked: &Checked, dry_run: bool) -> Text {
    let word = match checked.status {
        Health::Paused | Health::Ok => "OK",
        Health::Warn => "WARNING",
        Health::Alert => "CRITICAL",
    };
    let with = |status| {
        checked
            .checks
            .iter()
            .filter(move |check| check.status == status)
    };
    let gist = |check: &Verdict| match check.status {
        Health::Paused | Health::Ok => format!("{} {}", check.subject, check.status),
        Health::Warn | Health::Alert => format!("{} {}", check.subject, join(&check.reasons, "+")),
    };
    let gists = with(checked.status).chain(with(Health::Paused)).map(gist);
    let summary = join(gists.chain(checked.warnings.iter().cloned()), ", ").replace('|', "/");
    let figures = [Health::Ok, Health::Warn, Health::Alert]
        .map(|status| format!("{status}={}", with(status).count()));
    let head = Text::default().tagged(
        checked.status,
        format!("KITTYCLAW {word}"),
        format!(" - {summary} | {}", figures.join(" ")),
    );

    let row = |check: &Verdict| {
        [
            Cell::toned(check.status),
            (&check.subject).into(),
            (&check.message).into(),
        ]
    };
    let news = |IncidentNews {
                    subject,
                    event,
                    incident,
                }: &IncidentNews| match dry_run {
        true => format!("a real check would have {event} an incident for {subject}"),
        false => format!("{event} incident {} for {subject}", incident.short()),
    };
    head.then(table(["", "", ""], checked.checks.iter().map(row)))
        .lines(checked.events.iter().map(news))
}
