//! `kittyclaw watchdog check`

use std::path::Path;
use std::sync::Arc;

use crate::cli::Open;
use crate::cli::fleet::{FleetFlags, Surveyed};
use crate::cli::{Exit, Ui, github, values};
use crate::error::Result;
use crate::overview::fleet::{FleetStatus, Roster};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::join;
use crate::time::Span;
use crate::watchdog::check::{self, CheckRequest, Checked, IncidentNews};
use crate::watchdog::rules::{Health, Verdict};

/// Judge each channel and queue, open and resolve incidents, and send what is owed
///
/// Exits 0, 1 or 2 for the worst verdict, or 3 if it could not look. With --quiet it prints only
/// when an incident opens, worsens or resolves.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw -C /srv/site watchdog check --quiet\n  \
    kittyclaw watchdog check --channel daily --max-age 26h --dry-run"
)]
#[command(mut_arg("fleet", |fleet| fleet.conflicts_with(clap::builder::Resettable::Reset)))]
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
    /// Exit 0 whatever the verdicts; but 3 if it could not look, or if an incident has reached nobody
    #[arg(long)]
    verdicts_ok: bool,
    #[command(flatten)]
    fleet: FleetFlags,
    /// Stop expecting this repository in the fleet's folder; repeatable
    #[arg(
        long,
        value_name = "NAME",
        requires = "fleet",
        conflicts_with = "dry_run"
    )]
    forget: Vec<String>,
}

impl CheckArgs {
    pub fn run(self, open: Open<'_>, config: Option<&Path>, ui: Ui) -> Result<Exit> {
        let request = CheckRequest {
            only: self.channel.clone(),
            max_age: self.max_age,
            dry_run: self.dry_run,
        };
        let exit = match &self.fleet.fleet {
            Some(path) => self.check_fleet(path, request, config, ui),
            None => self.check_one(open, &request, ui),
        };
        exit.inspect_err(|error| {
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

    fn check_one(&self, open: Open<'_>, request: &CheckRequest, ui: Ui) -> Result<Exit> {
        let checked = check::check(&open()?, request, &|_| ())?;
        github::report("watchdog check", summary(&checked, ""));
        if !ui.quiet || !checked.events.is_empty() {
            Ui { quiet: false, ..ui }.confirm(&checked, || text(&checked, self.dry_run));
        }
        Ok(if self.verdicts_ok {
            own_health(&checked, ui)
        } else {
            checked.status.into()
        })
    }

    fn check_fleet(
        &self,
        path: &Path,
        request: CheckRequest,
        config: Option<&Path>,
        ui: Ui,
    ) -> Result<Exit> {
        let roster = Roster::of(path);
        roster.forget(&self.forget)?;
        let members = self.fleet.visit(path, ui, move |workspace, judged| {
            check::check(workspace, &request, judged)
        })?;
        let own = (!self.dry_run).then(|| roster.check(&members, config, Arc::new(ui)));
        let own = own
            .transpose()
            .map_err(|error| ui.error(&error.within("the fleet's own check failed")));
        let fleet = Surveyed::new(members, |checked| checked.status);

        let checked = || {
            fleet
                .members
                .iter()
                .filter_map(|(_, member)| Some((Some(&member.name), member.outcome.as_ref().ok()?)))
        };
        let all = || checked().chain(own.iter().flatten().map(|own| (None, own)));
        github::report(
            "watchdog check",
            all().flat_map(|(name, checked)| {
                summary(
                    checked,
                    &name.map(|name| format!("{name}: ")).unwrap_or_default(),
                )
            }),
        );
        let changes = all().flat_map(|(name, checked)| {
            checked
                .events
                .iter()
                .map(move |event| (name, checked, event))
        });
        let changes = Vec::from_iter(changes.map(|(name, checked, event)| {
            let verdict = checked
                .checks
                .iter()
                .find(|it| ui.quiet && it.subject == event.subject);
            join(
                name.into_iter()
                    .cloned()
                    .chain([news(event, self.dry_run)])
                    .chain(verdict.map(|it| it.message.clone())),
                ": ",
            )
        }));
        if !ui.quiet || !changes.is_empty() {
            let summary = || {
                if ui.quiet {
                    Text::default()
                } else {
                    fleet_text(&fleet)
                }
            };
            Ui { quiet: false, ..ui }
                .confirm(&fleet.json(|checked| checked), || summary().lines(&changes));
        }

        let has_unknown = own.is_err() || checked().count() < fleet.members.len();
        Ok(match (self.verdicts_ok, fleet.exit()) {
            (true, _) => all()
                .map(|(_, checked)| own_health(checked, ui))
                .fold(Exit::UNKNOWN.unless(!has_unknown), Exit::max),
            (false, Exit::OK | Exit::WARN) if has_unknown => Exit::UNKNOWN,
            (false, exit) => {
                exit.max(Exit::WARN.unless(all().all(|(_, checked)| checked.warnings.is_empty())))
            }
        })
    }
}

/// A line for each verdict and warning, for a CI job's page.
fn summary(checked: &Checked, prefix: &str) -> Vec<(Health, String)> {
    let verdicts = checked
        .checks
        .iter()
        .map(|it| (it.status, format!("{prefix}{}: {}", it.subject, it.message)));
    let unusable = checked
        .unusable
        .iter()
        .filter(|why| !checked.warnings.contains(why));
    verdicts
        .chain(unusable.map(|why| (Health::Alert, format!("{prefix}{why}"))))
        .chain(
            checked
                .warnings
                .iter()
                .map(|warning| (Health::Warn, format!("{prefix}{warning}"))),
        )
        .collect()
}

/// The exit code under `--verdicts-ok`, which says only whether the watchdog can do its job.
fn own_health(checked: &Checked, ui: Ui) -> Exit {
    checked
        .unusable
        .iter()
        .filter(|why| !checked.warnings.contains(why))
        .for_each(|why| ui.warn(why));
    Exit::UNKNOWN.unless(!checked.is_impaired && checked.unusable.is_empty())
}

fn fleet_text(fleet: &Surveyed<Checked>) -> Text {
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
    head.then(fleet.lines(|checked| {
        crate::overview::text::fleet::gist(
            &checked.checks,
            checked.warnings.iter().map(String::as_str),
        )
    }))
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
        Health::Paused | Health::Ok => format!("{} {}", check.subject, check.word()),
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
            Cell::from(check.word()).tone(check.status.into()),
            (&check.subject).into(),
            (&check.message).into(),
        ]
    };
    head.then(table(["", "", ""], checked.checks.iter().map(row)))
        .lines(&checked.notes)
        .lines(checked.events.iter().map(|event| news(event, dry_run)))
}
