//! Receipts that were looked up: as a list, or one in full.

use std::collections::BTreeSet;

use crate::deploy::probe;
use crate::deploy::receipt::lookup::Listed;
use crate::ledger::Stored;
use crate::model::{Body, Receipt};
use crate::sys::terminal::{Cell, Text, table};
use crate::sys::text::{excerpt, join};
use crate::time::{Instant, Span, UTC};

pub const HEADINGS: [&str; 7] = ["ID", "AT (UTC)", "CHANNEL", "STATUS", "COMMIT", "BY", "RUN"];

/// A row of `receipt list`. `None` if the record is no receipt.
pub fn row(Listed { stored, voided }: &Listed) -> Option<[Cell; 7]> {
    let receipt = stored.record.receipt()?;
    let status = if *voided {
        "voided".into()
    } else {
        Cell::toned(receipt.status)
    };
    let channel = excerpt(&receipt.channel, 24);
    let run = excerpt(&receipt.run, 24);
    Some([
        stored.record.id.short().into(),
        utc(stored.record.at).into(),
        channel.into(),
        status,
        Cell::maybe(receipt.origin.commit.as_deref().map(super::live::short)),
        actor(stored),
        format!("{run}  {}", detail(receipt)).into(),
    ])
}

/// What stands in place of an empty list.
pub fn none(limit: Option<usize>) -> &'static str {
    match limit {
        Some(0) => "no receipts were asked for",
        _ => "no receipts",
    }
}

/// A receipt in full, and then the records of its run if there are others.
pub fn show(shown: &Listed, run: &[Listed]) -> Text {
    let rows = facts(shown)
        .into_iter()
        .map(|(name, value)| [name.into(), value.into()]);
    let text = table(["", ""], rows);
    if run.len() <= 1 {
        return text;
    }
    let events = run.iter().map(|listed| event(&listed.stored));
    let text = text
        .line("")
        .then(table(["ID", "AT (UTC)", "WHAT", "BY", "DETAIL"], events));
    let receipts = run.iter().filter_map(|it| it.stored.record.receipt());
    let channels = BTreeSet::from_iter(receipts.map(|receipt| &receipt.channel));
    if channels.len() < 2 {
        return text;
    }
    text.line("").line(format!(
        "This run id is on {}; --channel picks one.",
        join(channels, ", ")
    ))
}

fn facts(
    Listed {
        stored: stored @ Stored { record, .. },
        voided,
    }: &Listed,
) -> Vec<(&'static str, String)> {
    let (Body::Receipt(receipt) | Body::Step(receipt)) = record.body.clone() else {
        return Vec::new();
    };
    let single = [
        ("id", Some(record.id.to_string())),
        (
            "status",
            Some(format!(
                "{}{}",
                receipt.status,
                if *voided { " (voided)" } else { "" }
            )),
        ),
        (
            "reason",
            receipt.observed.cause.map(|cause| cause.to_string()),
        ),
        ("at", Some(record.at.to_string())),
        ("recorded at", record.recorded_at.map(|at| at.to_string())),
        ("channel", Some(receipt.channel.to_string())),
        ("run", Some(receipt.run.to_string())),
        (
            "attempt",
            receipt.attempt.map(|attempt| attempt.to_string()),
        ),
        ("began", receipt.timing.started_at.map(|at| at.to_string())),
        (
            "within run",
            receipt.origin.within.map(|run| run.to_string()),
        ),
        (
            "offline",
            receipt
                .origin
                .offline
                .then(|| "the remote had not accepted its start".into()),
        ),
        (
            "by",
            Some(stored.author())
                .filter(|author| author.actor.is_some())
                .map(|author| author.to_string()),
        ),
        ("commit", receipt.origin.commit),
        (
            "dirty",
            receipt
                .origin
                .dirty
                .then(|| "tracked files differed from the commit".into()),
        ),
        (
            "rollback",
            receipt.work.rollback.map(|rollback| rollback.to_string()),
        ),
        (
            "undoes",
            Some(receipt.work.undoes.join(" ")).filter(|it| !it.is_empty()),
        ),
        (
            "override",
            Some(join(&receipt.work.overrides, " ")).filter(|it| !it.is_empty()),
        ),
        ("branch", receipt.origin.branch),
        ("worktree", receipt.origin.worktree),
        (
            "subject",
            receipt.work.subject.map(|subject| subject.to_string()),
        ),
        ("version", receipt.work.version),
        (
            "exit code",
            receipt.observed.exit_code.map(|code| code.to_string()),
        ),
        (
            "duration",
            receipt
                .timing
                .duration_ms
                .map(|millis| Span::millis(millis).to_string()),
        ),
        ("message", receipt.notes.message),
        ("original", receipt.notes.original),
    ];
    let targets = receipt.work.targets.into_iter().map(|target| {
        (
            "target",
            join([target.name].into_iter().chain(target.url), " "),
        )
    });
    let probes = receipt
        .observed
        .probes
        .iter()
        .map(|probe| ("probe", format!("{} {}", probe.url, probe::answer(probe))));
    let meta = receipt
        .notes
        .meta
        .iter()
        .map(|(key, value)| ("meta", format!("{key}={value}")));
    single
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .chain(targets)
        .chain(probes)
        .chain(meta)
        .chain(
            receipt
                .observed
                .output
                .iter()
                .flat_map(|output| output.lines())
                .map(|line| ("output", line.into())),
        )
        .collect()
}

fn event(stored @ Stored { record, .. }: &Stored) -> [Cell; 5] {
    let (what, detail) = match &record.body {
        Body::Receipt(receipt) => (Cell::toned(receipt.status), detail(receipt)),
        Body::Step(step) => (format!("step: {}", step.status).into(), detail(step)),
        Body::Consumed(remark) => ("consumed".into(), remark.by.clone().unwrap_or_default()),
        Body::Voided(remark) => (
            "voided".into(),
            join([remark.receipt.short()].iter().chain(&remark.message), ": "),
        ),
        _ => ("".into(), String::new()),
    };
    [
        record.id.short().into(),
        utc(record.at).into(),
        what,
        actor(stored),
        detail.into(),
    ]
}

fn utc(instant: Instant) -> String {
    instant.in_zone(UTC).format("%F %T")
}

fn detail(receipt: &Receipt) -> String {
    let targets = (!receipt.work.targets.is_empty()).then(|| join(receipt.target_names(), ","));
    let attempt = receipt
        .attempt
        .filter(|attempt| *attempt > 1)
        .map(|attempt| format!("attempt {attempt}"));
    let message = receipt
        .notes
        .message
        .as_ref()
        .map(|message| excerpt(message, 60));
    let rollback = receipt.work.rollback.map(|_| "rollback".into());
    let overrides = (!receipt.work.overrides.is_empty())
        .then(|| format!("override {}", join(&receipt.work.overrides, ",")));
    join(
        [
            rollback,
            overrides,
            targets,
            attempt,
            receipt.observed.cause.map(|cause| cause.to_string()),
            message,
        ]
        .into_iter()
        .flatten(),
        "; ",
    )
}

fn actor(stored: &Stored) -> Cell {
    Cell::maybe(stored.author().actor.map(|actor| excerpt(&actor, 16)))
}
