//! `kittyclaw init|doctor`

use std::path::PathBuf;

use serde_json::json;

use super::fleet::FleetFlags;
use super::{Exit, Ui};
use crate::error::Result;
use crate::overview::doctor::{self, Diagnosis};
use crate::overview::init::{self, Initialised};
use crate::queue::adopt::{LOOKED_FOR, Learned};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{count, join};
use crate::watchdog::rules::Health;
use crate::workspace::Workspace;

/// Write a kittyclaw.toml fitted to this repository, and print the crontab line
///
/// It never replaces one, and it marks what it guessed. A channel's rhythm and targets come from the journal.
///
/// A queue is a tracked file or folder that is named like one, or that a scheduled workflow or its script names, but
/// never a log of sent posts. Fields go by their usual names. Its last 500 commits, or fewer if it is large, show
/// what each status means, and whether a second file lists what was sent. Slots come from the workflow's cron lines,
/// unless those only poll, or else from the labels. The zone comes from the labels' offsets, the bot's own words, or
/// when rows go out. Dates are read in the order that fits them all; if both do, it asks.
///
/// Of `order`, `expire_after`, `per_slot` and `undated`, it takes the simplest that `queue replay` agrees with best:
/// a further setting must gain a twentieth of the sends, or explain them all. `max_length` is the network's.
/// `alternation` is on if the rows keep three text-only posts apart, and `sync` for a bot on GitHub Actions that has
/// a remote.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw init\n  kittyclaw init --file social/queue.json --dry-run"
)]
pub struct InitArgs {
    /// The queue's file or folder [default: look for one among the tracked files]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// Find out whether this repository is really protected, and how to mend it
///
/// It looks for a watchdog that has never run here, or has been silent for twice its last interval (at least 1 hour,
/// at most 25); a channel that nothing says is due; a notifier that lacks its variable or has failed; and routing
/// that matches nothing or reaches nobody.
///
/// It also looks for damage anywhere in the journal; old logs that are not imported; a shallow clone; a CI runner
/// without sync, or a sync that has never worked or now fails; a config that has vanished or left its seal; and a
/// queue that cannot be read or that the gate does not guard. It says whose time zone rules are in use.
///
/// The checks are named watchdog, channel, notify, routing, journal, import, clone, sync, config, seal, queue, hook and
/// zones.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw doctor")]
pub struct DoctorArgs {
    #[command(flatten)]
    fleet: FleetFlags,
}

impl InitArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let result = init::init(workspace, self.file.as_deref(), self.dry_run)?;
        if self.dry_run {
            ui.show(&result, || Text::default().lines(result.config.lines()))?;
            if !ui.json && !ui.quiet {
                ui.aside(&fit(&result));
            }
            return Ok(Exit::OK);
        }
        let Initialised {
            path,
            channels,
            queue,
            crontab,
            guesses,
            ..
        } = &result;
        ui.confirm(&result, || {
            let watched = channels
                .iter()
                .map(|name| format!("channel {name}"))
                .chain(queue.iter().map(|path| format!("the queue {path}")));
            let step = |text: Text, (purpose, line)| {
                text.line("")
                    .line(purpose)
                    .tagged(Tone::Strong, format!("  {line}"), "")
            };
            let workflow = result.fit.as_ref().and_then(|fit| fit.workflow.as_ref());
            let steps = [
                result.sync.then(|| ("Share the journal with your runners:".into(), "kittyclaw journal sync --create")),
                (!channels.is_empty())
                    .then(|| (format!("End the deploy script with this{}:", if result.is_for_deploys { "" } else { "; a check alerts until it has run once" }), "kittyclaw receipt write")),
                queue
                    .as_ref()
                    .map(|_| ("Guard the queue's commits:".into(), "kittyclaw hook install")),
                Some(match workflow {
                    Some(workflow) => (format!("Add a scheduled workflow beside {workflow} (the manual's CI page has one) that runs:"), "kittyclaw watchdog check --verdicts-ok"),
                    None => (String::from("Run `crontab -e`, and add:"), crontab),
                }),
            ];
            let head = Text::of(format!("wrote {}, for {}", path, join(watched, ", ")));
            steps
                .into_iter()
                .flatten()
                .fold(
                    head.line(format!(
                        "Check the {} marked \"guessed\", and commit it.",
                        count(guesses, "line")
                    )),
                    step,
                )
                .then(fit(&result))
        });
        Ok(Exit::OK)
    }
}

/// What was learned of the queue. A repository that deploys, and has none, hears nothing of queues.
fn fit(result: &Initialised) -> Text {
    if result.fit.is_none() && result.is_for_deploys {
        return Text::default();
    }
    let Some(Learned {
        path,
        replay,
        pending,
        next,
        unsure,
        ..
    }) = &result.fit
    else {
        return Text::of("").line(format!(
            "Found no queue. It looked for {LOOKED_FOR}. --file names one."
        ));
    };
    let (rows, verb) = (
        count(pending, "row"),
        if *pending == 1 { "is" } else { "are" },
    );
    let text = Text::of("").line(format!("In {path}, {}.", replay.summary()));
    let text = text.line(format!(
        "{rows} {verb} pending{}",
        if next.is_empty() { "." } else { ". Next:" }
    ));
    let text = text.lines(next.iter().map(|row| format!("  {row}")));
    unsure.iter().fold(text, |text, doubt| {
        text.tagged(Tone::Warn, "unsure: ", doubt)
    })
}

impl DoctorArgs {
    pub fn run(self, open: super::Open<'_>, ui: Ui) -> Result<Exit> {
        let worst = |findings: &Vec<Diagnosis>| {
            findings
                .iter()
                .map(|finding| finding.status)
                .fold(Health::Ok, Health::max)
        };
        if let Some(fleet) =
            self.fleet
                .survey(ui, |workspace| doctor::examine(workspace, |_, _| ()), worst)?
        {
            let wrong = |findings: &Vec<Diagnosis>| {
                diagnoses(&Vec::from_iter(
                    findings.iter().filter(|finding| finding.fix.is_some()),
                ))
            };
            ui.show(
                &fleet.json(|findings| json!({ "checks": findings })),
                || fleet.sections(wrong),
            )?;
            return Ok(fleet.exit());
        }
        let findings = doctor::examine(&open()?, ui.reading())?;
        ui.show(
            &json!({ "status": worst(&findings), "checks": findings }),
            || diagnoses(&Vec::from_iter(&findings)),
        )?;
        Ok(worst(&findings).into())
    }
}

fn diagnoses(findings: &[&Diagnosis]) -> Text {
    let row = |finding: &&Diagnosis| {
        [
            Cell::toned(finding.status),
            finding.name.into(),
            (&finding.message).into(),
        ]
    };
    // Outside the table, where a command is not wrapped and can be copied.
    let mut fixes = findings
        .iter()
        .filter_map(|finding| Some((finding.name, finding.fix.as_ref()?)))
        .peekable();
    let text = if findings.is_empty() {
        Text::default()
    } else {
        table(["", "", ""], findings.iter().map(row))
    };
    let text = text.lines(fixes.peek().map(|_| ""));
    fixes.fold(text, |text, (name, fix)| {
        text.tagged(Tone::Strong, format!("to mend {name}: "), fix)
    })
}
