//! `kittyclaw watchdog check`

use serde::Serialize;

use crate::cli::context::Synced;
use crate::cli::{Context, Exit, Ui, values};
use crate::config::Config;
use crate::error::Result;
use crate::journal::{Draft, Snapshot};
use crate::model::record::{Body, Id, IncidentChange, IncidentEvent};
use crate::notify;
use crate::ops::{Health, Pulse, Verdict, Watchlist, incidents};
use crate::sys::text::join;
use crate::time::{Instant, Span};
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
pub struct Check {
    /// Only this channel or queue; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    channel: Vec<String>,
    /// Need a success no older than this, whatever the schedule; incidents follow it, unless --dry-run
    #[arg(long, value_name = "DURATION")]
    max_age: Option<Span>,
    /// Write and send nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Checked {
    status: Health,
    checked_at: Instant,
    opened: Vec<Id>,
    updated: Vec<Id>,
    resolved: Vec<Id>,
    checks: Vec<Verdict>,
    /// What was wrong with the sync before it.
    warnings: Vec<String>,
    #[serde(skip)]
    changes: Vec<(IncidentChange, Option<Id>)>,
}

impl Check {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Context {
            repo, journal, ui, ..
        } = context;
        let config = context.config()?;
        let synced = if self.dry_run {
            Synced::default()
        } else {
            context.sync_to_judge(&config)?
        };
        let watchlist = Watchlist::load(repo, &config, &self.channel, self.max_age)?;
        let mut checked = if self.dry_run {
            decide(&watchlist, &config, &journal.read()?)?
        } else {
            let mut writer = journal.lock()?;
            let mut checked = decide(&watchlist, &config, &writer)?;
            let stored = writer.append(
                checked
                    .changes
                    .iter()
                    .map(|(change, _)| Draft::from(Body::Incident(change.clone()))),
            )?;
            checked.applied(stored.iter().map(|stored| stored.record.id));
            Pulse::record(journal, writer.now);
            checked
        };
        checked.status = checked.status.max(synced.health());
        checked.warnings = synced.warnings;
        let mut exit = Exit::from(checked.status);
        let ui = Ui {
            quiet: ui.quiet && checked.changes.is_empty(),
            ..*ui
        };
        if !ui.quiet {
            ui.confirm(&checked, || checked.text(self.dry_run));
        }
        if !self.dry_run {
            let undelivered = notify::deliver(journal, &config, context.root(&config));
            let mut warnings =
                undelivered.unwrap_or_else(|error| vec![format!("cannot notify: {error}")]);
            if synced.reached {
                context.try_sync(&config);
            }
            warnings.extend(notify::heartbeats(&config));
            warnings.iter().for_each(|warning| ui.warn(warning));
            exit = exit.max(Exit::WARN.unless(warnings.is_empty()));
        }
        Ok(exit)
    }
}

fn decide(watchlist: &Watchlist<'_>, config: &Config, snapshot: &Snapshot) -> Result<Checked> {
    let (state, checks) = (snapshot.state()?, watchlist.judge(snapshot)?);
    let hearers = config
        .notifiers
        .iter()
        .filter(|(_, notifier)| notifier.hears_incidents());
    let hearers: Vec<_> = hearers.map(|(name, _)| name.clone()).collect();
    let changes = incidents::changes(&checks, state, watchlist.is_full(), &hearers, snapshot.now);
    let id_of = |change: &IncidentChange| {
        state
            .incidents
            .get(&change.subject)
            .map(|incident| incident.id)
    };
    let changes = changes
        .iter()
        .map(|change| (change.clone(), id_of(change)))
        .collect();
    let (opened, updated, resolved, warnings) = Default::default();
    Ok(Checked {
        status: Health::worst(&checks),
        checked_at: snapshot.now,
        opened,
        updated,
        resolved,
        checks,
        warnings,
        changes,
    })
}

impl Checked {
    /// Takes note of the ids of the records that the changes became.
    fn applied(&mut self, records: impl Iterator<Item = Id>) {
        for ((change, incident), record) in self.changes.iter_mut().zip(records) {
            let id = *incident.get_or_insert(record);
            match change.event {
                IncidentEvent::Opened => self.opened.push(id),
                IncidentEvent::Resolved => self.resolved.push(id),
                IncidentEvent::Updated | IncidentEvent::Acknowledged => self.updated.push(id),
            }
            for check in self
                .checks
                .iter_mut()
                .filter(|check| check.subject == change.subject)
            {
                check.incident = Some(id).filter(|_| change.event != IncidentEvent::Resolved);
            }
        }
    }

    /// The first line is a Nagios plugin's, where `|` starts the figures.
    fn text(&self, dry_run: bool) -> Text {
        let word = match self.status {
            Health::Paused | Health::Ok => "OK",
            Health::Warn => "WARNING",
            Health::Alert => "CRITICAL",
        };
        let with = |status| {
            self.checks
                .iter()
                .filter(move |check| check.status == status)
        };
        let summary = join(
            with(self.status)
                .chain(with(Health::Paused))
                .map(|check| match check.status {
                    Health::Paused | Health::Ok => format!("{} {}", check.subject, check.status),
                    Health::Warn | Health::Alert => {
                        format!("{} {}", check.subject, join(&check.reasons, "+"))
                    }
                })
                .chain(self.warnings.iter().cloned()),
            ", ",
        );
        let figures = join(
            [Health::Ok, Health::Warn, Health::Alert]
                .map(|status| format!("{status}={}", with(status).count())),
            " ",
        );
        let head = Text::default().tagged(
            self.status,
            format!("KITTYCLAW {word}"),
            format!(" - {} | {figures}", summary.replace('|', "/")),
        );
        let rows = self.checks.iter().map(|check| {
            [
                Cell::toned(check.status),
                (&check.subject).into(),
                (&check.message).into(),
            ]
        });
        head.then(table(["", "", ""], rows))
            .lines(self.changes.iter().map(
                |(IncidentChange { event, subject, .. }, id)| match id {
                    Some(id) if !dry_run => {
                        format!("{event} incident {} for {subject}", id.short())
                    }
                    _ => format!("a real check would have {event} an incident for {subject}"),
                },
            ))
    }
}
