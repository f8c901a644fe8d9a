//! `kittyclaw watchdog check`

use std::path::Path;
use std::sync::Arc;

use crate::cli::fleet::FleetFlags;
use crate::cli::{Exit, Open, Ui, github, values};
use crate::error::Result;
use crate::overview::fleet::Roster;
use crate::overview::text::fleet::Surveyed;
use crate::overview::text::fleet_check;
use crate::sys::terminal::Text;
use crate::time::Span;
use crate::watchdog::check::{self, CheckRequest, Checked};
use crate::watchdog::text::check as text;

/// Judge each channel and queue, open and resolve incidents, and send what is owed
///
/// Exits 0, 1 or 2 for the worst verdict, or 3 if it could not look. With --quiet it prints only
/// when an incident opens, gains a reason, rises in level or resolves.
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
    /// Sync and judge, but record and send nothing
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
                ui.confirm(&(), || text::failure(error));
            }
        })
    }

    fn check_one(&self, open: Open<'_>, request: &CheckRequest, ui: Ui) -> Result<Exit> {
        let checked = check::check(&open()?, request, &|_| ())?;
        github::report("watchdog check", text::summary(&checked, ""));
        if !ui.quiet || !checked.events.is_empty() {
            Ui { quiet: false, ..ui }.confirm(&checked, || text::render(&checked, self.dry_run));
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
            fleet.members.iter().filter_map(|(_, member)| {
                Some((Some(member.name.as_str()), member.outcome.as_ref().ok()?))
            })
        };
        let all = || checked().chain(own.iter().flatten().map(|own| (None, own)));
        github::report(
            "watchdog check",
            all().flat_map(|(name, checked)| {
                text::summary(
                    checked,
                    &name.map(|name| format!("{name}: ")).unwrap_or_default(),
                )
            }),
        );
        let changes = Vec::from_iter(all().flat_map(|(name, checked)| {
            fleet_check::changes(name, checked, self.dry_run, ui.quiet)
        }));
        if !ui.quiet || !changes.is_empty() {
            let summary = || {
                if ui.quiet {
                    Text::default()
                } else {
                    fleet_check::render(&fleet)
                }
            };
            Ui { quiet: false, ..ui }
                .confirm(&fleet.json(|checked| checked), || summary().lines(&changes));
        }

        let has_unknown = own.is_err() || checked().count() < fleet.members.len();
        if self.verdicts_ok {
            let exits = all().map(|(_, checked)| own_health(checked, ui));
            return Ok(exits.fold(Exit::UNKNOWN.unless(!has_unknown), Exit::max));
        }
        let has_warnings = all().any(|(_, checked)| !checked.warnings.is_empty());
        Ok(match fleet.exit() {
            Exit::OK | Exit::WARN if has_unknown => Exit::UNKNOWN,
            Exit::OK if has_warnings => Exit::WARN,
            exit => exit,
        })
    }
}

/// The exit code under `--verdicts-ok`, which says only whether the watchdog can do its job.
fn own_health(checked: &Checked, ui: Ui) -> Exit {
    let mut faults = checked.unusable.clone();
    if !checked.unheard.is_empty() {
        faults.push(text::unheard(&checked.unheard));
    }
    for fault in faults
        .iter()
        .filter(|fault| !checked.warnings.contains(fault))
    {
        ui.warn(fault);
    }
    Exit::UNKNOWN.unless(!checked.is_impaired && faults.is_empty())
}
