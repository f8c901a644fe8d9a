//! What was done with a receipt: written, voided, consumed or audited.

use crate::deploy::rules::evidence::Audit;
use crate::model::{Body, RunId};
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::workspace::Written;

pub fn written(written: &Written) -> Text {
    let record = &written.stored.record;
    let (kind, receipt) = match &record.body {
        Body::Receipt(receipt) => ("receipt", receipt),
        Body::Step(step) => ("step", step),
        _ => return Text::default(),
    };
    let again = if written.repeat {
        " (recorded before)"
    } else {
        ""
    };
    let what = format!(
        ": {kind} of {}, run {}, id {}{again}",
        receipt.channel,
        receipt.run,
        record.id.short()
    );
    Text::default().tagged(receipt.status, receipt.status, what)
}

pub fn voided(prefix: &str, written: &Written) -> Text {
    let verb = if written.repeat {
        "was voided before"
    } else {
        "is voided"
    };
    Text::of(format!("receipt {prefix} {verb}"))
}

pub fn consumed(run: &RunId, written: &Written) -> Text {
    let again = if written.repeat {
        " before, by the same consumer"
    } else {
        ""
    };
    Text::of(format!("consumed run {run}{again}"))
}

pub fn audit(audit: &Audit) -> Text {
    let row = |question: &str, answer| {
        let (word, tone) = match answer {
            Some(true) => ("yes", Tone::Good),
            Some(false) => ("no", Tone::Bad),
            None => ("unknown", Tone::Warn),
        };
        [question.into(), Cell::from(word).tone(tone)]
    };
    let rows = [
        row("work completed", audit.work_completed),
        row("receipt written", Some(audit.receipt_written)),
        row("consumed once", Some(audit.consumed)),
    ];
    table(["", ""], rows).line(&audit.message)
}
