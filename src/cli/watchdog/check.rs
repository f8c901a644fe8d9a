//! `kittyclaw watchdog check`

use crate::cli::Open;
use crate::cli::fleet::{FleetFlags, Surveyed};
use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::ops::fleet::FleetStatus;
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
    #[arg(long, value_name = "NAME", conflicts_with = "fleet", value_parser = values::name::<String>)]
    channel: Vec<String>,
    /// Need a success no older than this, whatever the schedule; incidents follow it, unless --dry-run
    #[arg(long, value_name = "DURATION")]
    max_age: Option<Span>,
    /// Write and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl CheckArgs {
    pub fn run(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        self.check(open, ui).inspect_err(|error| {
            // A monitor reads only standard output.
            if !ui.json {
                let word = if error.refusal.is_some() {
                    "CRITICAL"
                } else {
                    "UNKNOWN"
                };
                ui.confirm(&(), || {
                    Text::of(format!(
                        "KITTYCLAW {word} - {}",
                        error.message.replace('|', "/")
                    ))
                });
            }
        })
    }

    fn check(self, open: Open<'_>, ui: Ui) -> Result<Exit> {
        let (
            Self {
                channel: only,
                max_age,
                dry_run,
                fleet,
            },
            loud,
        ) = (self, Ui { quiet: false, ..ui });
        let request = CheckRequest {
            only,
            max_age,
            dry_run,
        };
        let each = request.clone();
        if let Some(fleet) = fleet.survey(
            ui,
            move |workspace| check::check(workspace, &each),
            |checked| checked.status,
        )? {
            let has_news = fleet.members.iter().any(|(_, member)| {
                !member
                    .outcome
                    .as_ref()
                    .is_ok_and(|checked| checked.events.is_empty())
            });
            if !ui.quiet || has_news {
                loud.confirm(&fleet.json(|checked| checked), || {
                    fleet_text(&fleet, dry_run)
                });
            }
            return Ok(fleet.exit());
        }
        let checked = check::check(&open()?, &request)?;
        if !ui.quiet || !checked.events.is_empty() {
            loud.confirm(&checked, || text(&checked, dry_run));
        }
        Ok(checked.status.into())
    }
}

fn fleet_text(fleet: &Surveyed<Checked>, dry_run: bool) -> Text {
    let word = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][usize::from(fleet.exit().0)];
    let wrong = join(
        fleet
            .members
            .iter()
            .filter(|(status, _)| *status != FleetStatus::Ok)
            .map(|(_, member)| &member.name),
        ", ",
    );
    let summary = if wrong.is_empty() {
        "all ok".into()
    } else {
        wrong.replace('|', "/")
    };
    let head = Text::default().tagged(
        fleet.status,
        format!("KITTYCLAW {word}"),
        format!(" - {summary} | {}", fleet.tally()),
    );
    let events = fleet.members.iter().flat_map(|(_, member)| {
        member
            .outcome
            .iter()
            .flat_map(|checked| &checked.events)
            .map(|event| format!("{}: {}", member.name, news(event, dry_run)))
    });
    head.then(fleet.lines(|checked| {
        crate::views::fleet::gist(&checked.checks, checked.warnings.iter().map(String::as_str))
    }))
    .lines(events)
}

fn news(
    IncidentNews {
        subject,
        event,
        incident,
    }: &IncidentNews,
    dry_run: bool,
) -> String {
    match dry_run {
        true => format!("a real check would have {event} an incident for {subject}"),
        false => format!("{event} incident {} for {subject}", incident.short()),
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
    head.then(table(["", "", ""], checked.checks.iter().map(row)))
        .lines(checked.events.iter().map(|event| news(event, dry_run)))
}
