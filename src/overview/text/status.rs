//! One screen: what is wrong, what to do, and how everything else stands.

use super::queues::queues;
use crate::deploy::rules::RetryState;
use crate::overview::status::Overview;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{clip, excerpt, join};
use crate::time::{Instant, UTC};
use crate::watchdog::RecentChecks;
use crate::watchdog::rules::{Health, SlotOutcome};

/// The maximum width of a name, which leaves room for the other columns in an 80-column terminal.
pub(super) const NAME: usize = 18;
const OUTPUT_LINES: usize = 5;
const STRIP: [(SlotOutcome, char, &str); 5] = [
    (SlotOutcome::OnTime, '#', "on time"),
    (SlotOutcome::Late, 'L', "late"),
    (SlotOutcome::Missed, 'X', "missed"),
    (SlotOutcome::Paused, '-', "excused"),
    (SlotOutcome::Pending, '.', "pending"),
];

/// The screen that `status` prints.
pub fn render(overview: &Overview) -> Text {
    let now = overview.checked_at;
    // A stopped watchdog goes in the headline, because it means that nobody was notified of the problems below.
    let stopped = if overview.watchdog_stopped {
        ": the watchdog has stopped"
    } else {
        ""
    };
    let clock = if overview.clock_replaced {
        ", as KITTYCLAW_NOW is set"
    } else {
        ""
    };
    let headline = Text::default().tagged(
        overview.status,
        overview.status.to_string().to_uppercase(),
        format!(" at {}{clock}{stopped}", now.in_zone(UTC)),
    );
    let busy: Vec<_> = overview
        .retries
        .iter()
        .filter(|retry| {
            !matches!(retry.state, RetryState::Ready | RetryState::Refused) || retry.armed
        })
        .collect();
    let sections = [
        troubles(overview),
        (!overview.freezes.is_empty()).then(|| Text::default().lines(&overview.freezes)),
        channels(overview),
        (!overview.live.is_empty()).then(|| crate::deploy::text::live::render(&overview.live, now)),
        (!busy.is_empty()).then(|| crate::deploy::text::retry::statuses(&busy, now)),
        queues(overview),
        (!overview.notes.is_empty()).then(|| Text::default().lines(&overview.notes)),
        incidents(overview),
        Some(Text::default().tagged(
            if overview.watchdog_stopped {
                Tone::Warn
            } else {
                Tone::Plain
            },
            &overview.watchdog_line,
            "",
        )),
    ];
    sections
        .into_iter()
        .flatten()
        .fold(headline, |text, section| text.line("").then(section))
}

fn troubles(overview: &Overview) -> Option<Text> {
    let troubles = overview.troubles();
    let rows = troubles.iter().flat_map(|(check, advice)| {
        let head = [
            Cell::toned(check.status),
            Cell::from(&check.subject).tone(Tone::Strong),
        ];
        let advice = advice.map(|advice| ["".into(), Cell::from(advice).tone(Tone::Strong)]);
        let view = overview.channel(&check.subject);
        let output = Vec::from_iter(
            view.iter()
                .filter_map(|view| view.output.as_deref())
                .flat_map(str::lines),
        );
        let output = output[output.len().saturating_sub(OUTPUT_LINES)..]
            .iter()
            .map(|line| format!("| {}", clip(line, 200)));
        let log = view
            .and_then(|view| view.log.as_ref())
            .map(|command| format!("All its output: {command}"));
        let lines = Vec::from_iter([check.message.clone()].into_iter().chain(output).chain(log));
        [head]
            .into_iter()
            .chain(lines.into_iter().map(|line| ["".into(), line.into()]))
            .chain(advice)
    });
    (!troubles.is_empty()).then(|| table(["", ""], rows))
}

fn channels(overview: &Overview) -> Option<Text> {
    let now = overview.checked_at;
    let mark = |outcome: &SlotOutcome| {
        STRIP
            .iter()
            .find(|(known, ..)| known == outcome)
            .map_or(' ', |(_, mark, _)| *mark)
    };
    let rows = overview.channels.iter().map(|view| {
        [
            excerpt(&view.name, NAME).into(),
            Cell::toned(view.status),
            view.last_success_at
                .map_or("never".into(), |at| format!("{} ago", now - at).into()),
            Cell::maybe(view.next_deadline.map(|at| format!("in {}", at - now))),
            view.recent_slots
                .iter()
                .map(mark)
                .collect::<String>()
                .into(),
        ]
    });
    let shown = |outcome| {
        overview
            .channels
            .iter()
            .any(|view| view.recent_slots.contains(outcome))
    };
    let key: Vec<_> = STRIP
        .iter()
        .filter(|(outcome, ..)| shown(outcome))
        .map(|(_, mark, name)| format!("{mark} {name}"))
        .collect();
    let key = (!key.is_empty()).then(|| format!("slots, oldest first: {}", key.join("  ")));
    (!overview.channels.is_empty()).then(|| {
        table(
            [
                "CHANNEL",
                "STATE",
                "LAST SUCCESS",
                "DEADLINE",
                "RECENT SLOTS",
            ],
            rows,
        )
        .lines(key)
    })
}

fn incidents(overview: &Overview) -> Option<Text> {
    let rows = overview.incidents.iter().map(|incident| {
        let acknowledged = if incident.acknowledged_at.is_some() {
            " (acknowledged)"
        } else {
            ""
        };
        [
            incident.id.short().into(),
            Cell::toned(Health::from(incident.level)),
            excerpt(&incident.subject.to_string(), NAME + 8).into(),
            (overview.checked_at - incident.opened_at).into(),
            format!("{}{acknowledged}", join(&incident.reasons, ", ")).into(),
        ]
    });
    (!overview.incidents.is_empty()).then(|| {
        table(
            ["INCIDENT", "LEVEL", "SUBJECT", "OPEN FOR", "REASONS"],
            rows,
        )
    })
}

/// A sentence on when the watchdog last ran in this clone.
pub(crate) fn watchdog_line(checks: Option<RecentChecks>, is_shared: bool, now: Instant) -> String {
    match checks {
        None if is_shared => "The watchdog has not run in this clone. A check that finds nothing leaves no record, so it may be running in another.".into(),
        None => "The watchdog has never run here.".into(),
        Some(checks) if checks.has_stopped(now) => format!("The watchdog seems to have stopped: it last ran {}.", checks.when(now)),
        Some(checks) => format!("The watchdog last ran {}.", checks.when(now)),
    }
}
