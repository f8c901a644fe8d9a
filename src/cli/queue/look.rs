//! `kittyclaw queue lag|project|horizon`

use serde::Serialize;

use crate::cli::{Exit, Ui};
use crate::config::Queue;
use crate::error::Result;
use crate::model::Reason;
use crate::queue::rules::schedule::horizon::Day;
use crate::queue::{Chosen, look};
use crate::queue::{Entry, Figures, Skip};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{count, excerpt};
use crate::time::{Hours, Span, Zoned};
use crate::watchdog::rules::{Health, Verdict};

/// Say how far behind the queue is; exits 1 or 2 as the watchdog would
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue lag")]
pub struct LagArgs;

/// Show when each row will really go out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue project")]
pub struct ProjectArgs;

/// Count each coming day's posts against its slots; exits 1 if any are short
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue horizon --until 2026-09-13")]
pub struct HorizonArgs {
    /// The last day to count [default: a week from today]
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Measured<'a> {
    queue: &'a str,
    status: Health,
    #[serde(flatten)]
    figures: Figures,
    oldest_planned_for: Option<Zoned>,
    runway_hours: Option<Hours>,
    reasons: &'a [Reason],
    message: &'a str,
}

impl LagArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let Chosen { name, queue, .. } = chosen;
        let (lag, verdict) = crate::watchdog::queue_lag::lag(chosen)?;
        let Verdict {
            status,
            reasons,
            message,
            ..
        } = &verdict;
        let oldest_planned_for = lag.oldest.map(|label| label.0.in_zone(queue.zone));
        let measured = Measured {
            queue: name,
            status: *status,
            figures: lag.figures,
            oldest_planned_for,
            runway_hours: lag.runway.map(Span::in_hours),
            reasons,
            message,
        };
        ui.show(&measured, || {
            let Figures {
                lag: behind,
                drift_hours,
                ready,
                pending,
                expired,
                ..
            } = lag.figures;
            let expired = if expired > 0 {
                format!(", {expired} expired")
            } else {
                String::new()
            };
            let drift = drift_hours
                .map(|drift| format!(", drift {drift}"))
                .unwrap_or_default();
            let text = Text::default().tagged(
                *status,
                status,
                format!(
                    ": {name} has lag {}{drift}, {ready} of {pending} ready{expired}",
                    behind.in_hours()
                ),
            );
            let text = text.lines(
                lag.troubles
                    .iter()
                    .map(|(_, message)| format!("  {message}")),
            );
            lag.advice().into_iter().fold(text, |text, advice| {
                text.tagged(Tone::Strong, "hint: ", advice)
            })
        })?;
        Ok((*status).into())
    }
}

/// A row by both clocks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Clocks<'a> {
    pub position: usize,
    pub line: usize,
    pub id: &'a str,
    pub planned_for: Option<Zoned>,
    pub projected_post_at: Option<Zoned>,
    drift_hours: Option<Hours>,
    skip: Option<Skip>,
}

impl<'a> Clocks<'a> {
    pub fn of(position: usize, entry: &Entry<'a>, queue: &Queue) -> Self {
        Self {
            position: position + 1,
            line: entry.row.line,
            id: entry.row.id(),
            planned_for: entry
                .row
                .post()
                .and_then(|post| Some(post.labelled_at()?.in_zone(queue.zone))),
            projected_post_at: entry.at.map(|at| at.0.in_zone(queue.zone)),
            drift_hours: entry.drift().map(Span::in_hours),
            skip: entry.skip,
        }
    }
}

pub fn moment(time: Option<Zoned>) -> Cell {
    Cell::maybe(time.map(|time| time.format("%a %m-%d %H:%M")))
}

/// A row's kind and the start of its text, or why it is not sent.
pub fn gist(entry: &Entry<'_>) -> Cell {
    let Some(post) = entry.row.post() else {
        let cause = entry
            .row
            .bad()
            .map(|bad| bad.cause.as_str())
            .unwrap_or_default();
        return Cell::from(format!("line {}: {cause}", entry.row.line)).tone(Tone::Bad);
    };
    let marks = [
        (post.has_media, "[media] "),
        (post.source.is_some(), "[timely] "),
    ];
    let marks: String = marks
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, mark)| *mark)
        .collect();
    match entry.skip {
        Some(skip) => Cell::from(format!("skipped: {}", skip.describe())).tone(Tone::Warn),
        None => excerpt(&(marks + &post.text), 28).into(),
    }
}

impl ProjectArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let queue = &chosen.queue;
        queue.require_slots()?;
        let loaded = chosen.read()?;
        let entries = loaded.situation(queue).project().entries;
        let clocks: Vec<_> = entries
            .iter()
            .enumerate()
            .map(|(position, entry)| Clocks::of(position, entry, queue))
            .collect();
        let row = |(row, entry): (&Clocks<'_>, _)| {
            let (position, id) = (format!("@{}", row.position), excerpt(row.id, 16));
            [
                position.into(),
                id.into(),
                moment(row.planned_for),
                moment(row.projected_post_at),
                Cell::maybe(row.drift_hours),
                gist(entry),
            ]
        };
        ui.show(&clocks, || match entries.is_empty() {
            true => Text::of("nothing is pending"),
            false => table(
                [">", "ID", "LABEL", "GOES OUT", ">DRIFT", "POST"],
                clocks.iter().zip(&entries).map(row),
            )
            .line(format!("times are in {}", queue.zone)),
        })?;
        Ok(Exit::OK)
    }
}

impl HorizonArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let horizon = look::horizon(chosen, self.until.as_deref())?;
        let row = |day: &Day| {
            let projected = Cell::from(day.projected).tone(if day.projected < day.slots {
                Tone::Warn
            } else {
                Tone::Plain
            });
            [
                day.date.format("%a %F").into(),
                day.slots.into(),
                projected,
                day.labelled.into(),
                "".into(),
            ]
        };
        ui.show(&horizon, || {
            let end = horizon
                .runs_out_at
                .map(|at| format!("; the queue runs out at {at}"))
                .unwrap_or_default();
            let text = table(
                ["DATE", ">SLOTS", ">PROJECTED", ">LABELLED", ""],
                horizon.days.iter().map(row),
            );
            match horizon.short {
                0 => text.tagged(Tone::Good, "every slot is filled", end),
                short => text.tagged(Tone::Warn, format!("{} short", count(short, "post")), end),
            }
        })?;
        Ok(Exit::WARN.unless(horizon.short == 0))
    }
}
